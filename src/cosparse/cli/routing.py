"""Whether `cosparse denoise` holds a file in memory or streams it."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from .. import formats
from ..atomic import writing_to
from ..chunked.plan import sample_bytes
from ..formats.unfinished import Unfinished, folder_for
from .batch import Record, Turn
from .options import Reading
from .workers import PROGRAM, data_budget, hire

if TYPE_CHECKING:
    from .streaming import Watcher


def exceeds(images: Sequence[formats.Image], memory: int | None) -> bool:
    """Whether denoising the images whole would take more than `memory`, or than is free."""
    stored = sum(image.size * image.dtype.itemsize for image in images)
    return stored + max(image.size * sample_bytes(image.dtype) for image in images) > data_budget(memory)


@dataclass(frozen=True)
class Router:
    """The options that say how files are streamed."""

    denoiser: Any
    watch: "Watcher"
    reading: Reading
    memory: int | None
    scheduler: str | None
    overwrite: bool
    may_widen: bool

    def __call__(self, turn: Turn, stores: Sequence[formats.Image], note: str) -> list[Record] | None:
        """Stream the job and return its records, or return None if it is for memory, and fits."""
        images, target = turn.document.images, turn.job.targets[0]
        kind = formats.target_format(turn.document, target)
        if self.scheduler is not None and not kind.is_folder:
            raise ValueError(
                "with --scheduler the output must be .zarr or .ome.zarr, which many can write at once"
            )
        if not kind.streams or not all(image.sliceable for image in images):
            formats.check_memory(images, self.memory and data_budget(self.memory))
            if not kind.is_folder:
                return None
        elif not (kind.is_folder or exceeds(images, self.memory) or folder_for(target).exists()):
            return None

        from .streaming import stream

        if self.memory and self.memory < PROGRAM * 4 // 3:
            warnings.warn(
                f"the program itself takes up to {PROGRAM / 1e9} GB, so it may pass --memory", stacklevel=1
            )
        target.parent.mkdir(parents=True, exist_ok=True)
        work = Unfinished(turn.document, stores, target, note)
        with (
            hire(self.scheduler, self.memory, turn.n_jobs) as workers,
            writing_to(target),
            work.claimed(self.overwrite, turn.n_jobs),
        ):
            records = stream(work, self.denoiser, self.reading, workers, turn, self.watch, self.may_widen)
            work.finish(self.overwrite)
        return records
