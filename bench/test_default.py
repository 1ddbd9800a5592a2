"""The default solver beside Algorithm 1, its peers and its BLAS floor, feature by feature."""

import sys
from pathlib import Path

import numpy as np
import pytest
import spgl1
from contenders import SIZES, SOLVERS, blas_floor, problem, transform_problem

import divsbl
from divsbl.datasets import heteroscedastic
from divsbl.metrics import nmse

pytestmark = pytest.mark.filterwarnings("ignore")  # the peers and the authors' preset warn


def timed(benchmark, call, slow):
    return benchmark.pedantic(call, rounds=1) if slow else benchmark(call)


@pytest.mark.parametrize("name", [*SOLVERS, "BLAS floor"])
@pytest.mark.parametrize("size", SIZES)
def test_solver(benchmark, size, name):
    p, benchmark.group = problem(size), size
    if name == "BLAS floor":
        exact = divsbl.solve(p.Phi, p.y, p.L, linear_step="exact")
        n_iter = benchmark.extra_info["n_iter"] = exact.n_iter
        timed(benchmark, blas_floor(p.Phi, n_iter), slow=len(p.y) >= 500)
        return
    error = nmse(timed(benchmark, lambda: SOLVERS[name](p), slow=len(p.y) >= 500), p.x)
    benchmark.extra_info["nmse"] = error
    assert error < 1


@pytest.mark.parametrize("name", ["ep", "spgl1"])
@pytest.mark.parametrize("exponent", [14, 17, 20])
def test_operator(benchmark, exponent, name):
    p, benchmark.group = transform_problem(2**exponent), f"signed DCT, N = 2^{exponent}"
    p.Phi.calls = 0
    if name == "ep":
        x = timed(benchmark, lambda: divsbl.solve(p.Phi, p.y).x, slow=True)
    else:
        sigma = np.sqrt(len(p.y) * p.noise_var)
        x = timed(benchmark, lambda: spgl1.spg_bpdn(p.Phi, p.y, sigma)[0], slow=True)
    benchmark.extra_info.update(nmse=nmse(x, p.x), operator_pairs=p.Phi.calls / 2)
    assert nmse(x, p.x) < 0.2


FEATURES = {
    "plain": ({}, {}),
    "complex": ({"is_complex": True}, {}),
    "groups": ({}, {"groups": True}),
    "joint, 8 signals": ({}, {"joint": True}),
    "noiseless": ({"snr": None}, {}),
}


@pytest.mark.parametrize("feature", [*FEATURES, "tall", "covariance"])
@pytest.mark.parametrize("shape", [(60, 140), (700, 1700)], ids=str)
def test_feature(benchmark, shape, feature):
    benchmark.group = f"features, {shape}"
    recipe, options = FEATURES.get(feature, FEATURES["plain"])
    p = heteroscedastic(*(shape[::-1] if feature == "tall" else shape), **{"snr": 20} | recipe)
    y = p.y
    if "groups" in options:
        options = {"groups": np.arange(shape[1]) // 10}
    if "joint" in options:
        rng = np.random.default_rng(0)
        y = p.Phi @ (p.x[:, None] * rng.standard_normal((shape[1], 8)))
        y += np.sqrt(p.noise_var) * rng.standard_normal(y.shape)
    fit = divsbl.solve(p.Phi, y, **options)
    benchmark.extra_info["n_iter"] = fit.n_iter
    if feature == "covariance":
        assert benchmark(fit.covariance, p.Phi).shape == (shape[1], shape[1])
    else:
        assert benchmark(divsbl.solve, p.Phi, y, **options).converged


@pytest.fixture(scope="module")
def caller(tmp_path_factory):
    sys.path.append(str(Path(__file__).parents[1] / "tests" / "embed"))
    from building import build_extension

    return build_extension(tmp_path_factory.mktemp("extension"))


@pytest.mark.parametrize("way", ["solve", "C API, with set-up"])
@pytest.mark.parametrize("size", ["10x20", "500x1500"])
def test_c_api(benchmark, caller, size, way):
    p, benchmark.group = problem(size), f"C API, {size}"
    if way == "solve":
        x = benchmark(divsbl.solve, p.Phi, p.y).x
    else:
        x = benchmark(lambda: caller.Solver(p.Phi).solve(p.y))["x"]
    assert nmse(x, p.x) < 0.2
