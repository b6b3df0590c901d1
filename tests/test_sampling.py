import numpy as np

from cosparse.arrays.patches import sample_from_all


def test_every_patch_is_equally_likely():
    arrays = (np.full((1, length + 3), float(index)) for index, length in enumerate([5000, 20000, 1, 25000]))
    rows = sample_from_all(arrays, (4,), 4000, np.random.default_rng(0))
    assert rows.shape == (4000, 4)
    np.testing.assert_allclose(np.bincount(rows[:, 0].astype(int)) / 4000, [0.1, 0.4, 0, 0.5], atol=0.03)


def test_small_planes_give_each_whole_patch_once():
    arrays = [np.arange(4.0)[None], np.ones((1, 1)), np.array([[7, 8, np.nan]])]
    rows = sample_from_all(arrays, (2,), 100, np.random.default_rng(0))
    assert sorted(rows.tolist()) == [[0, 1], [1, 2], [2, 3], [7, 8]]
