import io

import matplotlib.pyplot as plt
import numpy as np
import pytest

from cosparse import plot_comparison


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.mark.parametrize(
    ("shape", "drawn"),
    [((9, 8), (9, 8)), ((9, 8, 3), (9, 8, 3)), ((9, 8, 4), (9, 8, 3)), ((2, 9, 5, 8), (9, 8))],
)
def test_pictures_and_volumes(shape, drawn):
    before = np.random.default_rng(0).normal(size=shape)
    panels = plot_comparison(before, before / 2).axes[:3]
    assert [panel.images[0].get_array().shape for panel in panels] == [drawn] * 3


def test_the_residual_of_integers_does_not_wrap_and_the_scale_is_shared():
    before = np.arange(20, dtype=np.uint8).reshape(4, 5)
    first, second, residual = (panel.images[0] for panel in plot_comparison(before, before + 3).axes[:3])
    np.testing.assert_array_equal(residual.get_array(), -3)
    assert first.get_clim() == second.get_clim()


def test_a_complex_signal_shows_a_change_of_phase():
    lines = [panel.lines[0].get_ydata() for panel in plot_comparison(np.full(5, 1j), np.full(5, -1j)).axes]
    np.testing.assert_array_equal(lines, [[1] * 5, [1] * 5, [2] * 5])


def test_missing_data_draws_and_titles_stay_text():
    figure = plot_comparison(*[np.full((4, 4), np.nan)] * 2, titles=(r"$\bad{$", "b", "c"))
    figure.savefig(io.BytesIO())
    assert figure.axes[0].get_title() == r"$\bad{$"
    with pytest.raises(ValueError, match="shape of before"):
        plot_comparison(np.ones(3), np.ones(4))
