import numpy as np
import pytest
from scipy import ndimage, special

import cosparse


def width(profile, step):
    fine = np.interp(np.arange(0, len(profile) - 1, 0.01), range(len(profile)), profile)
    return 0.01 * step * np.count_nonzero(fine > fine.max() / 2)


@pytest.mark.parametrize("shape", [(81, 81), (80, 63)])
def test_the_plane_of_focus_is_airy_s(shape):
    psf = cosparse.microscope_psf(shape, 0.01, na=1.2, wavelength=0.6, refractive_index=1.33)
    phases = 2 * np.pi * 2 * 0.01 * np.hypot(*(np.indices(shape).T - np.floor_divide(shape, 2)).T) + 1e-9
    airy = (2 * special.j1(phases) / phases) ** 2
    np.testing.assert_allclose(psf / psf.max(), airy, atol=0.005)
    assert psf.sum() == pytest.approx(1)


def test_the_axis_follows_the_sinc_of_a_small_aperture():
    psf = cosparse.microscope_psf((101, 3, 3), (0.5, 0.01, 0.01), na=0.2, wavelength=0.5, refractive_index=1)
    np.testing.assert_allclose(
        psf[:, 1, 1] / psf.max(), np.sinc(np.arange(-50, 51) * 0.5 * 0.04) ** 2, atol=0.015
    )


def test_widefield_planes_hold_equal_light_and_confocal_ones_do_not():
    arguments = (11, 121, 121), (0.2, 0.06, 0.06)
    wide, open_, usual, closed = (
        cosparse.microscope_psf(*arguments, kind=kind, pinhole=pinhole)
        for kind, pinhole in (("widefield", 1), ("confocal", 8), ("confocal", 1), ("confocal", 0))
    )
    assert np.ptp(wide.sum(axis=(1, 2))) < 0.04 * wide[5].sum()
    assert usual[0].sum() < 0.1 * usual[5].sum()
    widths = [width(each[5, 60], 0.06) for each in (wide, open_, usual, closed)]
    assert widths[1] == pytest.approx(widths[0], rel=0.03)
    assert widths[1] > widths[2] > widths[3] == pytest.approx(widths[0] / 2**0.5, rel=0.08)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shape": (9,)}, "shape must be"),
        ({"shape": (9, 0)}, "shape must be"),
        ({"spacing": (1, 1, 1)}, "spacing must be"),
        ({"spacing": 0}, "spacing must be"),
        ({"spacing": 650}, "spacing in micrometres"),
        ({"wavelength": 520}, "wavelength must be in micrometres"),
        ({"na": 1.4, "refractive_index": 1.33}, "na cannot exceed"),
        ({"kind": "STED"}, "kind must be"),
        ({"shape": (10**5,) * 3, "spacing": 1e-4}, "shape is"),
    ],
)
def test_wrong_optics_are_refused(options, message):
    with pytest.raises((ValueError, TypeError, MemoryError), match=message):
        cosparse.microscope_psf(**{"shape": (9, 9), "spacing": 0.1} | options)


def beads(psf, shape, places, rng, flux=1e6):
    centred = np.pad(psf, [(0, n - side) for n, side in zip(shape, psf.shape, strict=True)]).astype(float)
    shifts = np.subtract(places, np.floor_divide(psf.shape, 2))
    light = sum(rng.uniform(0.8, 1.2) * flux * ndimage.shift(centred, shift) for shift in shifts)
    return rng.poisson(light.clip(0) + 30) + rng.normal(400, 2, shape)


@pytest.mark.parametrize("kind", ["widefield", "confocal"])
@pytest.mark.parametrize("count", [1, 4])
def test_beads_give_the_psf_back(kind, count):
    rng, psf = np.random.default_rng(0), cosparse.microscope_psf((15, 31, 31), (0.15, 0.05, 0.05), kind=kind)
    places = [(9.3, 22.6, 17.2), (11.5, 24.1, 66.4), (10.8, 70.7, 20.5), (8.1, 64.5, 71.9)][:count]
    stack = beads(psf, (22, 96, 96), places, rng)
    stack[3, 50, 44] = stack[18, 5, 80] = 60000
    measured = cosparse.psf_from_beads(stack, psf.shape)
    assert measured.min() >= 0
    assert measured.argmax() == psf.argmax()
    assert np.linalg.norm(measured - psf) < 0.08 * np.linalg.norm(psf)
    whole = cosparse.psf_from_beads(stack)
    assert np.unravel_index(whole.argmax(), whole.shape) == tuple(np.floor_divide(whole.shape, 2))
    assert whole.max() == pytest.approx(psf.max(), rel=0.1)


def test_a_clump_is_left_out_and_a_clean_bead_is_only_centred():
    rng, psf = np.random.default_rng(0), cosparse.microscope_psf((21, 21), 0.05)
    places = [(20, 20), (20.5, 70), (70, 20.5), (45, 45), (70, 70), (71, 72), (69, 71)]
    measured = cosparse.psf_from_beads(beads(psf, (96, 96), places, rng), psf.shape)
    assert np.linalg.norm(measured - psf) < 0.05 * np.linalg.norm(psf)
    np.testing.assert_allclose(cosparse.psf_from_beads(7 + np.pad(psf, (2, 19)), psf.shape), psf, atol=2e-4)


@pytest.mark.parametrize("stack", [np.ones((9, 9)), np.random.default_rng(0).normal(size=(9, 40, 40))])
def test_a_stack_without_a_bead_is_refused(stack):
    with pytest.raises(ValueError, match="no bead"):
        cosparse.psf_from_beads(stack)
