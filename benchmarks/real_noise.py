"""Blind denoising of real and generated noise, beside peers and beside the true noise model."""

import functools
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
import peers
import skimage
import tifffile
from common import add_noise, best_blur, clipped_psnr, parser, print_table, read_images, timed
from numpy.typing import NDArray
from skimage.restoration import estimate_sigma

import cosparse
from cosparse import NoiseModel, denoise


def pairs(folder: Path) -> dict[str, tuple[NDArray, NDArray]]:
    truths = read_images(folder / "truth")
    return {name: (noisy, truths[name]) for name, noisy in read_images(folder / "noisy").items()}


def usual_recipe(peer: Callable[[NDArray, float], NDArray], noisy: NDArray) -> NDArray:
    sigma = estimate_sigma(noisy, average_sigmas=True, channel_axis=-1 if noisy.ndim == 3 else None)
    return peer(noisy, float(sigma))


def real_rows(folder: Path, columns: Callable[[NDArray, NDArray], list[float]]) -> Iterator[list]:
    """The mean of each column over each kind of image, and the least gain of the last over the first."""
    scores = {name: columns(*pair) for name, pair in pairs(folder).items()}
    for kind in ("Confocal", "TwoPhoton", "WideField", ""):
        if len(part := np.array([row for name, row in scores.items() if name.startswith(kind)])):
            yield [
                f"{folder.name} {kind}".strip(),
                *part.mean(axis=0).tolist(),
                float(min(part[:, -1] - part[:, 0])),
            ]


def real(data: Path) -> None:
    def columns(noisy: NDArray, truth: NDArray) -> list[float]:
        return [clipped_psnr(truth, noisy), best_blur(noisy, truth), clipped_psnr(truth, denoise(noisy))]

    print_table(
        "Real noise, dB",
        ["Set", "Noisy", "Best blur", "cosparse", "Least gain"],
        (row for name in ("fmd", "cc15") for row in real_rows(data / name, columns)),
    )


def real_peers(name: str, data: Path) -> None:
    def columns(noisy: NDArray, truth: NDArray) -> list[float]:
        results = (usual_recipe(peer, noisy) for peer in (peers.non_local_means, peers.bm3d))
        return [clipped_psnr(truth, result) for result in results]

    rows = (row[:-1] for row in real_rows(data / name, columns))
    print_table("Real noise, after estimate_sigma, dB", ["Set", "Non-local means", "bm3d"], rows)


def white(data: Path) -> None:
    def row(sigma: int) -> list:
        scores = []
        for seed, clean in enumerate(read_images(data / "set12").values()):
            noisy = add_noise(clean, sigma, seed)
            scores.append([clipped_psnr(clean, x) for x in (noisy, denoise(noisy, sigma), denoise(noisy))])
        before, known, blind = np.array(scores).T
        return [sigma, float(known.mean()), float(blind.mean()), float(min(blind - before))]

    print_table("Set12, white noise, dB", ["σ", "σ known", "Blind", "Least gain"], map(row, (5, 15, 25, 50)))


def kernels() -> dict[str, NDArray]:
    y, x = np.mgrid[-15:16, -15:16]
    radius = np.hypot(x, y)
    frequency = np.hypot(*np.meshgrid(*[np.fft.fftfreq(63)] * 2))
    return {
        "Blurred, width 0.8": np.exp(-(radius**2) / (2 * 0.8**2)),
        "Blurred, width 2": np.exp(-(radius**2) / (2 * 2**2)),
        "Neighbours in a row averaged": np.ones((1, 2)),
        "Pink": np.fft.fftshift(np.fft.ifft2((frequency + 0.01) ** -0.5).real),
        "Row streaks": (16.0 - np.abs(x)) * (y == 0),
        "Ring": np.cos(radius) * np.exp(-(radius**2) / 200),
        "White with blotches": 0.12 * np.exp(-(radius**2) / 18) + (radius == 0),
    }


def power_spectrum(kernel: NDArray, shape: tuple[int, ...]) -> NDArray:
    return np.abs(np.fft.fft2(20 * kernel / np.linalg.norm(kernel), shape)) ** 2


def correlated(kernel: NDArray, clean: NDArray, rng: np.random.Generator) -> NDArray:
    """Add noise with σ = 20 and the kernel's spectrum."""
    white = np.fft.fft2(rng.standard_normal(clean.shape))
    return clean + np.fft.ifft2(white * np.sqrt(power_spectrum(kernel, clean.shape))).real


def generated(data: Path) -> None:
    def photons(gain: float, read: float, offset: float, clean: NDArray, rng: np.random.Generator) -> NDArray:
        return gain * rng.poisson(clean / gain) + offset + read * rng.standard_normal(clean.shape)

    def row(name: str, corrupt: Callable[..., NDArray], model: NoiseModel, offset: float = 0) -> list:
        scores = []
        for seed, clean in enumerate(read_images(data / "set12").values()):
            noisy = corrupt(clean, np.random.default_rng(seed)).astype(np.float32)
            kinds = model, "auto", "poisson" if model.spectrum is None else "correlated"
            results = [x - offset for x in (noisy, *(denoise(noisy, noise=kind) for kind in kinds))]
            shift = abs(results[2].mean() - results[0].mean()) / clean.mean()
            scores.append([*(clipped_psnr(clean, x) for x in results), 100 * shift])
        before, known, blind, named, shifts = np.array(scores).T
        return [
            name,
            *map(float, (known.mean(), blind.mean(), named.mean(), min(blind - before), shifts.max())),
        ]

    def rows() -> Iterator[list]:
        for peak in (2, 10, 50):
            gain = 255 / peak
            yield row(
                f"Poisson, peak {peak}", functools.partial(photons, gain, 0, 0), NoiseModel.poisson(gain)
            )
        camera = NoiseModel.poisson(4, offset=100, read_sigma=8)
        yield row("Gain 4, read noise 8, offset 100", functools.partial(photons, 4, 8, 100), camera, 100)
        for name, kernel in kernels().items():
            yield row(name, functools.partial(correlated, kernel), NoiseModel.correlated(kernel, 20))

    header = ["Noise", "True model", "Blind", "Kind named", "Least gain", "Largest mean shift, %"]
    print_table("Set12, generated noise, dB", header, rows())


def spectra_peer(data: Path) -> None:
    import bm3d

    vars(np).setdefault("trapz", np.trapezoid)  # bm3d calls it by the name that NumPy has dropped.

    def row(name: str, kernel: NDArray) -> list:
        scores = []
        for seed, clean in enumerate(list(read_images(data / "set12").values())[:4]):
            noisy = correlated(kernel, clean, np.random.default_rng(seed))
            theirs = bm3d.bm3d(noisy, power_spectrum(kernel, clean.shape) * clean.size)
            ours = denoise(noisy, noise=NoiseModel.correlated(kernel, 20))
            scores.append([clipped_psnr(clean, x) for x in (theirs, ours)])
        return [name, *np.mean(scores, axis=0).tolist()]

    rows = (row(*item) for item in kernels().items())
    print_table("Set12 images 1 to 4, given the true spectrum, dB", ["Noise", "bm3d", "cosparse"], rows)


def clean(data: Path) -> None:
    def row(name: str, images: Iterable[NDArray]) -> list:
        scores = [min(99, clipped_psnr(x, denoise(x) + 1e-4)) for x in images]
        return [name, float(np.mean(scores)), float(min(scores))]

    sets = {name: read_images(data / name).values() for name in ("set12", "kodak")}
    samples = [getattr(skimage.data, name)() for name in ("brick", "grass", "gravel", "immunohistochemistry")]
    rows = (row(*item) for item in (sets | {"scikit-image": samples}).items())
    print_table("Clean images against their results, dB", ["Set", "Mean", "Least"], rows)


def series(data: Path) -> None:
    def row(name: str, values: NDArray, repeats: NDArray) -> list:
        measured = 1.05 * np.median(np.abs(np.diff(repeats * 1.0, axis=0))[repeats[1:] > 0])
        model = cosparse.estimate_noise(values)
        places = [(np.arange(length) + 0.5) / length for length in values.shape]
        sigmas = model.curves[0](values) ** 0.5 * (model.sigma_map.on_grid(places) if model.sigma_map else 1)
        return [name, float(measured), float(np.median(sigmas[values > 0]))]

    movie, scan = tifffile.imread(data / "series/mouse.tif"), np.load(data / "series/dwi.npz")
    rows = [row("mouse", movie, movie), row("mouse, cropped", *[movie[:100, 16:48, 16:48]] * 2)]
    for name, volumes in ("dwi", scan["volumes"]), ("dwi, cropped", scan["volumes"][24:88, 24:88]):
        rows.append(row(name, volumes, np.moveaxis(volumes[..., scan["b_values"] < 10], -1, 0)))
    print_table("Median σ over non-zero samples", ["Series", "Between repeats", "Model"], rows)


def cost(data: Path) -> None:
    def seconds(function: Callable[[], object]) -> float:
        return min(timed(function)[1] for _ in range(5))

    def row(name: str, noisy: NDArray) -> list:
        model = cosparse.estimate_noise(noisy)
        estimating = seconds(lambda: cosparse.estimate_noise(noisy))
        given = [seconds(lambda n=n_jobs: denoise(noisy, noise=model, n_jobs=n)) for n_jobs in (1, 2)]
        return [name, round(1000 * estimating), *(f"{estimating / each:+.0%}" for each in given)]

    fmd, cc15 = read_images(data / "fmd/noisy"), read_images(data / "cc15/noisy")
    cases = {"White": add_noise(read_images(data / "set12")["12"], 25, 0)}
    cases |= {name: fmd[name] for name in ("Confocal_MICE_1", "WideField_BPAE_B_1")}
    cases["Photograph"] = cc15["d800_iso6400_1"]
    cases["White, 4096×4096"] = add_noise(np.tile(read_images(data / "set12")["12"], (8, 8)), 25, 0)
    header = ["Noise", "Estimating and checking, ms", "Added on one thread", "On two"]
    print_table("Time at 512×512", header, (row(*case) for case in cases.items()))


SECTIONS = {f.__name__: f for f in (real, white, generated, clean, series, cost, spectra_peer)}
SECTIONS |= {f"{name}_peers": functools.partial(real_peers, name) for name in ("fmd", "cc15")}

if __name__ == "__main__":
    warnings.simplefilter("ignore", cosparse.ResultWarning)
    arguments = parser(__doc__, SECTIONS).parse_args()
    for section in arguments.only:
        SECTIONS[section](arguments.data)
