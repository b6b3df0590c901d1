import numpy as np
import pytest

from cosparse import estimate_noise


def white_sigma(planes):
    curves = estimate_noise(planes, noise="gaussian", channel_axis=0).curves
    return np.sqrt([curve.variances[0] for curve in curves])


def normal(shape):
    return np.random.default_rng(1).standard_normal(shape)


BLOCKS = np.kron(np.random.default_rng(0).uniform(50, 200, (8, 8)), np.ones((8, 8)))


@pytest.mark.parametrize("shape", [(4096,), (64, 64), (3, 2000), (16, 16, 16), (8, 8, 8, 8), (6,) * 5])
@pytest.mark.parametrize("scale", [1e-18, 1, 1e18])
def test_any_shape_and_scale(shape, scale):
    planes = (scale * (100 + normal((2, *shape)))).astype(np.float32)
    assert white_sigma(planes) / scale == pytest.approx([1, 1], rel=0.08)


@pytest.mark.parametrize("shape", [(2,), (3,), (2, 2), (3, 3), (2, 9), (2, 2, 2)])
def test_tiny_shapes(shape):
    assert 0 < white_sigma(normal((1, *shape)))[0] < 3


def test_high_contrast_hot_pixels_padding_and_holes():
    plane = np.pad(300 * BLOCKS + 2 * normal(BLOCKS.shape), 20)
    plane[30:80:9, 25:80:11] = 1e6
    plane[normal(plane.shape) > 2.4] = np.nan
    assert white_sigma(plane[None])[0] == pytest.approx(2, rel=0.12)


def test_noise_free_planes():
    planes = np.stack([0 * BLOCKS + 3, BLOCKS, 255.0 * (BLOCKS > 120), np.nan * BLOCKS])
    assert white_sigma(planes) == pytest.approx(0, abs=1e-9)
