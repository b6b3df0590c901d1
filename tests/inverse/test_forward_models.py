import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.sparse.linalg import aslinearoperator

from cosparse.arrays.layout import Layout
from cosparse.inverse.blur import Blur
from cosparse.inverse.convolution import Convolution, circular_axes
from cosparse.inverse.fourier import Fourier
from cosparse.inverse.linear import Linear
from cosparse.inverse.lucy import Lucy
from cosparse.inverse.mask import Mask

NO_NOISE = np.array(0.0)
spaces = st.lists(st.integers(2, 6), min_size=1, max_size=3).map(tuple)


def random(rng, shape, is_complex):
    return rng.normal(size=shape) + (1j * rng.normal(size=shape) if is_complex else 0)


def make(kind, space, is_complex, rng):
    values, gaps = random(rng, (2, *space), is_complex), rng.random((2, *space)) < 0.3
    gaps.reshape(2, -1)[:, 0] = False
    if kind == "mask":
        return Mask(values, gaps)
    if kind == "blur":
        psfs = rng.random((2, *rng.integers(1, 8, len(space))))
        return Blur(Convolution.of(psfs, space, [False] * len(space), float), values.real, ~gaps, NO_NOISE)
    if kind == "matrix":
        matrix = aslinearoperator(random(rng, (7, values.size), is_complex))
        return Linear(matrix, random(rng, 7, is_complex), Layout.of((*space, 2), -1), NO_NOISE)
    maps = random(rng, (3, 2, *space), True) if kind == "coils" else None
    return Fourier(random(rng, (1 if maps is None else 3, 2, *space), True), ~gaps, maps, NO_NOISE)


every_model = pytest.mark.parametrize("kind", ["mask", "blur", "fourier", "coils", "matrix"])


@every_model
@given(spaces, st.booleans())
def test_adjoint(kind, space, is_complex):
    rng = np.random.default_rng(0)
    model = make(kind, space, is_complex, rng)
    is_complex = np.iscomplexobj(model.values)
    x, y = random(rng, model.back_projection.shape, is_complex), random(rng, model.values.shape, is_complex)
    assert np.vdot(y, model.forward(x)) == pytest.approx(np.vdot(model.adjoint(y), x))


@every_model
def test_the_data_step_is_a_stationary_point(kind):
    rng = np.random.default_rng(0)
    model = make(kind, (5, 4), True, rng)
    model.steps = 300
    near, weight = random(rng, model.back_projection.shape, kind != "blur"), np.reshape([0.3, 2], (2, 1, 1))
    x = model.fit(near, weight)
    np.testing.assert_allclose(model.adjoint(model.forward(x) - model.values), weight * (near - x), atol=1e-5)


@pytest.mark.parametrize("psf_shape", [(3, 5), (4, 2), (1, 6)])
@pytest.mark.parametrize("mode", ["wrap", "nearest"])
def test_blur_is_ndimage_convolution_and_finds_circular_borders(psf_shape, mode):
    rng = np.random.default_rng(0)
    psf, scene = rng.random(psf_shape), rng.random((40, 50)) + np.indices((40, 50)).sum(axis=0)
    scene = np.roll(scene, (20, 25), (0, 1)) if mode == "wrap" else scene
    blurred = ndimage.convolve(scene, psf, mode=mode)[None]
    circular = circular_axes(blurred, psf_shape, scene.shape)
    assert circular == [mode == "wrap" and side > 1 for side in psf_shape]
    assert not any(circular_axes(blurred, psf_shape, (80, 90)))
    convolution = Convolution.of(psf[None], scene.shape, circular, float)
    ours = convolution.filter(convolution.padded(scene[None], "edge"), convolution.response)
    np.testing.assert_allclose(convolution.cropped(ours), blurred)


@given(spaces, st.sampled_from([np.float32, np.float64]))
def test_lucy_is_its_formula_and_keeps_the_flux(space, dtype):
    rng = np.random.default_rng(0)
    psf = rng.random([min(side - 1 + side % 2, 3) for side in space])
    psf, (target, start) = psf / psf.sum(), rng.uniform(1, 3, (2, 2, *space)).astype(dtype)
    convolution = Convolution.of(psf[None], space, [True] * len(space), dtype)
    lucy = Lucy(convolution, target, start, np.ones(space, bool), 0.5)
    lucy.run(3)
    ahead, root = start, np.sqrt(start)
    for step in range(3):
        blurred = ndimage.convolve(ahead, psf[None], mode="wrap")
        pull = ndimage.correlate((target - blurred) / (blurred + 0.5), psf[None], mode="wrap")
        before, root = root, np.sqrt(ahead * (1 + pull / 1.005))
        ahead = (root + step / (step + 3) * (root - before)) ** 2
    np.testing.assert_allclose(lucy.light, ahead, rtol=1e-4)
    lucy.run(60)
    assert lucy.light.sum() == pytest.approx(target.sum(), rel=0.01)
