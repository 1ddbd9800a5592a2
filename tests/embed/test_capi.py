import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from building import build_program
from numpy.testing import assert_allclose

import divsbl
from divsbl.datasets import heteroscedastic


def assert_same(out, fit):
    for name, value in out.items():
        assert_allclose(value, getattr(fit, name), rtol=1e-12, err_msg=name)


@pytest.mark.parametrize("method", ["ep", "em"])
@pytest.mark.parametrize("M", [40, 120])
def test_two_threads_get_the_answer_of_solve(caller, method, M, is_complex):
    p = heteroscedastic(M, 90, nonzeros=12, is_complex=is_complex, signals=6)
    Phi = p.Phi * np.logspace(-30, 30, 90)
    Phi[:, 7] = 0

    def work(order):
        solver = caller.Solver(np.array(Phi, order=order), method)
        return [solver.solve(y) for y in p.y.T]

    with ThreadPoolExecutor(2) as pool:
        for outs in pool.map(work, "CF"):
            for out, y in zip(outs, p.y.T, strict=True):
                assert_same(out, divsbl.solve(Phi, y, method=method))


@pytest.mark.parametrize("method", ["ep", "em"])
@pytest.mark.parametrize(
    "options", [{"L": 5}, {"noise_var": 2.0}, {"groups": np.arange(162, dtype=np.intc) // 7}]
)
def test_options(caller, method, options):
    p = heteroscedastic()
    out = caller.Solver(p.Phi, method, **options).solve(p.y)
    assert_same(out, divsbl.solve(p.Phi, p.y, method=method, **options))


@pytest.mark.parametrize("noise_var", [None, 0.5])
@pytest.mark.parametrize("likelihood", [None, "gaussian", "robust", "binary"])
def test_likelihoods_on_a_matrix_that_shares_variances(caller, likelihood, noise_var):
    p, options = heteroscedastic(160, 300), {"likelihood": likelihood, "noise_var": noise_var}
    solver = caller.Solver(p.Phi, **options)
    for y in p.y + 50 * p.y.std() * (np.arange(160) < 5), p.y:
        y = 1.0 * (y > 0) if likelihood == "binary" else y
        assert_same(solver.solve(y), divsbl.solve(p.Phi, y, **options))


@pytest.mark.parametrize("option", [{"ordered": False}, {"nonnegative": True}])
def test_priors_match_solve_and_are_refused_by_em(caller, option):
    p = heteroscedastic()
    y = p.Phi @ abs(p.x) + (p.y - p.Phi @ p.x)
    expected = divsbl.solve(p.Phi, y, **option)
    assert_same(caller.Solver(p.Phi, **option).solve(y), expected)
    with pytest.raises(RuntimeError, match="out of range"):
        caller.Solver(p.Phi, "em", **option)


def test_a_large_group_leaves_room_for_the_robust_fit(caller):
    rng, groups = np.random.default_rng(0), np.intc(np.maximum(np.arange(1200) - 795, 0) // 5)
    Phi, x = rng.standard_normal((200, 1200)), np.isin(groups, [10, 11, 50]) * rng.normal(size=1200)
    y = Phi @ x + rng.normal(0, np.where(np.arange(200) % 20, 0.05, 40))
    out = caller.Solver(Phi, groups=groups).solve(y)
    assert_same(out, divsbl.solve(Phi, y, groups=groups))
    assert divsbl.metrics.nmse(out["x"], x) < 1e-3


def test_likelihoods_that_do_not_fit_are_refused(caller):
    with pytest.raises(RuntimeError, match="out of range"):
        caller.Solver(np.eye(3), "em", likelihood="robust")
    with pytest.raises(RuntimeError, match="a sign is out of range"):
        caller.Solver(np.eye(3), likelihood="binary").solve(np.array([1.0, 0, -1]))


def test_zeros(caller):
    for Phi, y in (np.eye(3), np.zeros(3)), (np.zeros((3, 3)), np.ones(3)):
        assert_same(caller.Solver(Phi).solve(y), divsbl.solve(Phi, y))


def test_statuses(caller):
    p = heteroscedastic()
    out = caller.Solver(p.Phi, max_iter=2).solve(p.y)
    assert (out["n_iter"], out["converged"]) == (2, False)
    with pytest.raises(RuntimeError, match="out of range"):
        caller.Solver(p.Phi, L=0)
    with pytest.raises(RuntimeError, match="NaN or inf"):
        caller.Solver(p.Phi * np.inf)
    solver = caller.Solver(p.Phi)
    with pytest.raises(RuntimeError, match="NaN or inf"):
        solver.solve(p.y * np.nan)
    assert_same(solver.solve(p.y), divsbl.solve(p.Phi, p.y))


def run(program, p):
    data = p.Phi.tobytes() + p.y.T.tobytes()
    return subprocess.run([program, sys.executable, "80", "162"], input=data, capture_output=True)


def test_c_program(tmp_path):
    p = heteroscedastic(signals=2)
    done = run(build_program(tmp_path), p)
    assert done.returncode == 0, done.stderr
    # The C API leaves BLAS's threads alone, and they round differently.
    assert_allclose(
        np.frombuffer(done.stdout).reshape(2, -1).T, divsbl.solve(p.Phi, p.y).x, atol=1e-2
    )


def test_header_of_another_version_is_refused(tmp_path):
    header = Path(divsbl.get_include(), "divsbl.h").read_text()
    (tmp_path / "divsbl.h").write_text(header.replace("API_VERSION 2", "API_VERSION 99"))
    done = run(build_program(tmp_path, tmp_path), heteroscedastic(signals=2))
    assert done.returncode == 1
    assert b"compiled for version 99" in done.stderr
