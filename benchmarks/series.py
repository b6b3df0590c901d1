"""Movies, diffusion scans and spectral cubes, with no options: quality, what survives, and speed."""

import functools
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import events
import numpy as np
import series_scenes
import tifffile
from common import add_noise, parser, print_table, read_images, timed
from datasets import volumes
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter, gaussian_filter1d

import cosparse

SEEDS = range(3)


class Case(NamedTuple):
    """`score` is in dB, or an RMS error. `peer` is the field's usual tool."""

    noisy: NDArray
    score: Callable[[NDArray], float]
    peer: Callable[[NDArray], NDArray]


def decibels(power: float, truth: NDArray, estimate: NDArray) -> float:
    return float(10 * np.log10(power / np.mean((estimate - truth) ** 2, dtype=float)))


def rms(values: NDArray) -> float:
    return float(np.sqrt(np.mean(values**2, dtype=float)))


def mppca(noisy: NDArray) -> NDArray:
    from dipy.denoise.localpca import mppca

    return mppca(noisy, patch_radius=2)


def local_low_rank(movie: NDArray, sigma: float, side: int = 16) -> NDArray:
    """Gavish and Donoho's shrinkage of the singular values in windows that overlap by half."""
    sums, counts, mean = np.zeros(movie.shape), np.zeros(movie.shape[1:]), movie.mean(axis=0)
    for y, x in np.ndindex(*(np.array(movie.shape[1:]) * 2 // side - 1)):
        window = np.s_[..., y * side // 2 :, x * side // 2 :]
        rows = (movie - mean)[window][:, :side, :side].reshape(len(movie), -1)
        left, values, right = np.linalg.svd(rows, full_matrices=False)
        unit, ratio = sigma * max(rows.shape) ** 0.5, min(rows.shape) / max(rows.shape)
        values = np.maximum(values / unit, 1 + ratio**0.5)
        values = unit * np.sqrt(((values**2 - ratio - 1) ** 2 - 4 * ratio).clip(0)) / values
        sums[window][:, :side, :side] += ((left * values) @ right).reshape(-1, side, side)
        counts[window][:side, :side] += 1
    return mean + sums / counts


def pca_with_bm3d(cube: NDArray, sigmas: NDArray) -> NDArray:
    """It is given the rank, and each band's σ."""
    import bm3d

    rows = (cube / sigmas).reshape(-1, cube.shape[2])
    basis = np.linalg.svd(rows, full_matrices=False)[2][:8]
    images = [bm3d.bm3d(each.reshape(cube.shape[:2]), 1.0) for each in basis @ rows.T]
    return np.stack(images, axis=2) @ basis * sigmas


def calcium(data: Path, seed: int) -> Case:
    truth = np.load(data / "series/made_calcium.npz")["truth"].astype(np.float32)
    score = functools.partial(decibels, np.mean(truth**2), truth)
    return Case(add_noise(truth, 1.4, seed), score, functools.partial(local_low_rank, sigma=1.4))


def still(data: Path, seed: int) -> Case:
    truth = read_images(data / "set12")[f"0{seed + 1}"]
    noisy = add_noise(np.stack([truth] * 50), 50, seed)
    return Case(noisy, functools.partial(decibels, 255**2, truth), lambda x: cosparse.denoise(x.mean(axis=0)))


def mouse(data: Path, seed: int) -> Case:
    movie = tifffile.imread(data / "series/mouse.tif").astype(np.float32)
    neighbours = (movie[1:-2:2] + movie[3::2]) / 2

    def score(result: NDArray) -> float:
        return rms((result[1:] - neighbours)[:, 8:-4, 4:-4])

    def blur(noisy: NDArray) -> NDArray:
        return min((gaussian_filter1d(noisy, width, 0) for width in np.arange(0.5, 4, 0.25)), key=score)

    return Case(movie[::2], score, blur)


def diffusion_crop(data: Path) -> NDArray:
    return np.load(data / "series/dwi.npz")["volumes"][24:88, 24:88].astype(np.float32)


def noisy_diffusion(data: Path, seed: int) -> Case:
    truth, side = diffusion_crop(data), np.linspace(-1, 1, 64, dtype=np.float32)
    sigmas = 60 + 90 * np.exp(-3 * np.add.outer(side**2, side**2))[..., None, None]
    noisy = truth + sigmas * add_noise(np.zeros_like(truth), 1, seed)
    return Case(noisy, functools.partial(decibels, truth.max() ** 2, truth), mppca)


def one_b0(data: Path, seed: int) -> Case:
    scan, others = diffusion_crop(data), [0, 4, 12, 16]
    return Case(np.delete(scan, others, 3), lambda x: rms(x[..., 6] - scan[..., others].mean(axis=3)), mppca)


def pines(data: Path, seed: int, least: float = 0.1, most: float = 0.1) -> Case:
    cube = np.load(data / "series/indian_pines.npz")["cube"].astype(float)
    cube = (cube - cube.min(axis=(0, 1))) / np.ptp(cube, axis=(0, 1))
    left, values, right = np.linalg.svd(cube.reshape(-1, 200), full_matrices=False)
    truth = (left[:, :8] * values[:8] @ right[:8]).reshape(cube.shape).astype(np.float32)
    sigmas = np.random.default_rng([1, seed]).uniform(least, most, 200).astype(np.float32)
    noisy = truth + sigmas * add_noise(np.zeros_like(truth), 1, seed)
    return Case(noisy, functools.partial(decibels, 1, truth), functools.partial(pca_with_bm3d, sigmas=sigmas))


CASES = {
    "`made_calcium`, σ = 1.4; SNR": calcium,
    "A still picture, 50 frames at σ = 50": still,
    "`mouse[::2]`; RMS from the odd frames": mouse,
    "`dwi` with added noise": noisy_diffusion,
    "`dwi` with one b = 0 volume; RMS from the others": one_b0,
    "`indian_pines`, σ = 0.1": pines,
    "The same, σ from 0.02 to 0.2": functools.partial(pines, least=0.02, most=0.2),
}


def as_volume(noisy: NDArray) -> NDArray:
    return cosparse.denoise(noisy, series_axis=None)


def quality(data: Path) -> None:
    def scores(case: Case) -> list[float]:
        return [
            case.score(method(case.noisy)) for method in (np.copy, case.peer, as_volume, cosparse.denoise)
        ]

    rows = (
        [name, *np.mean([scores(make(data, seed)) for seed in SEEDS], axis=0)] for name, make in CASES.items()
    )
    print_table("Quality", ["Data", "Input", "Peer", "`series_axis=None`", "cosparse"], rows)


def averages(data: Path) -> None:
    def contrast(name: str, movie: NDArray, truth: NDArray | None = None) -> list:
        """The slope of the result's mean image on the true one or the raw one, without their shading."""
        before, after = (
            each.mean(axis=0) for each in (movie if truth is None else truth, cosparse.denoise(movie))
        )
        before, after = (each - gaussian_filter(each, 4) for each in (before, after))
        return [
            f"Contrast of the mean image, {name}",
            f"{np.vdot(before, after) / np.vdot(before, before):.1%}",
        ]

    def diffusivity(scan: NDArray, inside: NDArray) -> float:
        weighted = np.arange(17) % 4 > 0
        logarithms = np.log(scan[inside].clip(1))
        return float(logarithms[:, ~weighted].mean() - logarithms[:, weighted].mean())

    truth, crop = np.load(data / "series/made_calcium.npz")["truth"].astype(np.float32), diffusion_crop(data)
    rows = [
        contrast("`made_calcium`", add_noise(truth, 1.4, 0), truth),
        contrast("`mouse`", tifffile.imread(data / "series/mouse.tif").astype(np.float32)),
    ]
    for name, scan in ("whole", np.load(data / "series/dwi.npz")["volumes"] * 1.0), ("cropped", crop):
        inside = scan.min(axis=3) > 30
        shift = diffusivity(cosparse.denoise(scan), inside) / diffusivity(scan, inside) - 1
        rows.append([f"Change of the mean diffusion coefficient, `dwi` {name}", f"{shift:+.2%}"])
    print_table("Averages", ["Measure", "Result"], rows)


def survival(data: Path) -> None:
    sizes = (5, 7, 10, 14, 20)

    def rows() -> Iterator[list]:
        for name, measure in events.KINDS.items():
            kept, early = np.mean([[measure(size, seed) for size in sizes] for seed in SEEDS], axis=0).T
            yield [
                name,
                *(f"{a:.0%}" + f" ({b:.0%})" * (not np.isnan(b)) for a, b in zip(kept, early, strict=True)),
            ]

    print_table("Height kept (and seen a frame early)", ["Event", *(f"{size} σ" for size in sizes)], rows())
    shapes = [(2048, 2048), (1000, 64, 64), (60, 256, 256), (2**22,)]
    rates = ([str(shape), np.mean([events.false_rate(shape, seed) for seed in SEEDS])] for shape in shapes)
    print_table("Events in pure noise", ["Shape", "In a million samples"], rates)


def motion(data: Path) -> None:
    def gains(truth: NDArray, seed: int) -> list[float]:
        noisy = add_noise(truth.astype(np.float32), 15, seed)
        return [decibels(15**2, truth, method(noisy)) for method in (as_volume, cosparse.denoise)]

    def row(name: str, truths: list[NDArray]) -> list:
        results = np.array([gains(truth, seed) for seed, truth in enumerate(truths)])
        return [name, *results.mean(axis=0), np.diff(results).min()]

    rows = [row(name, [truth] * len(SEEDS)) for name, truth in volumes(data).items()]
    for scene in (
        series_scenes.drifting,
        series_scenes.shaking,
        series_scenes.particles,
        series_scenes.bleaching,
    ):
        truths = [
            scene(np.random.default_rng([7, frames]), 96, frames) for frames in (10, 20, 40, 80, 160, 320)
        ]
        rows.append(row(scene.__name__, truths))
    print_table("Gain in dB at σ = 15", ["Scene", "`series_axis=None`", "cosparse", "Least lead"], rows)


def speed(data: Path) -> None:
    rng, scan = np.random.default_rng(5), np.load(data / "series/dwi.npz")["volumes"].astype(np.float32)
    work = [
        ("`dwi`, cropped, with added noise", noisy_diffusion(data, 0).noisy, mppca),
        ("`dwi`, whole", scan, mppca),
        (
            "A scan of 64×64×10×64",
            add_noise(series_scenes.diffusion(rng, 64, 64).T.astype("f4", "C"), 12, 0),
            mppca,
        ),
        ("`indian_pines`, 80×80×200", pines(data, 0).noisy, as_volume),
        (
            "A cube of 200×256×256",
            add_noise(series_scenes.cube(rng, 256, 200).astype("f4"), 10, 0),
            as_volume,
        ),
        (
            "A movie of 1000×128×128",
            add_noise(series_scenes.calcium(rng, 128, 1000).astype("f4"), 30, 0),
            as_volume,
        ),
    ]
    rows = []
    for name, noisy, other in work:
        ours, theirs = (
            min(timed(method, noisy)[1] for _ in range(3)) for method in (cosparse.denoise, other)
        )
        rows.append(
            [
                name,
                ours,
                "MP-PCA" if other is mppca else "`series_axis=None`",
                theirs,
                f"{theirs / ours:.1f}×",
            ]
        )
    print_table("Seconds", ["Data", "cosparse", "Beside", "Its time", "Ratio"], rows)


PARTS = {part.__name__: part for part in (quality, averages, survival, motion, speed)}

if __name__ == "__main__":
    given = parser(__doc__, PARTS).parse_args()
    warnings.simplefilter("ignore", cosparse.ResultWarning)
    for name in given.only:
        PARTS[name](given.data)
