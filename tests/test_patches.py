import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cosparse.arrays.patches import fit_patch, sample_patches
from cosparse.kernels.tiles import filter_patches

spaces = st.lists(st.integers(1, 13), min_size=1, max_size=4).map(tuple)


@pytest.mark.parametrize(
    ("space", "size", "spacing", "patch"),
    [
        ((99, 99), 64, None, (8, 8)),
        ((99, 99), 49, None, (7, 7)),
        ((99, 99, 99), 64, None, (4, 4, 4)),
        ((2, 99), 64, None, (2, 32)),
        ((3, 3), 64, None, (3, 3)),
        ((99, 99, 99), 72, (3, 1, 1), (2, 6, 6)),
    ],
)
def test_patch_shrinks_to_fit(space, size, spacing, patch):
    assert fit_patch(space, size, spacing) == patch


@given(spaces, st.integers(1, 80), st.integers(1, 5), st.integers(0, 9))
def test_unchanged_patches_merge_to_the_input(space, size, step, shift):
    planes = np.random.default_rng(0).normal(size=(2, *space)).astype(np.float32)
    patch = fit_patch(space, size)
    stride = tuple(min(step, side) for side in patch)
    merged = filter_patches(
        planes,
        patch,
        lambda rows: np.ones(len(rows), rows.dtype),
        stride=stride,
        phase=(shift,) * len(space),
        taper=1.0,
    )
    np.testing.assert_allclose(merged, planes, atol=1e-5)


def test_filtering_matches_a_plain_loop_across_tiles():
    planes = np.random.default_rng(0).normal(size=(1, 90, 100)).astype(np.float32)
    patch = (7, 11)

    def reverse(rows, guides):
        rows[:] = -guides[:, ::-1]
        return np.exp(rows[:, 0])

    sums, weights = np.zeros((2, 90, 100))
    for y, x in np.ndindex(84, 90):
        region = np.s_[y : y + 7, x : x + 11]
        flipped = planes[0][region][::-1, ::-1]
        sums[region] += np.exp(flipped[0, 0]) * flipped
        weights[region] += np.exp(flipped[0, 0])
    np.testing.assert_allclose(filter_patches(planes, patch, reverse, -planes)[0], sums / weights, atol=1e-4)


def test_sampled_patches_are_distinct_windows():
    rows = sample_patches(np.arange(20.0).reshape(1, 4, 5), (2, 2), 99, np.random.default_rng(0))
    assert len(set(rows[:, 0])) == len(rows) == 12
    assert (rows - rows[:, :1] == [0, 1, 5, 6]).all()
