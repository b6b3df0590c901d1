import numpy as np
import pytest

from cosparse import formats


@pytest.fixture
def rewrite():
    """Copy a file with `step` added to its physical values, and return the copy's path."""

    def rewrite(source, step=1, name=None, dtype=None, note="cosparse test", options=None):
        target = source.parent / "out" / (name or source.name)
        target.parent.mkdir(exist_ok=True)
        document = formats.open_document([source], options)
        images = []
        for old, new in zip(
            document.images, formats.prepare(document, target, [dtype] * len(document.images)), strict=True
        ):
            if not old.copied:
                new = new.holding(old.read() + np.float64(step))
            images.append(new)
        formats.write(document, images, [target], note, overwrite=True)
        return target

    return rewrite


@pytest.fixture
def header():
    """The first image of a file."""
    return lambda path, **options: formats.open_document([path], formats.FormatOptions(**options)).images[0]


@pytest.fixture
def values():
    """Random values with room to add to."""
    return lambda shape, dtype="u1", top=100: np.random.default_rng(0).integers(1, top, shape).astype(dtype)
