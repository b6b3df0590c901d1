"""From the user's array to a result of the same kind."""

from typing import Any

from ..arrays.labels import is_labelled, relabelled
from ..validation import is_dask
from .options import Options
from .run import process_array
from .source import ArraySource


def process(options: Options, source: ArraySource, data: Any) -> Any:
    """Denoise or restore `data`, whose values `source` holds: lazily for Dask, and with any labels."""
    if is_dask(source.array):
        from .lazy import process_lazily  # Dask is optional.

        result = process_lazily(options, source)
    else:
        result = process_array(options, source)
    return relabelled(data, result) if is_labelled(data) else result
