import tracemalloc

import numpy as np
import pytest

import cosparse
from cosparse.denoising.method import METHODS


def scene(seed, sigma=15, side=160):
    rng = np.random.default_rng(seed)
    clean = np.kron(rng.uniform(50, 200, (side // 8, side // 8)), np.ones((8, 8)))
    return clean, clean + sigma * rng.standard_normal(clean.shape)


@pytest.mark.parametrize("method", METHODS)
def test_a_stored_denoiser_gives_the_same_bits(method, tmp_path):
    noisy = scene(0, side=64)[1]
    denoiser = cosparse.Denoiser(method=method).fit(noisy)
    denoiser.save(tmp_path / "model.npz")
    np.testing.assert_array_equal(
        cosparse.load(tmp_path / "model.npz").denoise(noisy), denoiser.denoise(noisy)
    )


def test_a_fitted_denoiser_keeps_its_transforms_and_estimates_the_noise_again():
    denoiser = cosparse.Denoiser().fit([scene(0)[1], scene(1)[1]])
    transforms = denoiser.model_.transforms.copy()
    clean, noisy = scene(2, sigma=3)
    assert np.std(denoiser.denoise(noisy) - clean) < 0.5 * 3
    assert len(transforms) > 1
    np.testing.assert_array_equal(denoiser.model_.transforms, transforms)


@pytest.mark.parametrize("shape", [(5, 40), (900,), (30, 30, 3), (9, 9, 9)])
def test_a_fitted_denoiser_takes_other_shapes(shape):
    noise = np.random.default_rng(0).standard_normal(shape)
    assert cosparse.Denoiser(1).fit(scene(0, sigma=1)[1]).denoise(noise).std() < 0.3


def test_fitting_a_generator_needs_flat_memory():
    def peak(count):
        tracemalloc.start()
        cosparse.Denoiser(15).fit(scene(seed)[1] for seed in range(count))
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    peak(2)
    assert peak(60) < 1.1 * peak(6)


def test_fitting_refuses_what_it_cannot_learn_from():
    with pytest.raises(ValueError, match="noise"):
        cosparse.Denoiser().fit(iter([]))
    with pytest.raises(ValueError, match="2 spatial axes"):
        cosparse.Denoiser().fit([scene(0)[1], scene(0)[1].ravel()])


def test_batch_items_are_denoised_as_if_alone():
    items = [scene(seed, sigma, 48)[1] for seed, sigma in enumerate((5, 30))]
    together = cosparse.denoise(np.stack(items, axis=1), batch_axes=(1,))
    np.testing.assert_array_equal(together, np.stack([cosparse.denoise(item) for item in items], axis=1))


@pytest.mark.parametrize("options", [{}, {"method": "transform-ksvd"}, {"batch_axes": 0}])
def test_progress_rises_to_one(options):
    seen = []
    cosparse.denoise(np.stack([scene(i, side=48)[1] for i in range(3)]), progress=seen.append, **options)
    assert len(seen) > 2
    assert seen == sorted(seen)
    assert seen[-1] == pytest.approx(1)


def test_an_error_in_the_callback_stops_the_work():
    def interrupt(done):
        if done > 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cosparse.denoise(scene(0)[1], progress=interrupt)


@pytest.mark.parametrize(
    "option", [{"quality": "fast"}, {"method": "finite-difference"}, {"patch_shape": 4}, {"random_state": 1}]
)
def test_a_fitted_denoiser_ignores_no_option(option):
    noisy = scene(0)[1]
    denoiser = cosparse.Denoiser().fit(noisy)
    plain, changed = denoiser.denoise(noisy), denoiser.denoise(noisy, **option)
    assert denoiser.model_ and not np.array_equal(changed, plain)
    expected = cosparse.denoise(noisy, **option)
    assert np.std(changed - expected) < 0.5 * np.std(plain - expected)
    setattr(denoiser, *option.copy().popitem())
    np.testing.assert_array_equal(denoiser.denoise(noisy), changed)
    assert (denoiser.model_ is not None) == ("quality" in option)


def test_spacing_quality_and_memory_act_where_they_are_accepted():
    clean, noisy = scene(0)
    fitted = cosparse.Denoiser().fit(noisy)
    assert not np.array_equal(fitted.denoise(noisy, spacing=(1, 4)), fitted.denoise(noisy))
    clean, noisy = clean[3:, 3:], noisy[3:, 3:]  # So that the sparser grid of "fast" misses the edges.
    fast, usual = (
        cosparse.denoise(noisy, method="finite-difference", quality=q) for q in ("fast", "balanced")
    )
    assert np.std(usual - clean) < np.std(fast - clean) < 0.5 * 15
    with pytest.raises(ValueError, match="the smallest needs"):
        cosparse.denoise(noisy, memory="10kB")
    with pytest.raises(TypeError, match="no option 'qualty'"):
        fitted.denoise(noisy, qualty="fast")
