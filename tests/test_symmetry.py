"""The same problem, put another way, gets the same answer but for chance."""

from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import fft, ndimage, signal, sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator

import divsbl
from divsbl.metrics import nmse

N, SEEDS = 72, range(4)
MATRICES = {
    "wide": lambda rng: rng.standard_normal((44, N)),
    "square": lambda rng: rng.standard_normal((N, N)),
    "tall": lambda rng: rng.standard_normal((120, N)),
    "coherent": lambda rng: signal.lfilter([1], [1, -0.95], rng.standard_normal((60, N))),
}
OPTIONS = {
    "plain": {},
    "outliers": {},
    "smooth": {},
    "complex": {},
    "unordered": {"ordered": False},
    "groups": {"groups": np.arange(N, dtype=np.intc) // 4},
    "shape": {"shape": (6, 12)},
    "columns": {"scale": "columns"},
    "dct": {"basis": "dct"},
    "nonnegative": {"nonnegative": True},
    "robust": {"likelihood": "robust"},
    "binary": {"likelihood": "binary"},
    "stated": {"noise_var": 1.0},
    "joint": {"joint": True},
    "probed": {"linear_step": "probed", "shape": (6, 12)},
}
IN_C = {"ordered", "groups", "nonnegative", "likelihood", "noise_var"}


@cache
def problem(matrix, kind, seed):
    """Noise of variance 1, at 25 dB."""
    rng, T = np.random.default_rng(seed), 3 if kind == "joint" else 1
    Phi, x = MATRICES[matrix](rng), np.zeros((N, T))
    x[np.r_[12:16, 48:52]] = rng.uniform(0.5, 2, (8, T)) * rng.choice([-1, 1], (8, T))
    if kind == "smooth":
        x = 3 + np.sin(np.arange(N) / 9 + seed)[:, None]
    x = {"nonnegative": abs(x), "dct": fft.idct(x, axis=0)}.get(kind, x)
    noise = rng.standard_normal((len(Phi), T))
    if kind == "complex":
        Phi, noise = Phi + 1j * MATRICES[matrix](rng), noise + 1j * rng.normal(size=noise.shape)
    if kind in ("outliers", "robust"):
        noise[::15] += 200 * rng.choice([-1, 1], noise[::15].shape)
    x = x * 10 ** (25 / 20) / np.sqrt(np.mean(abs(Phi @ x) ** 2))
    y = np.sign(Phi @ x + noise) if kind == "binary" else Phi @ x + noise
    return SimpleNamespace(Phi=Phi, y=y.squeeze(), x=x.squeeze(), options=OPTIONS[kind])


def plainly(p, _):
    return divsbl.solve(p.Phi, p.y, **p.options).x


def in_other_units(p, _):
    unit = 1 if p.options.get("likelihood") == "binary" else 7e-9
    stated = {"noise_var": unit**2} if "noise_var" in p.options else {}
    return divsbl.solve(3e5 * p.Phi, unit * p.y, **p.options | stated).x * 3e5 / unit


def with_another_phase(p, _):
    return divsbl.solve(np.exp(0.4j) * p.Phi, 1j * p.y, **p.options).x * np.exp(0.4j) / 1j


def with_rows_sorted(p, _):
    order = np.argsort(p.y.reshape(len(p.y), -1)[:, 0].real)
    return divsbl.solve(p.Phi[order], p.y[order], **p.options).x


def with_columns_shuffled(p, _):
    order = np.random.default_rng(0).permutation(N)
    return divsbl.solve(p.Phi[:, order], p.y, **p.options).x[np.argsort(order)]


def in_a_complex_type(p, _):
    return divsbl.solve(p.Phi, p.y + 0j, **p.options).x


def in_single_precision(p, _):
    dtype = np.complex64 if np.iscomplexobj(p.Phi) else np.float32
    return divsbl.solve(p.Phi.astype(dtype), p.y.astype(dtype), **p.options).x


def as_a_sparse_array(p, _):
    return divsbl.solve(sparse.csr_array(p.Phi), p.y, **p.options).x


def as_an_operator(p, _):
    return divsbl.solve(aslinearoperator(3 * p.Phi), p.y, **p.options).x * 3


def in_a_batch(p, _):
    return divsbl.solve(p.Phi, np.c_[p.y[::-1], p.y], n_jobs=1, **p.options).x[:, 1]


def from_c(p, caller):
    return caller.Solver(p.Phi, **p.options).solve(p.y)["x"]


def from_c_in_a_complex_type(p, caller):
    return caller.Solver(p.Phi + 0j, **p.options).solve(1j * p.y)["x"] / 1j


# Each change, and the kinds of problem that it would turn into others.
CHANGES = {
    in_other_units: set(),
    with_another_phase: {"binary", "nonnegative"},
    with_rows_sorted: set(),
    with_columns_shuffled: OPTIONS.keys() - {"unordered"},
    in_a_complex_type: {"binary"},
    in_single_precision: set(),
    as_a_sparse_array: set(),
    as_an_operator: set(),
    in_a_batch: {"joint"},
    from_c: (NOT_IN_C := {kind for kind, options in OPTIONS.items() if options.keys() - IN_C}),
    from_c_in_a_complex_type: NOT_IN_C | {"binary", "nonnegative"},
}


def log_errors(change, matrix, kind, caller):
    errors = []
    for p in (problem(matrix, kind, seed) for seed in SEEDS):
        x = change(p, caller)
        if kind == "binary":
            x = x * np.linalg.norm(p.x) / np.linalg.norm(x)
        errors.append(nmse(x, p.x))
    return np.log(errors)


@pytest.mark.parametrize("kind", OPTIONS)
@pytest.mark.parametrize("matrix", MATRICES)
def test_the_error_changes_only_by_chance(matrix, kind, caller):
    before = log_errors(plainly, matrix, kind, caller)
    for change in (change for change, others in CHANGES.items() if kind not in others):
        ratios = log_errors(change, matrix, kind, caller) - before
        assert abs(ratios.mean()) < np.log(1.3), change.__name__
        assert abs(ratios).max() < np.log(2), change.__name__


@pytest.mark.parametrize("scale", [None, "columns"])
def test_an_operator_with_a_shape_may_be_in_any_units(scale):
    rng, n, M = np.random.default_rng(0), 4096, 1200
    field = ndimage.gaussian_filter(rng.standard_normal((2, 64, 64)), (0, 2.5, 2.5))
    x, rows = ((field[0] > np.quantile(field[0], 0.85)) * field[1]).ravel(), rng.permutation(n)[:M]
    signs = rng.choice([-1.0, 1.0], n)
    Phi = LinearOperator(
        (M, n),
        lambda v: fft.dct(signs * v.ravel(), norm="ortho")[rows],
        lambda u: signs * fft.idct(np.bincount(rows, u.ravel(), n), norm="ortho"),
        dtype=float,
    )
    y = Phi @ x + 1e-3 * rng.standard_normal(M)
    for unit in 0.01, 1, 3:
        assert nmse(divsbl.solve(unit * Phi, unit * y, shape=(64, 64), scale=scale).x, x) < 2e-3
