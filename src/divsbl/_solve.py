"""The one way in: check, choose a method, run it, warn."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from divsbl._core import Design
from divsbl._errors import CONVERGENCE_CATEGORY
from divsbl._input import checks
from divsbl._input.frame import Frame
from divsbl._input.model import check_basis, check_scale, check_shape, check_signs
from divsbl._input.noise import check_noise, is_array
from divsbl._input.problem import (
    check_groups,
    check_joint_room,
    check_matrix,
    check_signals,
    make_design,
    make_plain_design,
)
from divsbl._operators import Matrix
from divsbl._options import check_pairs, choose_method, restate_options
from divsbl._parallel.progress import progress_bar
from divsbl._parallel.threads import is_small, one_blas_thread
from divsbl._result import Result
from divsbl._result.restore import in_basis, restore
from divsbl._typing import Array
from divsbl.methods import Method


def solve(
    Phi: Any,
    y: ArrayLike,
    L: int | None = None,
    *,
    method: str = "ep",
    groups: ArrayLike | None = None,
    scale: str | ArrayLike | None = None,
    ordered: bool = True,
    shape: int | Sequence[int] | None = None,
    basis: Any = None,
    nonnegative: bool = False,
    real: bool = False,
    likelihood: str | None = None,
    noise_var: ArrayLike | None = None,
    joint: bool = False,
    init: Result | None = None,
    max_iter: int | None = None,
    tol: float | None = None,
    callback: Callable[[Result], object] | None = None,
    progress: bool = False,
    n_jobs: int | None = None,
    **options: Any,
) -> Result:
    """Recover a block-sparse x from ``y = Phi @ x + noise``, told neither blocks nor noise.

    Parameters
    ----------
    Phi : array_like, sparse array or linear operator of shape (M, N)
        The measurement matrix, real or complex, in any units. The default method does not make
        a large sparse array or operator dense.
    y : array_like of shape (M,) or (M, T)
        One signal's measurements, or those of T signals as columns.
    L : int, optional
        The preset block length, 16 by default. The last block may be short.
    method : str
        The solver. The default is this project's own, and "em" is the paper's Algorithm 1.
        docs/reference.md has the `options` of those two, and docs/methods.md has all the others.
    groups : array_like of shape (N,), optional
        One label per column, in place of `L`, where the partition is known.
    scale : {"columns", "same"} or array_like of shape (N,), optional
        The expected size of each entry of x, up to one factor: inverse to its column's norm, the
        same for all, or as given. By default the data choose between the first two.
    ordered : bool
        False says that the order of the columns means nothing, so that there are no runs to find.
    shape : tuple of int, optional
        x is an array of this shape in C order, with neighbours along every axis. The result's
        fields stay flat.
    basis : str, array_like, sparse array or linear operator of shape (N, K), optional
        What x is sparse in: "dct", "wavelet", the name of a discrete wavelet in PyWavelets, or
        your own, with ``x = basis @ c``. `L`, `groups`, `scale` and `ordered` then describe c.
        "edges" is for a signal or an image whose local differences are sparse.
    nonnegative : bool
        No entry of x is below zero. That implies `real`.
    real : bool
        x is real, though Phi or y is complex.
    likelihood : {"gaussian", "robust", "binary"}, optional
        The kind of noise. "robust" allows for gross errors. "binary" is for a y of signs,
        booleans, or 0 and 1. By default it is Gaussian, unless y clearly has outliers.
    noise_var : float, or array_like of shape (M,) or (M, M), optional
        The variance of the noise in every measurement or in each, or its covariance, which may be
        singular. By default the noise is white, and its variance is learned.
    joint : bool
        Let the T signals share their variances. By default they are independent problems.
    init : Result, optional
        An earlier result to start from.
    max_iter : int, optional
        The most iterations. Each method has its own default.
    tol : float, optional
        The stopping tolerance. Each method has its own meaning and default.
    callback : callable, optional
        Called with a `Result` after each iteration. It may raise StopIteration to stop there.
    progress : bool
        Show a progress bar.
    n_jobs : int, optional
        How many workers share independent problems, as in joblib.
    **options
        The method's own options.

    Returns
    -------
    Result

    Raises
    ------
    ValueError, TypeError
        For bad input, before any work is done.
    TooLargeError
        If the workspace would take over 8 GiB.

    Warns
    -----
    ConvergenceWarning
        Once, if any problem reached `max_iter`.

    Examples
    --------
    >>> import numpy as np, divsbl
    >>> Phi = np.random.default_rng(0).standard_normal((12, 20))
    >>> fit = divsbl.solve(Phi, Phi[:, 5:8] @ [1, 2, -1], L=4)
    >>> fit.x[4:9].round(2) + 0.0
    array([ 0.,  1.,  2., -1.,  0.])
    """
    kind, source = choose_method(method, basis)
    basis = basis if kind.unit_columns else None  # "edges" is a solver, not a matrix
    real = checks.flag("real", real) | checks.flag("nonnegative", nonnegative)
    is_coloured = noise_var is not None and is_array(noise_var)
    stated = {
        "init": init,
        "max_iter": max_iter,
        "tol": tol,
        "noise_var": None if is_coloured else noise_var,
        "joint": checks.flag("joint", joint) or None,
        "scale": scale,
        "ordered": None if checks.flag("ordered", ordered) else False,
        "shape": shape if basis is None else None,
        "nonnegative": bool(nonnegative) or None,
        "likelihood": likelihood,
    }
    if not kind.unit_columns:
        stated |= {"L": L, "groups": groups}
    options |= {name: value for name, value in stated.items() if value is not None}
    options = kind.select_options(source, options)
    check_pairs(options, L, groups, basis, is_coloured)
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be a function of one Result, not {callback!r}.")
    checks.workers(n_jobs)
    progress = checks.flag("progress", progress)

    Phi = check_matrix(Phi, real=real)
    y = check_signals(y, Phi.shape)
    (M, N), is_batch = Phi.shape, y.ndim == 2 and not joint
    if y.ndim == 2 and joint:
        check_joint_room(Phi, y)
    _check_init(init, (N, *y.shape[1:]), is_batch)
    if likelihood == "binary":
        y = check_signs(y, Phi.dtype.kind == "c")
    sides = None if shape is None else check_shape(shape, N)
    frame = Frame((M, N), real)
    if is_coloured:
        frame.noise_var = check_noise(noise_var, M, "c" in (Phi.dtype.kind, y.dtype.kind))
    if basis is not None:
        frame.basis = check_basis(basis, sides, N, real)
        N = frame.basis.shape[1]
    elif sides is not None:
        options["shape"] = sides
    if scale is not None:
        options["scale"] = check_scale(scale, N)
    L = min(kind.default_L if L is None else checks.integer("L", L), N)
    labels = None if groups is None else check_groups(groups, N)

    with one_blas_thread(is_small((M, N))):
        if real or is_coloured or basis is not None or not isinstance(Phi, np.ndarray):
            # Signs agree by chance, and a rival's objective counts every row as it was given.
            Phi, y = frame.restate(Phi, y, drop_copies=method == "ep" and likelihood != "binary")
            restate_options(options, kind, frame, sides, has_order=ordered and groups is None)
        solver = kind(_prepare(kind, options, Phi, y, L, labels), method, **options)
        fit, unfinished = _run(solver, frame, y, init, callback, progress, n_jobs)
    if unfinished:
        which = f" on {unfinished} of {y.shape[1]} signals" if is_batch else ""
        warnings.warn(
            f"{source} {solver.shortfall()}{which}. Raise the limit, or use the last iterate as "
            "it is.",
            CONVERGENCE_CATEGORY.get(),
            stacklevel=2,
        )
    return fit


def _prepare(
    kind: type[Method], options: dict[str, Any], Phi: Matrix, y: Array, L: int, labels: Array | None
) -> Design:
    """Make the design that this kind of method works on. `labels` are the caller's groups."""
    is_complex, grouped = y.dtype.kind == "c", labels is not None
    if not kind.unit_columns:
        return make_plain_design(Phi, is_complex)
    if not grouped and kind.fixed_blocks:
        labels = np.arange(Phi.shape[1], dtype=np.intc) // L
    return make_design(Phi, is_complex, L, labels, grouped, kind.dense_up_to(options))


def _run(
    solver: Method,
    frame: Frame,
    y: Array,
    init: Result | None,
    callback: Callable[[Result], object] | None,
    progress: bool,
    n_jobs: int | None,
) -> tuple[Result, int]:
    """Solve the plain problem, answer in the caller's terms, and count the unfinished signals."""
    init = init and in_basis(init, frame.basis)
    watch = None if callback is None else lambda fit: callback(restore(fit, frame, solver.design))
    if y.ndim == 2 and not solver.joint:
        from divsbl._parallel.batch import solve_batch

        fit, unfinished = solve_batch(solver, y, init, watch, progress, n_jobs)
    elif progress:
        with progress_bar(progress, unit="it") as tick:
            fit, unfinished = solver.solve(y, init, watch, tick)
    else:
        fit, unfinished = solver.solve(y, init, watch)
    return restore(fit, frame, solver.design), unfinished


def _check_init(init: Result | None, shape: tuple[int, ...], is_batch: bool) -> None:
    """Accept a result of the same shape and kind, or one signal's result to start a whole batch."""
    if init is None:
        return
    if not isinstance(init, Result):
        raise TypeError(f"init must be an earlier Result of solve, not {type(init).__name__}.")
    same = init.x.shape == shape and bool(np.ndim(init.n_iter)) == is_batch
    if not (same or (is_batch and init.x.shape == shape[:1])):
        raise ValueError(
            f"init must come from a solve with the same `joint` and an x of shape {shape}; "
            f"its x has shape {init.x.shape}."
        )
