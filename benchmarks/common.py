"""What the benchmarks share: the data folder, noise, timing, and tables."""

import argparse
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

T = TypeVar("T")
BLUR_WIDTHS = (0.6, 0.8, 1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 11, 15)


def parser(description: str | None, parts: Iterable[str] = ()) -> argparse.ArgumentParser:
    """The arguments that every benchmark takes. `parts` names the sections that can be run alone."""
    result = argparse.ArgumentParser(description=description)
    result.add_argument("data", type=Path, help="the data folder; docs/benchmarks.md lists its contents")
    result.add_argument("--out", type=Path, default=Path("results"), help="where figures are saved")
    if names := list(parts):
        result.add_argument("--only", nargs="+", choices=names, default=names, help="the sections to run")
    return result


def read_images(folder: Path) -> dict[str, NDArray]:
    """Every PNG in a folder as float32, by the stem of its name."""
    paths = sorted(folder.glob("*.png"))
    if not paths:
        raise SystemExit(f"{folder} holds no PNG images")
    return {path.stem: imagecodecs.png_decode(path.read_bytes()).astype(np.float32) for path in paths}


def add_noise(clean: NDArray, sigma: float, seed: int) -> NDArray:
    """White Gaussian noise, neither rounded nor clipped."""
    return clean + np.float32(sigma) * np.random.default_rng(seed).standard_normal(clean.shape, np.float32)


def clipped_psnr(clean: NDArray, estimate: NDArray) -> float:
    """PSNR of 0–255 data, with the estimate clipped but not rounded."""
    return float(10 * np.log10(255**2 / np.mean((np.clip(estimate, 0, 255) - clean) ** 2, dtype=np.float64)))


def best_blur(noisy: NDArray, truth: NDArray) -> float:
    """The PSNR of the Gaussian blur whose width suits the truth best."""
    return max(clipped_psnr(truth, gaussian_filter(noisy, width, axes=(0, 1))) for width in BLUR_WIDTHS)


def timed(function: Callable[..., T], *args: Any, **kwargs: Any) -> tuple[T, float]:
    """The function's result, and the seconds that it took."""
    start = time.perf_counter()
    result = function(*args, **kwargs)
    return result, time.perf_counter() - start


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table. Floats get two decimals."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        cells = (f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)
