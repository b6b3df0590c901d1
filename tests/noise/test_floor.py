import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cosparse import denoise
from cosparse.noise.floor import principal_components
from cosparse.noise.patches import Patches
from cosparse.noise.sampling import Sample
from cosparse.noise.white import fit_white


def sample_of(values):
    return Sample.of(values[None, None], np.zeros((2, 1, values.ndim)))


def test_components_keep_each_patch_and_leave_white_noise_level():
    windows = sample_of(np.random.default_rng(0).standard_normal((90, 90))).windows(64, 3000)
    squares = principal_components(windows)[0] ** 2
    assert squares.sum(axis=1) == pytest.approx((windows.deviations[0] ** 2).sum(axis=1))
    # In components that were fitted to the same patches, the last quarter would have a fifth less.
    assert squares[:, -16:].mean() == pytest.approx(squares.mean(), rel=0.04)


@pytest.mark.parametrize("shape", [(3000,), (60, 60), (16, 16, 16)])
def test_the_floor_is_nearly_unbiased_and_its_error_is_honest(shape):
    ratios, errors = [], []
    for seed in range(30):
        sample = sample_of(np.random.default_rng(seed).standard_normal(shape))
        sample = sample.of_channels([0], [np.empty(0)])
        fit = fit_white(Patches.of(sample), "constant", None, is_wary=False)
        ratios.append(fit.variances.curves[0].variances[0] * sample.units[0] ** 2)
        errors.append(fit.floors[0].error)
    assert np.mean(ratios) == pytest.approx(1, abs=0.03)
    assert np.std(ratios) == pytest.approx(np.mean(errors), rel=0.4)


@pytest.mark.filterwarnings("ignore::cosparse.ResultWarning")
@settings(max_examples=60)
@given(
    st.lists(st.sampled_from([1, 2, 3, 5, 12, 40]), min_size=1, max_size=3),
    st.sampled_from(["standard_cauchy", "standard_exponential", "poisson", "random"]),
    st.sampled_from([None, 0, np.nan, -3.4e38]),
    st.sampled_from(["auto", "poisson", "correlated", "rician"]),
)
def test_any_values_give_a_finite_result(shape, distribution, fill, noise):
    values = getattr(np.random.default_rng(0), distribution)(size=shape).astype(np.float32)
    if fill is not None:
        values[..., : shape[-1] * 3 // 4] = fill
    assert (np.isfinite(denoise(values, noise=noise, quality="fast")) == np.isfinite(values)).all()
