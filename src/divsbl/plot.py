"""Pictures of a `Result`. Each function draws on `ax`, or on a new figure, and returns the axes."""

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from divsbl._errors import needs_extra
from divsbl._input import checks
from divsbl._result import Result
from divsbl._typing import Array
from divsbl.metrics import nmse

with needs_extra("plot"):
    from matplotlib.axes import Axes
    from matplotlib.ticker import MaxNLocator

__all__ = ["convergence", "estimate", "image", "variances"]


def estimate(
    fit: Result, truth: ArrayLike | None = None, *, signal: int | None = None, ax: Any = None
) -> Axes:
    """Draw x with a band of two standard deviations, over the probability of being nonzero.

    Complex values are shown by their modulus. What the method does not estimate is left out, and
    so is the probability under a basis, where it describes the coefficients.

    Parameters
    ----------
    fit : Result
        What `solve` returned.
    truth : array_like shaped like ``fit.x``, optional
        The true signal.
    signal : int, optional
        Which column to draw, if `fit` holds several signals.
    ax : matplotlib.axes.Axes, optional
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import divsbl
    >>> problem = divsbl.datasets.heteroscedastic()
    >>> divsbl.plot.estimate(divsbl.solve(problem.Phi, problem.y), problem.x).get_xlabel()
    'entry'
    """
    x = _column(_result(fit).x, signal)
    true = None if truth is None else _column(_truth(truth, fit), signal)
    is_complex = np.iscomplexobj(x) or (true is not None and np.iscomplexobj(true))
    shown = np.abs if is_complex else np.asarray
    axes, entries, x = _axes(ax), np.arange(len(x)), shown(x)

    axes.plot(entries, x, color="C0", linewidth=1.2, label="estimate", zorder=3)
    if fit.std is not None:
        width = 2 * _column(fit.std, signal)
        low = np.maximum(x - width, 0) if is_complex else x - width
        axes.fill_between(entries, low, x + width, color="C0", alpha=0.3, lw=0, label="± 2 std")
    if true is not None:
        axes.plot(entries, shown(true), ".", color="black", markersize=3, label="truth", zorder=4)
    if fit.p_nonzero is not None and fit.coefficients is None:
        axes.fill_between(
            entries,
            _column(fit.p_nonzero, signal),
            step="mid",
            transform=axes.get_xaxis_transform(),  # so a probability of 1 fills the height
            color="C1",
            alpha=0.15,
            linewidth=0,
            label="P(nonzero), 0 to 1",
            zorder=0,
        )
    return _finish(axes, "entry", "|x|" if is_complex else "x")


def image(
    fit: Result, shape: Sequence[int], *, signal: int | None = None, ax: Any = None
) -> tuple[Axes, Axes]:
    """Draw x as an image, beside its standard deviation.

    Complex values are shown by their modulus, and a volume by the middle slice of its first axis.

    Parameters
    ----------
    fit, signal
        As for `estimate`.
    shape : sequence of two or three ints
        The shape of the image, as given to `solve`.
    ax : pair of matplotlib.axes.Axes, optional
        Where to draw.

    Returns
    -------
    pair of matplotlib.axes.Axes

    Examples
    --------
    >>> import numpy as np, divsbl
    >>> noisy = np.tri(12) + np.random.default_rng(0).normal(0, 0.1, (12, 12))
    >>> fit = divsbl.solve(np.eye(144), noisy.ravel(), shape=(12, 12), basis="edges")
    >>> [axes.get_title() for axes in divsbl.plot.image(fit, (12, 12))]
    ['estimate', 'std']
    """
    if _result(fit).std is None:
        raise ValueError(f"method={fit.method!r} gives no std to draw; a Bayesian method does.")
    x, std = _column(fit.x, signal), _column(fit.std, signal)
    sizes = [checks.integer("Each size in shape", size) for size in np.ravel(shape).tolist()]
    if len(sizes) not in (2, 3) or math.prod(sizes) != len(x):
        raise ValueError(f"shape must be 2 or 3 sizes whose product is {len(x)}, not {shape}.")
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=(8, 3.4), layout="constrained").subplots(1, 2)
    if np.size(ax) != 2:
        raise ValueError("ax must be two axes, one for the image and one for its std.")
    left, right = np.ravel(ax)
    title, x = ("|estimate|", np.abs(x)) if np.iscomplexobj(x) else ("estimate", x)
    panels = (left, title, x, {"cmap": "gray"}), (right, "std", std, {"cmap": "magma", "vmin": 0})
    for axes, name, values, colours in panels:
        slices = values.reshape(-1, *sizes[-2:])
        axes.figure.colorbar(axes.imshow(slices[len(slices) // 2], **colours), shrink=0.85)
        axes.set(title=name, xticks=[], yticks=[])
    return left, right


def variances(fit: Result, *, signal: int | None = None, ax: Any = None) -> Axes:
    """Draw the learned variance of each entry or coefficient, and shade every second block.

    Heights go as the square root, so that a few large variances do not hide the rest.

    Parameters
    ----------
    fit, signal, ax
        As for `estimate`.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import divsbl
    >>> problem = divsbl.datasets.heteroscedastic()
    >>> divsbl.plot.variances(divsbl.solve(problem.Phi, problem.y, L=18)).get_ylabel()
    'variance'
    """
    if _result(fit).gamma is None:
        raise ValueError(f"{fit._source} learns no variances of x; draw `estimate` instead.")
    gamma, axes = _column(fit.gamma, signal), _axes(ax)
    edges = np.arange(len(gamma) + 1) - 0.5
    shaded = np.zeros(len(edges))
    for block in fit.blocks[1::2]:
        shaded[block] = 1
    axes.fill_between(edges, np.append(gamma, 0), step="post", color="C0", lw=0, label="learned")
    axes.fill_between(
        edges,
        shaded,
        step="post",
        transform=axes.get_xaxis_transform(),
        color="0.9",
        linewidth=0,
        label="every second block",
        zorder=0,
    )
    top = 1.1 * gamma.max() or 1.0
    axes.set_yscale("function", functions=(lambda v: np.sqrt(np.maximum(v, 0)), np.square))
    axes.set_yticks([float(f"{top * share:.1g}") for share in (0, 0.04, 0.25, 0.7)])
    axes.set_ylim(0, top)
    return _finish(axes, "entry" if fit.coefficients is None else "coefficient", "variance")


def convergence(
    history: Iterable[Result], truth: ArrayLike | None = None, *, ax: Any = None
) -> Axes:
    """Draw how far x moved in each iteration, and its error if the truth is known.

    Parameters
    ----------
    history : iterable of Result
        The iterates of one solve, as gathered by ``callback=history.append``.
    truth, ax
        As for `estimate`.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import divsbl
    >>> problem, history = divsbl.datasets.heteroscedastic(), []
    >>> fit = divsbl.solve(problem.Phi, problem.y, callback=history.append)
    >>> divsbl.plot.convergence(history, problem.x).get_yscale()
    'log'
    """
    fits = [] if isinstance(history, Result) else [_result(fit) for fit in history]
    steps = [fit.n_iter for fit in fits]
    if not fits or np.any(np.diff(steps) < 0):
        raise ValueError(
            "history must list the iterates of one solve of one problem. Gather them with "
            "history = [] and solve(..., callback=history.append)."
        )
    errors = None if truth is None else [nmse(fit.x, truth) for fit in fits]
    changes = [nmse(old.x, new.x) for old, new in pairwise(fits)]
    axes = _axes(ax)
    axes.set_yscale("log", nonpositive="mask")
    axes.plot(steps[1:], changes, ".-", label="change in x")
    if errors is not None:
        axes.plot(steps, errors, ".-", label="error (NMSE)")
    return _finish(axes, "iteration", "relative squared size")


def _result(fit: Any) -> Result:
    if not isinstance(fit, Result):
        raise TypeError(f"Expected a Result of divsbl.solve, not {type(fit).__name__}.")
    return fit


def _truth(truth: ArrayLike, fit: Result) -> Array:
    values = checks.finite("truth", truth)
    if values.shape not in (fit.x.shape, fit.x.shape[:1]):
        raise ValueError(f"truth must have the shape of x, {fit.x.shape}; not {values.shape}.")
    return values


def _column(values: Any, signal: int | None) -> Array:
    """One signal's share of `values`, which is (N,) or (N, T)."""
    array = np.asarray(values)
    if array.ndim == 1:
        return array
    T = array.shape[1]
    index = 0 if signal is None and T == 1 else signal
    if index not in range(-T, T):
        raise ValueError(f"The result holds {T} signals: pick one with signal=0 to {T - 1}.")
    return array[:, index]


def _axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.figure(figsize=(8, 3.2), layout="constrained").add_subplot()


def _finish(axes: Axes, xlabel: str, ylabel: str) -> Axes:
    """Label the axes, and set the legend above them, where it hides no data."""
    axes.set(xlabel=xlabel, ylabel=ylabel)
    axes.margins(x=0.005)
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    axes.legend(
        loc="lower right", bbox_to_anchor=(1, 1), ncols=4, frameon=False, fontsize="small",
        borderaxespad=0, columnspacing=1,
    )  # fmt: skip
    return axes
