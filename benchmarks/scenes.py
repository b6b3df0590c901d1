"""Clean scenes on a scale of about 0 to 255, generated or from scikit-image's samples, in two halves.

Constants are tuned on the first half. The second is only reported.
"""

import functools
import string
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont
from scipy.ndimage import gaussian_filter
from skimage import data


class Scene(NamedTuple):
    """`draw(rng, side)` has so many `axes` of that side, and then one of colours if the scene has them.

    A series takes its number of frames too.
    """

    name: str
    kind: str
    axes: int
    draw: Callable[..., NDArray]


def stretched(values: NDArray) -> NDArray:
    return 10 + 235 * (values - values.min()) / (np.ptp(values) or 1)


@functools.cache
def _sample(name: str) -> NDArray:
    picture = data.stereo_motorcycle()[0] if name == "motorcycle" else getattr(data, name)()
    picture = picture[..., :3] if picture.ndim == 3 else picture
    return picture * (1.0 if picture.max() > 1 else 255.0)


def sample(name: str, rng: Generator, side: int) -> NDArray:
    """A crop, at full size or with the samples of 2×2 or 3×3 blocks averaged."""
    picture = _sample(name)
    side = min(side, *picture.shape[:2])
    step = rng.integers(1, 1 + min(3, min(picture.shape[:2]) // side))
    top, left = (rng.integers(length - side * step + 1) for length in picture.shape[:2])
    crop = picture[top : top + side * step, left : left + side * step]
    return crop.reshape(side, step, side, step, *crop.shape[2:]).mean(axis=(1, 3))


def aliased(name: str, rng: Generator, side: int) -> NDArray:
    """Every second, third or fourth sample of a texture, which makes it nearly as fine as noise."""
    step = rng.integers(2, 5)
    whole = _sample(name)[rng.integers(step) :: step, rng.integers(step) :: step]
    return np.pad(whole, (0, side), "reflect")[:side, :side]


def in_colour(picture: NDArray, rng: Generator) -> NDArray:
    """A grey picture gets a tint, and a fainter copy of itself, turned, in another."""
    if picture.ndim == 3:
        return picture
    layers = np.stack([picture, gaussian_filter(np.rot90(picture), rng.uniform(0, 1))], axis=-1)
    return layers @ [rng.uniform(0.5, 0.85, 3), rng.uniform(0, 0.3, 3) * rng.random()]


def points(rng: Generator, shape: tuple[int, ...], density: float, spread: float, width: float) -> NDArray:
    """Blurred points with log-normal brightness."""
    values = np.zeros(shape)
    count = max(2, round(density * values.size))
    values.flat[rng.integers(values.size, size=count)] = rng.lognormal(0, spread, count)
    return gaussian_filter(values, width)


def field(rng: Generator, shape: tuple[int, ...], width: float) -> NDArray:
    values = gaussian_filter(rng.standard_normal(shape), width)
    return values / values.std()


def power_law(rng: Generator, shape: tuple[int, ...], exponent: float) -> NDArray:
    radius = np.sqrt(sum(f**2 for f in np.meshgrid(*map(np.fft.fftfreq, shape), indexing="ij")))
    return np.fft.ifftn(np.fft.fftn(rng.standard_normal(shape)) * (radius + 0.01) ** (-exponent / 2)).real


def canvas(
    side: int, background: int, paint: Callable[[ImageDraw.ImageDraw], None], zoom: int = 1
) -> NDArray:
    image = Image.new("L", (side * zoom,) * 2, background)
    paint(ImageDraw.Draw(image))
    return np.asarray(image.reduce(zoom), float)


def field_on_a_slope(rng: Generator, side: int) -> NDArray:
    return stretched(field(rng, (side, side), rng.uniform(1.2, 5)) + np.linspace(0, rng.uniform(0, 10), side))


def leaves(rng: Generator, side: int) -> NDArray:
    def paint(draw: ImageDraw.ImageDraw) -> None:
        for radius in np.minimum(4 * rng.random(side**2 // 10) ** -0.5, side / 2):
            x, y = rng.uniform(0, 2 * side, 2)
            draw.ellipse((x - radius, y - radius, x + radius, y + radius), int(rng.integers(20, 236)))

    return canvas(side, 128, paint, 2)


def weave(rng: Generator, side: int) -> NDArray:
    y, x = (np.mgrid[:side, :side] + [field(rng, (side, side), 8) for _ in "yx"]) * rng.uniform(0.6, 2)
    return stretched(np.sin(x) * np.sin(y) + 0.4 * field(rng, (side, side), 2))


def terrain(rng: Generator, side: int) -> NDArray:
    return stretched(power_law(rng, (side, side), rng.uniform(1.8, 3.5)))


def wood(rng: Generator, side: int) -> NDArray:
    grain = gaussian_filter(power_law(rng, (side, side), rng.uniform(1.5, 3)), (rng.uniform(0.5, 3), 0))
    return stretched(np.tanh(grain / grain.std()))


def halftone(rng: Generator, side: int) -> NDArray:
    y, x = np.mgrid[:side, :side] * rng.uniform(0.5, 1.2)
    ink = np.sin(x + y) * np.sin(x - y) > np.tanh(field(rng, (side, side), 10))
    return stretched(gaussian_filter(1.0 * ink, rng.uniform(0.3, 0.7)))


def small_print(rng: Generator, side: int) -> NDArray:
    size = int(rng.integers(9, 16))

    def paint(draw: ImageDraw.ImageDraw) -> None:
        for top in range(0, side, size + 1):
            line = "".join(rng.choice(list(string.ascii_lowercase + " " * 5), side // 3))
            draw.text((0, top), line, 20, ImageFont.load_default(size))

    return canvas(side, 235, paint)


def barcode(rng: Generator, side: int) -> NDArray:
    return np.tile(20 + 200.0 * rng.integers(0, 2, side), (side, 1))


def matrix_code(rng: Generator, side: int) -> NDArray:
    cell = rng.integers(1, 7)
    return np.kron(20 + 215.0 * rng.integers(0, 2, (side, side)), np.ones((cell, cell)))[:side, :side]


def strokes(rng: Generator, side: int) -> NDArray:
    def paint(draw: ImageDraw.ImageDraw) -> None:
        for _ in range(rng.integers(side // 8, side // 2)):
            draw.line(rng.uniform(0, side, 4).tolist(), int(rng.integers(10, 120)), int(rng.integers(1, 3)))

    return canvas(side, 240, paint)


def tiles(rng: Generator, side: int) -> NDArray:
    cell = rng.integers(6, 20)
    return np.kron(rng.uniform(30, 220, (side // cell + 1,) * 2), np.ones((cell, cell)))[:side, :side]


def zone_plate(rng: Generator, side: int) -> NDArray:
    y, x = np.mgrid[:side, :side] - rng.uniform(0, side, (2, 1, 1))
    return stretched(np.cos((x**2 + y**2) * rng.uniform(0.4, 1.2) / side))


def nuclei(rng: Generator, side: int) -> NDArray:
    inside = gaussian_filter(1.0 * (field(rng, (side, side), 6) > rng.uniform(0, 1)), 1)
    return stretched(inside * np.exp(0.3 * field(rng, (side, side), rng.uniform(0.8, 2))))


def filaments(rng: Generator, side: int) -> NDArray:
    ridges = sum(np.exp(-((field(rng, (side, side), 8) / 0.08) ** 2)) for _ in range(rng.integers(1, 6)))
    return stretched(gaussian_filter(ridges, rng.uniform(0.6, 1.5)))


def stars(density: float, rng: Generator, side: int) -> NDArray:
    sky = points(rng, (side, side), density * rng.uniform(0.3, 1), 1.2, rng.uniform(0.4, 1.8))
    return 30 + sky * (300 / np.quantile(sky, 0.998))


def blobs(rng: Generator, side: int) -> NDArray:
    return stretched(points(rng, (side,) * 3, 0.003, 0.4, rng.uniform(1.5, 3)))


def thick_slices(rng: Generator, side: int) -> NDArray:
    return stretched(points(rng, (3 * side, side, side), 0.004, 0.4, 2)[:: rng.integers(3, 9)])


def foam(rng: Generator, side: int) -> NDArray:
    return stretched(gaussian_filter(1.0 * (field(rng, (side,) * 3, rng.uniform(1.5, 4)) > 0), 0.6))


def flashing_cells(rng: Generator, side: int) -> NDArray:
    cells = np.stack([points(rng, (side, side), 0.002, 0.3, 2) for _ in range(6)])
    courses = 1 + np.abs(field(rng, (side, 6), (2, 0)))
    return stretched(np.tensordot(courses, cells / cells.max(), 1) + 0.1 * power_law(rng, (side, side), 2))


def contrasts(rng: Generator, side: int) -> NDArray:
    """One slice of tissue under many settings, as in a diffusion scan."""
    tissues = np.stack([gaussian_filter(1.0 * (field(rng, (side, side), 1.5) > 0), 0.5) for _ in range(3)])
    return stretched(np.tensordot(rng.random((side // 2, 3)), tissues, 1))


def emission(rng: Generator, side: int) -> NDArray:
    return stretched(points(rng, (side,), 0.02, 1, rng.uniform(1, 4)) + np.linspace(0, 0.2, side) ** 2)


def absorption(rng: Generator, side: int) -> NDArray:
    continuum = 150 + 90 * np.sin(np.linspace(0.3, 2.5, side))
    return continuum * np.exp(-2 * points(rng, (side,), rng.uniform(0.01, 0.08), 0.8, rng.uniform(1, 3)))


def tones(rng: Generator, side: int) -> NDArray:
    count = rng.integers(1, min(12, side // 20) + 1)
    phases = np.outer(np.arange(side), rng.uniform(0.05, 3, count)) + rng.uniform(0, 7, count)
    return stretched(np.sin(phases).sum(axis=1))


def seasons(rng: Generator, side: int) -> NDArray:
    return stretched(
        np.resize(rng.standard_normal(min(rng.choice([4, 7, 12, 24]), side // 10)), side)
        + np.linspace(0, 1, side)
    )


def steps(rng: Generator, side: int) -> NDArray:
    return rng.uniform(10, 245, side + 1)[np.cumsum(rng.random(side) < rng.uniform(0.005, 0.08))]


def chirp(rng: Generator, side: int) -> NDArray:
    return stretched(np.sin(rng.uniform(0.1, 1.2) * np.arange(side) ** 2 / side))


def heartbeat(rng: Generator, side: int) -> NDArray:
    phase = np.cumsum(1 + 0.1 * field(rng, (side,), 20)) % rng.uniform(25, 90)
    waves = ((8, 1, 1), (11, 1.2, -0.3), (20, 3, 0.3))
    return stretched(sum(height * np.exp(-(((phase - at) / width) ** 2)) for at, width, height in waves))


def drift(rng: Generator, side: int) -> NDArray:
    return stretched(power_law(rng, (side,), rng.uniform(2.5, 4)))


def _scenes(kinds: dict[str, list]) -> list[Scene]:
    axes = {"volumes": 3, "spectra": 1, "signals": 1}
    return [
        Scene(each, kind, 2, functools.partial(sample, each))
        if isinstance(each, str)
        else Scene(getattr(each, "func", each).__name__, kind, axes.get(kind, 2), each)
        for kind, members in kinds.items()
        for each in members
    ]


HALVES = {
    "tuning": _scenes(
        {
            "photographs": ["camera", "coffee", "moon", "rocket"],
            "textures": ["grass", functools.partial(aliased, "grass"), field_on_a_slope, terrain, leaves],
            "print": ["page", small_print, barcode, matrix_code],
            "drawings": ["horse", strokes, tiles],
            "cells": ["immunohistochemistry", nuclei],
            "stars": [functools.partial(stars, 0.01)],
            "volumes": [blobs, thick_slices, contrasts],
            "spectra": [emission],
            "signals": [tones, seasons, steps],
        }
    ),
    "reported": _scenes(
        {
            "photographs": ["astronaut", "chelsea", "coins", "motorcycle"],
            "textures": ["gravel", functools.partial(aliased, "gravel"), "brick", weave, wood],
            "print": ["text", halftone],
            "drawings": ["shepp_logan_phantom", zone_plate],
            "cells": ["cell", filaments],
            "stars": [functools.partial(stars, 0.05)],
            "volumes": [foam, flashing_cells],
            "spectra": [absorption],
            "signals": [chirp, heartbeat, drift],
        }
    ),
}
