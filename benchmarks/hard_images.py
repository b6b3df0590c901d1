"""Few photons and speckle, blind, beside a Gaussian blur whose width is tuned on the truth for each image."""

import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from unittest import mock

import numpy as np
import tifffile
from common import add_noise, best_blur, clipped_psnr, parser, print_table, read_images, timed
from numpy.typing import NDArray

import cosparse
from cosparse import denoise
from cosparse.pipeline import fit

SEEDS = 3
Pairs = list[tuple[NDArray, NDArray]]


def stacks(folder: Path) -> list[NDArray]:
    return [tifffile.imread(path).astype(np.float32) for path in sorted(folder.glob("*.tif"))]


def matched(truth: NDArray, noisy: NDArray) -> NDArray:
    """A truth from another exposure, with the gain and offset of the noisy frame."""
    return np.polyval(np.polyfit(truth.ravel(), noisy.ravel(), 1), truth)


def row(name: str, pairs: Pairs, results: list[NDArray]) -> list:
    blurs = np.array([best_blur(*pair) for pair in pairs])
    ours = np.array([clipped_psnr(truth, each) for (_, truth), each in zip(pairs, results, strict=True)])
    shift = max(abs(each.mean() / noisy.mean() - 1) for (noisy, _), each in zip(pairs, results, strict=True))
    return [
        name,
        *map(float, (blurs.mean(), ours.mean(), (ours - blurs).mean(), (ours - blurs).min(), 100 * shift)),
    ]


HEADER = ["Data", "Tuned blur", "cosparse", "Lead", "Least lead", "Largest shift of a mean, %"]


def real(data: Path) -> None:
    def rows() -> Iterator[list]:
        fields, truths = stacks(data / "w2s/noisy"), stacks(data / "w2s/truth")
        pairs = [
            (x, matched(t, x)) for x, t in zip(np.concatenate(fields), np.concatenate(truths), strict=True)
        ]
        yield row("`w2s`, channels together", pairs, [plane for field in fields for plane in denoise(field)])
        yield row("`w2s`, each channel alone", pairs, [denoise(noisy) for noisy, _ in pairs])
        for name in "exposures", "oct", "fmd":
            frames, known = (read_images(data / name / part).values() for part in ("noisy", "truth"))
            pairs = [
                (x, matched(t, x) if name == "exposures" else t) for x, t in zip(frames, known, strict=True)
            ]
            yield row(f"`{name}`", pairs, [denoise(noisy) for noisy, _ in pairs])

    print_table("Real noise, dB", HEADER, rows())


def photons(clean: NDArray, mean: float, rng: np.random.Generator) -> NDArray:
    gain = clean.mean() / mean
    return gain * rng.poisson(clean / gain).astype(np.float32)


def speckle(clean: NDArray, looks: float, rng: np.random.Generator) -> NDArray:
    return clean * rng.gamma(looks, 1 / looks, clean.shape).astype(np.float32)


def generated(data: Path) -> None:
    pictures, cells = (
        list(read_images(data / "set12").values()),
        list(np.concatenate(stacks(data / "w2s/truth"))),
    )

    def with_noise(name: str, images: list[NDArray], corrupt: Callable[..., NDArray], amount: float) -> list:
        pairs = [
            (corrupt(x, amount, np.random.default_rng(seed)), x) for seed, x in enumerate(images * SEEDS, 100)
        ]
        return row(name, pairs, [denoise(noisy) for noisy, _ in pairs])

    def rows() -> Iterator[list]:
        for mean in 0.1, 0.5:
            yield with_noise(f"Set12, {mean} photons a pixel", pictures, photons, mean)
            yield with_noise(f"`w2s` truths, {mean} photons a pixel", cells, photons, mean)
        for looks in 1, 4:
            yield with_noise(f"Set12, speckle of {looks} look{'s' * (looks > 1)}", pictures, speckle, looks)

    print_table("Generated noise, dB", HEADER, rows())


def cost(data: Path) -> None:
    def seconds(function: Callable[[], object]) -> float:
        return min(timed(function)[1] for _ in range(5))

    def timings(name: str, noisy: NDArray) -> list:
        spent = []

        def choose(*arguments: object, original: Callable = fit.choose_blend) -> object:
            blend, taken = timed(original, *arguments)
            spent.append(taken)
            return blend

        with mock.patch.object(fit, "choose_blend", choose):
            whole = seconds(lambda: denoise(noisy))
        model, estimating = cosparse.estimate_noise(noisy), seconds(lambda: cosparse.estimate_noise(noisy))
        with mock.patch.object(fit, "choose_blend", lambda model, *_: fit.Blend(fit.Scales(model))):
            plain = seconds(lambda: denoise(noisy, noise=model))
        times = [round(1000 * each) for each in (plain, estimating, min(spent), whole)]
        return [name, *times, f"{(estimating + min(spent)) / plain:+.0%}"]

    pictures, rng = read_images(data / "set12"), np.random.default_rng(0)
    cases = {
        "White, σ = 25": add_noise(pictures["12"], 25, 0),
        "The same, smooth": add_noise(pictures["08"], 25, 0),
    }
    cases |= {f"{mean} photons": photons(pictures["08"], mean, rng) for mean in (0.1, 0.5)}
    cases |= {
        "Speckle": speckle(pictures["08"], 1, rng),
        "`w2s`, three channels": stacks(data / "w2s/noisy")[0],
    }
    cases["`fmd`, widefield"] = read_images(data / "fmd/noisy")["WideField_BPAE_G_1"]
    cases["0.5 photons, 2048×2048"] = photons(np.tile(pictures["08"], (4, 4)), 0.5, rng)
    header = [
        "Image",
        "One scale, noise known",
        "Estimating and checking",
        "Choosing",
        "Blind call",
        "Those two add",
    ]
    print_table("Milliseconds at 512×512", header, (timings(*case) for case in cases.items()))


if __name__ == "__main__":
    warnings.simplefilter("ignore", cosparse.ResultWarning)
    sections = {each.__name__: each for each in (real, generated, cost)}
    arguments = parser(__doc__, sections).parse_args()
    for section in arguments.only:
        sections[section](arguments.data)
