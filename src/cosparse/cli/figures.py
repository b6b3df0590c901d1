"""Saving figures."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..atomic import atomic_path

SUFFIXES = (".png", ".pdf", ".svg")
_drawing = threading.Lock()  # matplotlib is not safe across threads.


def check_figure(path: Path, overwrite: bool) -> None:
    """Refuse a name for a figure before any work is done."""
    from .plan import check_free

    if path.suffix.lower() not in SUFFIXES:
        raise ValueError(f"a figure's name must end in {', '.join(SUFFIXES)}; got {path}")
    check_free(path, overwrite)


def save_figure(draw: Callable[[], Any], path: Path, overwrite: bool) -> None:
    """Draw a figure without a window, and write it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with _drawing:
        import matplotlib.pyplot as plt

        plt.switch_backend("agg")
        figure = draw()
        plt.close(figure)
        with atomic_path(path, overwrite=overwrite) as draft:
            figure.savefig(draft, dpi=130)
