"""Outliers and stripes, beside a median filter, astroscrappy and Algotom."""

import warnings
from collections.abc import Iterator
from pathlib import Path

import defect_scenes
import numpy as np
import tifffile
from common import parser, print_table, read_images, timed
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d, median_filter

import cosparse
from cosparse import denoise, find_outliers

SEEDS, READ_SIGMA = range(100, 106), 3.0


def error(estimate: NDArray, clean: NDArray) -> float:
    return float(10 * np.log10(np.mean((estimate - clean) ** 2)))


def scenes(data: Path) -> Iterator[tuple[str, list]]:
    """For each kind, its cases: a clean scene, the same with noise, its σ, and where its stars are."""
    cells = [
        plane[128:384, 128:384]
        for path in sorted(data.glob("w2s/truth/*"))
        for plane in tifffile.imread(path)[:2]
    ]
    pictures = list(read_images(data / "set12").values())
    for name, images, sigma in ("Set12", pictures, 25), ("Set12", pictures, 10), ("`w2s` truths", cells, 10):
        rng = np.random.default_rng(sigma)
        yield f"{name}, σ = {sigma}", [(x, x + rng.normal(0, sigma, x.shape), sigma, None) for x in images]
    for name, draw in ("Stars", defect_scenes.star_field), ("Spectra", defect_scenes.spectrum):
        cases = []
        for rng in map(np.random.default_rng, SEEDS):
            clean, is_star = draw(rng)
            cases.append((clean, rng.poisson(clean) + rng.normal(0, READ_SIGMA, clean.shape), 12, is_star))
        yield name, cases


def without_cosmic_rays(noisy: NDArray) -> tuple[NDArray, NDArray]:
    import astroscrappy

    return astroscrappy.detect_cosmics(
        noisy.astype(np.float32), gain=1, readnoise=READ_SIGMA, satlevel=np.inf
    )


def outliers(data: Path) -> None:
    def rows() -> Iterator[list]:
        for name, cases in scenes(data):
            bases = [error(denoise(noisy), clean) for clean, noisy, *_ in cases]
            for kind in ("none", *defect_scenes.OUTLIERS):
                losses = []
                for seed, (clean, noisy, sigma, is_star) in enumerate(cases):
                    rng, full = np.random.default_rng(seed), 255 if is_star is None else 65535
                    spoiled = (
                        noisy
                        if kind == "none"
                        else defect_scenes.with_outliers(rng, noisy, kind, sigma, full)
                    )
                    results = [denoise(spoiled, outliers="remove"), denoise(median_filter(spoiled, 3))]
                    results += [denoise(without_cosmic_rays(spoiled)[1])] if name == "Stars" else []
                    losses.append([error(each, clean) - bases[seed] for each in results])
                ours, *others = np.mean(losses, axis=0).tolist()
                yield [name, kind, ours, max(each[0] for each in losses), *others, *[""] * (2 - len(others))]

    header = ["Scenes", "Outliers", "cosparse", "Its worst", "Median filter", "astroscrappy"]
    print_table("dB lost against denoising the scene without outliers", header, rows())


def stars(data: Path) -> None:
    def row(width: float) -> list:
        counts = np.zeros(3, int)
        for rng in map(np.random.default_rng, range(100, 130)):
            clean, is_star = defect_scenes.star_field(rng, width=width, most=50_000)
            noisy = rng.poisson(clean) + rng.normal(0, READ_SIGMA, clean.shape)
            masks = find_outliers(noisy), without_cosmic_rays(noisy)[0]
            counts += [clean.size // 650, *(np.count_nonzero(mask & is_star) for mask in masks)]
        return [width, *counts.tolist()]

    header = ["Width", "Stars", "Samples touched by cosparse", "By astroscrappy"]
    print_table("Stars with peaks up to 50,000 photons", header, map(row, (2.5, 3.0, 5.0)))


def algotom(striped: NDArray, clean: NDArray) -> NDArray:
    """Its combined filter, with the windows that suit each sinogram best."""
    from algotom.prep.removal import remove_all_stripe

    results = (
        remove_all_stripe(striped.copy(), 3, large, small) for large in (31, 51) for small in (5, 11, 21)
    )
    return min(results, key=lambda result: error(result, clean))


def stripes(data: Path) -> None:
    def row(kind: str) -> list:
        scores = []
        for seed in range(100, 108):
            rng = np.random.default_rng(seed)
            clean = defect_scenes.sinogram(rng, is_centred=seed % 4 == 3)
            noisy = (clean + rng.normal(0, (0.003, 0.015)[seed % 2], clean.shape)).astype(np.float32)
            added = np.zeros_like(clean) if kind == "none" else defect_scenes.stripes(rng, clean, kind)
            striped = (noisy + added).astype(np.float32)
            ours, plain, theirs = denoise(striped, stripes=0), denoise(noisy), algotom(striped, clean)
            left = np.std(gaussian_filter1d(ours - plain, 5, axis=0)) / (np.std(added) or np.nan)
            scores.append(
                [100 * (1 - left), *(-error(x, clean) for x in (ours, theirs, denoise(theirs), plain))]
            )
        return [kind, *np.mean(scores, axis=0).tolist()]

    header = [
        "Stripes",
        "Amplitude removed, %",
        "cosparse",
        "Algotom",
        "Algotom, then denoised",
        "No stripes",
    ]
    print_table("Sinograms, dB", header, map(row, ("none", *defect_scenes.STRIPES)))


def reconstruction(data: Path, out: Path) -> None:
    import matplotlib.pyplot as plt
    from skimage.transform import iradon

    raw = tifffile.imread(data / "defects/sinogram.tif")
    clean, seconds = timed(denoise, raw, stripes=0, outliers="remove")
    figure, panels = plt.subplots(1, 2, figsize=(14, 7), layout="constrained")
    for panel, title, each in zip(
        panels, ("As measured", f"Denoised in {seconds:.1f} s"), (raw, clean), strict=True
    ):
        # The axis of rotation is at pixel 245, and the open beam has about 47,000 counts.
        image = iradon(-np.log(each[:, :490].clip(500) / 47_000).T, np.linspace(0, 360, len(each)))
        panel.imshow(image, cmap="gray", vmin=-0.001, vmax=0.008)
        panel.set(title=title, xticks=[], yticks=[])
    out.mkdir(parents=True, exist_ok=True)
    figure.savefig(out / "reconstruction.png", dpi=100)


if __name__ == "__main__":
    warnings.simplefilter("ignore", cosparse.ResultWarning)
    sections = {each.__name__: each for each in (outliers, stars, stripes)}
    arguments = parser(__doc__, [*sections, "reconstruction"]).parse_args()
    for section in arguments.only:
        if section == "reconstruction":
            reconstruction(arguments.data, arguments.out)
        else:
            sections[section](arguments.data)
