from dataclasses import replace
from io import BytesIO

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import divsbl
from divsbl import plot

PROBLEM = divsbl.datasets.heteroscedastic(30, 48)


@pytest.fixture
def ax():
    figure = Figure()
    yield figure.add_subplot()
    figure.savefig(BytesIO())  # drawing must raise no warning


@pytest.fixture(scope="module")
def fit():
    return divsbl.solve(PROBLEM.Phi, PROBLEM.y, L=12)


def drawn(ax):
    handles, labels = ax.get_legend_handles_labels()
    return dict(zip(labels, handles, strict=True))


def test_estimate(fit, ax):
    assert plot.estimate(fit, PROBLEM.x, ax=ax) is ax
    parts = drawn(ax)
    assert_array_equal(parts["estimate"].get_ydata(), fit.x)
    assert_array_equal(parts["truth"].get_ydata(), PROBLEM.x)
    assert parts["± 2 std"].get_paths()[0].vertices[:, 1].max() == (fit.x + 2 * fit.std).max()
    assert ("P(nonzero), 0 to 1" in parts) == (fit.p_nonzero is not None)


def test_a_point_estimate_has_no_band_and_no_variances(fit, ax):
    point = replace(fit, std=None, p_nonzero=None, gamma=None)
    assert list(drawn(plot.estimate(point, ax=ax))) == ["estimate"]
    with pytest.raises(ValueError, match="learns no variances"):
        plot.variances(point, ax=ax)


@pytest.mark.parametrize("joint", [False, True])
def test_one_of_several_complex_signals(ax, joint):
    p = divsbl.datasets.heteroscedastic(30, 48, is_complex=True, signals=2)
    fit = divsbl.solve(p.Phi, p.y, joint=joint)
    plot.estimate(fit, p.x, signal=1, ax=ax)
    assert_array_equal(drawn(ax)["estimate"].get_ydata(), np.abs(fit.x[:, 1]))
    with pytest.raises(ValueError, match="signal=0 to 1"):
        plot.estimate(fit, ax=ax)


def test_variances_shade_every_second_block(fit, ax):
    parts = drawn(plot.variances(fit, ax=ax))
    (shade,) = parts["every second block"].get_paths()
    assert_array_equal([shade.contains_point((j, 0.5)) for j in range(48)], np.arange(48) // 12 % 2)
    assert parts["learned"].get_paths()[0].vertices[:, 1].max() == fit.gamma.max()


@pytest.mark.parametrize("shape", [(6, 8), (3, 2, 8)])
def test_image_beside_its_std(fit, shape):
    axes = Figure().subplots(1, 2)
    assert plot.image(fit, shape, ax=axes) == tuple(axes)
    for panel, values in zip(axes, (fit.x, fit.std), strict=True):
        expected = values.reshape(shape) if len(shape) == 2 else values.reshape(shape)[1]
        assert_array_equal(panel.images[0].get_array(), expected)


def test_image_refuses_what_it_cannot_draw(fit, ax):
    with pytest.raises(ValueError, match="product is 48"):
        plot.image(fit, (7, 7))
    with pytest.raises(ValueError, match="two axes"):
        plot.image(fit, (6, 8), ax=ax)
    with pytest.raises(ValueError, match="no std"):
        plot.image(replace(fit, std=None), (6, 8))


def test_under_a_basis_the_variances_are_the_coefficients(ax):
    fit = divsbl.solve(PROBLEM.Phi, PROBLEM.y, basis=np.eye(48, 40))
    assert list(drawn(plot.estimate(fit, ax=ax))) == ["estimate", "± 2 std"]
    axes = plot.variances(fit, ax=Figure().add_subplot())
    assert axes.get_xlabel() == "coefficient"
    assert axes.get_xlim()[1] == pytest.approx(40, abs=1)


def test_convergence(ax):
    history = []
    fit = divsbl.solve(PROBLEM.Phi, PROBLEM.y, callback=history.append)
    error = drawn(plot.convergence(history, PROBLEM.x, ax=ax))["error (NMSE)"]
    assert_allclose(error.get_xydata()[-1], [fit.n_iter, divsbl.metrics.nmse(fit.x, PROBLEM.x)])
    with pytest.raises(ValueError, match=r"callback=history\.append"):
        plot.convergence(fit)


def test_without_axes_each_plot_gets_a_figure(fit):
    pyplot.switch_backend("agg")
    assert plot.estimate(fit).figure is not plot.variances(fit).figure
    pyplot.close("all")
