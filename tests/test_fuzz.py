"""Random problems of odd shapes, scales, ranks and dtypes. DIVSBL_FUZZ sets how many per method."""

import gc
import os
import sys
import tracemalloc
from functools import cache

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

import divsbl
from divsbl._operators.bases import Dct, Wavelet
from divsbl.datasets import heteroscedastic
from divsbl.methods import METHODS

COUNT = int(os.environ.get("DIVSBL_FUZZ", "25"))


def draw(rng):
    M, N = (int(rng.choice([1, 2, 3, rng.integers(4, 20), rng.integers(20, 70)])) for _ in "MN")
    is_complex, T = rng.random() < 0.3, int(rng.choice([1, 1, 1, 3]))

    def normal(*shape):
        a = rng.standard_normal(shape)
        return a + 1j * rng.standard_normal(shape) if is_complex else a

    rank = rng.integers(1, min(M, N) + 1)
    Phi = [
        normal(M, N),
        normal(M, rank) @ normal(rank, N),
        normal(M, N)[:, rng.integers(0, N, N)],
        normal(M, N) * (rng.random((M, N)) < 0.2),
        np.exp(-((np.linspace(0, 1, M)[:, None] - np.linspace(0, 1, N)) ** 2) * 20),
        rng.random((M, N)) < 0.5,
        rng.integers(-3, 4, (M, N)),
        np.eye(M, N, dtype=np.float32),
        normal(M, N) * 10.0 ** rng.uniform(-6, 0, (M, 1)),
    ][rng.integers(9)]
    y = Phi @ (normal(N, T) * (rng.random((N, 1)) < rng.random()))
    y = y + rng.choice([0, 1e-8, 0.01, 1]) * normal(M, T)
    if rng.random() < 0.4:
        Phi = Phi * 10.0 ** (rng.uniform(-60, 60) + rng.choice([0, 5]) * rng.uniform(-1, 1, N))
        y = y * 10.0 ** rng.uniform(-60, 60)
    blocks = {"groups": rng.integers(0, 5, N)} if rng.random() < 0.3 else {"L": rng.integers(1, 30)}
    return Phi, (y if T > 1 else y[:, 0]), blocks | {"joint": T > 1 and rng.random() < 0.6}


@pytest.mark.filterwarnings("ignore::divsbl.ConvergenceWarning")
@pytest.mark.parametrize("method", METHODS)
def test_every_answer_is_finite(method):
    for seed in range(COUNT):
        rng = np.random.default_rng([seed, len(method)])
        Phi, y, options = draw(rng)
        if "noise_var" in METHODS[method].takes and rng.random() < 0.3:
            options["noise_var"] = rng.choice([0, 1e-12, 0.01, 1e6]) * np.mean(abs(y) ** 2)
        if method == "ep" and rng.random() < 0.3:
            options["linear_step"] = "probed"
        if method == "em":
            options["correlation"] = str(rng.choice(["toeplitz", "full", "common", "none"]))
        fit = divsbl.solve(Phi, y, method=method, **options)
        if "init" in METHODS[method].takes and rng.random() < 0.2:
            fit = divsbl.solve(Phi, y, method=method, init=fit, **options)
        assert fit.x.shape == (Phi.shape[1], *y.shape[1:])
        covariance = None if fit.std is None else fit.covariance(Phi)
        for values in fit.x, fit.std, fit.gamma, fit.p_nonzero, fit.noise_var, covariance:
            assert values is None or np.isfinite(values).all(), f"seed {seed}"


def each_option(rng, M, N):
    """One setting of each option that describes x or the noise, by a short name."""
    side = max(n for n in range(1, int(N**0.5) + 1) if N % n == 0)
    root = rng.standard_normal((M, max(M - 1, 1)))
    return {
        "columns": {"scale": "columns"},
        "same": {"scale": "same"},
        "sizes": {"scale": rng.lognormal(0, 1, N)},
        "unordered": {"ordered": False},
        "grid": {"shape": (side, N // side)},
        "dct": {"basis": "dct"},
        "wavelet": {"basis": "haar"},
        "own basis": {"basis": np.eye(N) + 0.5 * np.eye(N, k=-1)},
        "edges": {"basis": "edges"},
        "nonnegative": {"nonnegative": True},
        "real": {"real": True},
        "robust": {"likelihood": "robust"},
        "binary": {"likelihood": "binary"},
        "variance": {"noise_var": 0.1},
        "variances": {"noise_var": rng.uniform(0.05, 0.2, M)},
        "covariance": {"noise_var": 0.1 * root @ root.T / M},
        "groups": {"groups": np.arange(N) // 3},
        "joint": {"joint": True},
        "probed": {"linear_step": "probed"},
    }


def signs(y):
    return np.where(y.real > 0, 1, -1) + (1j * signs(y.imag) if np.iscomplexobj(y) else 0)


def solve_or_refuse(Phi, y, **options):
    """The result, or None if the message of a refusal names one of the options."""
    try:
        return divsbl.solve(Phi, y, **options)
    except (TypeError, ValueError) as error:
        traceback = error.__traceback__
        while traceback.tb_next:
            traceback = traceback.tb_next
        is_ours = traceback.tb_frame.f_globals["__name__"].startswith("divsbl")
        if not (is_ours and any(name in str(error) for name in options.keys() - {"method"})):
            raise
        return None


@cache
def check_case(seed):
    """Check the answer to a random problem with random options. Say which method, and if it ran."""
    rng = np.random.default_rng(seed)
    Phi, y, _ = draw(rng)
    settings = list(each_option(rng, *Phi.shape).values())
    options = {"method": str(rng.choice(list(METHODS))) if rng.random() < 0.3 else "ep"}
    for pick in rng.integers(len(settings), size=rng.integers(1, 4)):
        options |= settings[pick]
    if options.get("likelihood") == "binary":
        y = signs(y)
    elif "noise_var" in options:
        options["noise_var"] = options["noise_var"] * (np.mean(abs(y) ** 2) or 1)
    Phi = [np.asarray, np.asarray, sparse.csr_array, aslinearoperator][rng.integers(4)](Phi)
    fit = solve_or_refuse(Phi, y, **options)
    if fit is None:
        return options["method"], False
    if rng.random() < 0.3:
        fit = solve_or_refuse(Phi, y, init=fit, **options) or fit

    assert fit.x.shape == (Phi.shape[1], *y.shape[1:])
    assert fit.std is None or fit.std.shape == fit.x.shape
    assert fit.p_outlier is None or fit.p_outlier.shape == y.shape
    covariance = None if fit.gamma is None else fit.covariance(Phi)
    arrays = fit.x, fit.std, fit.gamma, fit.p_nonzero, fit.p_outlier, fit.noise_var, covariance
    assert all(values is None or np.isfinite(values).all() for values in arrays)
    if "real" in options or "nonnegative" in options:
        assert np.isrealobj(fit.x)
    if "nonnegative" in options:
        assert fit.x.min() >= 0
    if options.get("likelihood") == "robust":
        assert fit.p_outlier is not None
    if fit.p_nonzero is not None:
        (fit.signal(0) if np.ndim(fit.n_iter) else fit).credible_sets()
    return options["method"], True


@pytest.mark.filterwarnings("ignore::divsbl.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(4 * COUNT))
def test_any_options_give_a_sound_answer_or_a_refusal(seed):
    check_case(seed)


@pytest.mark.parametrize("seed", [169, 295, 489, 640])
def test_rows_that_all_say_one_thing_get_an_answer(seed):
    assert check_case(seed) == ("ep", True)


@pytest.mark.filterwarnings("ignore::divsbl.ConvergenceWarning")
def test_refusals_are_the_exception():
    """The default method refuses about 15% of the cases. The others take few of the options."""
    cases = [check_case(seed) for seed in range(max(4 * COUNT, 100))]  # enough for a steady share
    assert np.mean([not ran for method, ran in cases if method == "ep"]) < 0.22
    assert np.mean([not ran for _, ran in cases]) < 0.42


SETTINGS = each_option(np.random.default_rng(0), 60, 48)
# These two name the choices that the default makes between, so either may change nothing.
del SETTINGS["columns"], SETTINGS["same"]
BASES = {
    "dct": Dct((48,)).toarray(),
    "wavelet": Wavelet((48,), "haar").toarray(),
    "own basis": SETTINGS["own basis"]["basis"],
}


@cache
def answer_with(basis, *names):
    """x from signs of complex data, which every option can take, or None for a refusal."""
    rng, c = np.random.default_rng(1), np.zeros((48, 2))
    Phi, c[:4] = rng.standard_normal((60, 96)).view(complex), rng.uniform(1, 2, (4, 2))
    options = {key: value for name in names for key, value in SETTINGS[name].items()}
    fit = solve_or_refuse(
        Phi, signs(Phi @ BASES.get(basis, np.eye(48)) @ c), max_iter=40, **options
    )
    return None if fit is None else fit.x


@pytest.mark.filterwarnings("ignore::divsbl.ConvergenceWarning")
@pytest.mark.parametrize("name", SETTINGS)
def test_no_option_is_ignored_beside_another(name):
    ignored, answered = [], 0
    for other in SETTINGS:
        is_implied = (name, other) == ("real", "nonnegative")
        if is_implied or SETTINGS[name].keys() == SETTINGS[other].keys():
            continue
        basis = name if name in BASES else other if other in BASES else None
        both = answer_with(basis, *sorted([name, other]))
        answered += both is not None
        if both is not None and np.array_equal(both, answer_with(basis, other)):
            ignored.append(other)
    assert not ignored
    assert answered >= (4 if name == "edges" else 10)  # "edges" has a solver of its own


def assert_nothing_leaks(Phi, y, **options):
    """The kernels take their memory from Python's allocator, so tracemalloc sees it."""

    def held_after(calls):
        for _ in range(calls):
            divsbl.solve(Phi, y, **options)
            with pytest.raises(ValueError, match=r"NaN|nan"):
                divsbl.solve(Phi, y * np.nan, **options)
        # Python keeps a few thousand attribute names that it has looked up.
        (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    before, after = held_after(2), held_after(5)
    tracemalloc.stop()
    assert after - before < 5 * 8 * Phi.shape[1]  # one vector of x for each call


@pytest.mark.filterwarnings("ignore::divsbl.ConvergenceWarning")
@pytest.mark.parametrize(
    "name", [*METHODS, "grid", "wavelet", "edges", "nonnegative", "robust", "binary"]
)
def test_nothing_leaks(name):
    rng = np.random.default_rng(0)
    Phi, y = rng.standard_normal((20, 400)), signs(rng.standard_normal(20))
    options = {"method": name} if name in METHODS else each_option(rng, 20, 400)[name]
    assert_nothing_leaks(Phi, y, max_iter=3, **options)


def problem_for(model):
    """Phi and y on which the default solver ends in this model."""
    rng, N = np.random.default_rng(0), 200
    if model == "few":
        Phi = np.exp(1j * np.pi * np.outer(np.arange(16), np.linspace(-0.9, 0.9, N)))
        y = Phi[:, [40, 110, 150]].sum(axis=1)
    elif model == "powers":
        Phi = rng.standard_normal((20, 2 * N)).view(complex)
        y = Phi[:, ::5] @ rng.standard_normal((N // 5, 600)).view(complex)
    elif model == "dense":
        Phi = rng.standard_normal((N, N))
        y = Phi @ rng.standard_normal(N)
    else:
        Phi = rng.standard_normal((N // 2, N))
        y = Phi @ (50 + np.sin(np.arange(N) / 15))
    return Phi, y + 0.03 * rng.standard_normal(y.shape)


@pytest.mark.parametrize("model", ["few", "powers", "dense", "smooth"])
def test_no_later_model_leaks(model):
    """Each takes its memory only when it is due."""
    Phi, y = problem_for(model)
    assert divsbl.solve(Phi, y, joint=y.ndim > 1).model == model
    assert_nothing_leaks(Phi, y, joint=y.ndim > 1)


def test_nor_does_a_robust_fit_that_nobody_asked_for():
    p = heteroscedastic(120, 200, snr=30)
    y = p.y + 20 * p.y.std() * (np.arange(120) % 20 == 0)
    assert divsbl.solve(p.Phi, y).p_outlier[::20].min() > 0.5
    assert_nothing_leaks(p.Phi, y)
