import io

import numpy as np
import pytest

from cosparse import SubsetPursuit, dct_operator, plot_convergence, plot_operator


def test_the_mosaic_shows_each_row_as_a_patch():
    axes = plot_operator([[1, 2, 3, 4], [0, 0, 0, -9]]).axes[0]
    expected = [[0.25, 0.5, np.nan, 0, 0], [0.75, 1, np.nan, 0, -1]]
    np.testing.assert_array_equal(axes.images[0].get_array().filled(np.nan), expected)
    assert "coherence 0.730" in axes.get_title()


@pytest.mark.parametrize("patch", [(1,), (16,), (1, 16), (3, 5), (2, 3, 4), (2, 2, 2, 2)])
def test_any_patch_is_drawn(patch):
    figure = plot_operator(dct_operator(patch), patch, title=r"$\costs$")
    figure.savefig(io.BytesIO(), dpi=20)
    (axes,) = figure.axes
    drawn = axes.images[0].get_array().count() if axes.images else sum(len(c.get_ydata()) for c in axes.lines)
    assert drawn == np.prod(patch) ** 2


def test_convergence_shows_the_history():
    learner = SubsetPursuit(max_iter=3).fit(np.random.default_rng(0).standard_normal((50, 4)))
    panels = plot_convergence(learner).axes
    assert {axes.get_title(): list(axes.lines[0].get_ydata()) for axes in panels} == learner.history_


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="patch_shape"):
        plot_operator(np.eye(6), (2, 2))
    with pytest.raises(ValueError, match="fitted learner"):
        plot_convergence(SubsetPursuit())
