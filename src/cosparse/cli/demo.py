"""`cosparse demo`."""

import itertools
import time
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

import cosparse

from ..choices import Method, Quality
from . import terminal


def demo(
    *,
    image: Literal["camera", "astronaut", "coins"] = "camera",
    sigma: float = 25.0,
    method: Method = "grouped",
    quality: Quality = "balanced",
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    overwrite: bool = False,
) -> None:
    """Add noise to a sample picture, remove it, and save a figure.

    Examples:
      cosparse demo
      cosparse demo --image astronaut --sigma 40 -o astronaut.png

    Parameters
    ----------
    image
        One of the pictures that come with scikit-image.
    sigma
        The standard deviation of the added noise, on a scale of 0 to 255. The denoiser is not told it.
    method
        The denoising method.
    quality
        The trade between time and quality.
    output
        The figure. By default demo.png or, if that exists, the first free name of demo-2.png, demo-3.png…
    overwrite
        Replace the figure if it exists.
    """
    import numpy as np
    import skimage.data

    from ..files import figures
    from ..validation import check_number

    check_number("--sigma", sigma, 0)
    names = (Path("demo.png" if count == 1 else f"demo-{count}.png") for count in itertools.count(1))
    output = output or next(name for name in names if overwrite or not name.exists())
    figures.check_figure(output, overwrite)
    truth = getattr(skimage.data, image)()
    noisy = (truth + np.random.default_rng(0).normal(0, sigma, truth.shape)).astype(np.float32)
    with terminal.working("demo") as progress:
        start = time.perf_counter()
        clean = cosparse.denoise(noisy, method=method, quality=quality, progress=progress)
        seconds = time.perf_counter() - start
    before, after = (f"{cosparse.psnr(truth, estimate, peak=255):.2f} dB" for estimate in (noisy, clean))
    titles = f"Noisy, {before}", f"Denoised, {after}", "Removed"
    figures.save_figure(lambda: cosparse.plot_comparison(noisy, clean, titles=titles), output, overwrite)
    terminal.result(f"PSNR {before} → {after} in {seconds:.1f} s. Saved {output}")
