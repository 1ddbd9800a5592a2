import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.fft import dct, idct
from scipy.signal import lfilter
from scipy.sparse.linalg import LinearOperator

import divsbl
from divsbl._core import Design
from divsbl._default._solver import ROUTES, TOL, Solver
from divsbl.datasets import heteroscedastic
from divsbl.metrics import nmse

twins = pytest.importorskip("divsbl._default.linear.twins")


def textbook(Phi, y, m, v, noise, row_noise):
    C = np.diag(row_noise) + Phi * v @ Phi.conj().T
    inverse = np.linalg.inv(C)
    a, c = inverse @ (y - Phi @ m), inverse.diagonal().real
    q, s = Phi.conj().T @ a, (Phi.conj().T @ inverse @ Phi).diagonal().real
    return {
        "mu": m + v[:, None] * q,
        "z": m + q / s[:, None],
        "tau": 1 / s - v,
        "row_z": y - a / c[:, None],
        "row_tau": 1 / c - row_noise,
        "log_det": np.linalg.slogdet(C / noise)[1] + np.log(1 - v * s).sum(),
        "quadratic": np.vdot(y - Phi @ m, a).real / y.shape[1],
    }


def both_ways(normal, M, N, route, single=False):
    """One step with rows of very unequal noise, and the same by inverting C."""
    design, y, m = Design(normal(M, N), 5), np.asfortranarray(normal(M, 2)), normal(N, 2)
    v, row_noise = 0.5 + abs(normal(N)), np.geomspace(0.01, 100, M)
    found = twins.Step(design, 2, ROUTES[route]).run(y, m, v, 0.3, row_noise.copy(), single)
    return found, textbook(design.matrix, y, m, v, 0.3, row_noise)


@pytest.mark.parametrize(("M", "single"), [(12, False), (12, True), (40, False)])
def test_exact_step_leaves_each_row_out(normal, M, single):
    found, expected = both_ways(normal, M, 23, "exact", single)
    for name, value in expected.items():
        assert_allclose(found[name], value, rtol=2e-3 if single else 1e-8, err_msg=name)


@pytest.mark.parametrize("M", [200, 600])
def test_probed_step_estimates_the_same(normal, M):
    found, expected = both_ways(normal, M, 300, "probed")
    assert_allclose(found["mu"], expected["mu"], atol=1e-4)
    for name in "tau", "row_tau", "log_det", "quadratic":
        assert_allclose(np.mean(found[name]), np.mean(expected[name]), rtol=0.15, err_msg=name)


M, N = 200, 512


def orthogonal(rng):
    return dct(np.diag(rng.choice([-1.0, 1.0], N)), axis=0, norm="ortho")[rng.permutation(N)[:M]]


def twinned(rng):
    Phi = rng.standard_normal((M, N))
    Phi[:, -N // 4 :] = Phi[:, : N // 4] + 0.1 * Phi[:, -N // 4 :]
    return Phi


MIXING = {
    "gaussian": lambda rng: rng.standard_normal((M, N)),
    "signs": lambda rng: rng.choice([-1.0, 1.0], (M, N)),
    "orthogonal": orthogonal,
    "fourier": lambda rng: np.fft.fft(np.eye(N)[rng.permutation(N)[:M]]),
}
OTHERS = {
    "zero-one": lambda rng: rng.choice([0.0, 1.0], (M, N)),
    "correlated": lambda rng: lfilter([1], [1, -0.7], rng.standard_normal((M, N))),
    "ill-conditioned": lambda rng: np.geomspace(1, 100, M)[:, None] * orthogonal(rng),
    "block-diagonal": lambda rng: np.kron(np.eye(4), rng.standard_normal((M // 4, N // 4))),
}


def behind(matrix, seed, snr=20):
    rng = np.random.default_rng(seed)
    Phi, x = matrix(rng), heteroscedastic(M, N, nonzeros=60, seed=seed).x
    y = Phi @ x
    deviation = y.std() * 10 ** (-snr / 20)
    noise = rng.standard_normal((M, y.itemsize // 8)).view(y.dtype)[:, 0]
    return Phi, y + deviation * noise / noise.std(), x, deviation**2


@pytest.mark.parametrize("name", MIXING | OTHERS)
def test_variances_are_shared_only_where_phi_mixes_well(name):
    Phi, y, *_ = behind((MIXING | OTHERS)[name], 0)
    step = twins.Step(Design(Phi, 16), 1, ROUTES["auto"])
    assert step.run(np.asfortranarray(y[:, None]), 0, M / N, 0.05)["sharing"] == (name in MIXING)


@pytest.mark.parametrize("name", MIXING)
def test_shared_steps_give_the_exact_steps_error_bars_and_noise(name):
    errors, variances, noises = [], [], []
    for Phi, y, x, noise_var in (behind(MIXING[name], seed) for seed in range(8)):
        fits = [divsbl.solve(Phi, y, linear_step=route) for route in ("auto", "exact")]
        errors.append([nmse(fit.x, x) for fit in fits])
        variances.append([np.sum(fit.std**2) / np.sum(x**2) for fit in fits])
        noises.append(fits[0].noise_var / noise_var)
    assert_allclose(*np.mean(errors, axis=0), rtol=0.04)
    assert_allclose(*np.mean(variances, axis=0), rtol=0.08)
    assert_allclose(np.mean(noises), 1, rtol=0.1)


@pytest.mark.parametrize("name", MIXING)
def test_shared_steps_give_the_exact_steps_evidence(name):
    def evidence(route, seed):
        Phi, y, *_ = behind(MIXING[name], seed)
        design = Design(Phi, 16)
        solver = Solver(design, design.normalise(y[:, None])[0], route=route, noise=None, tol=TOL)
        assert solver.advance(100)
        return solver.estimate()["evidence"]

    assert abs(np.mean([evidence("auto", s) - evidence("exact", s) for s in range(6)])) < 1.5


@pytest.mark.parametrize("noise_var", [None, 0])
@pytest.mark.parametrize("name", MIXING)
def test_noiseless_problems_stay_exact(name, noise_var):
    Phi, _, x, _ = behind(MIXING[name], 0)
    assert nmse(divsbl.solve(Phi, Phi @ x, noise_var=noise_var).x, x) < 1e-18


def test_a_stated_noise_is_obeyed():
    Phi, y, _, noise_var = behind(MIXING["gaussian"], 0)
    auto, exact = (
        divsbl.solve(Phi, y, noise_var=20 * noise_var, linear_step=route)
        for route in ("auto", "exact")
    )
    assert nmse(auto.x, exact.x) < 0.05 * nmse(divsbl.solve(Phi, y).x, exact.x)


@pytest.mark.filterwarnings("ignore::divsbl.ConvergenceWarning")
def test_a_run_that_strays_starts_again_without_sharing():
    """Twin columns that lie far apart can pass the test of Phi."""
    restarts = 0
    for Phi, y, *_ in (behind(twinned, seed) for seed in range(3)):
        auto, exact = (divsbl.solve(Phi, y, linear_step=route) for route in ("auto", "exact"))
        assert np.array_equal(auto.x, exact.x)
        restarts += auto.n_iter > exact.n_iter
    assert restarts


def test_a_fast_transform_takes_under_sixty_products():
    n, rng, calls = 2**13, np.random.default_rng(0), []
    signs, rows = rng.choice([-1, 1], n), rng.permutation(n)[: n // 3]
    Phi = LinearOperator(
        (len(rows), n),
        lambda x: calls.append(x) or dct(signs * x, norm="ortho")[rows],
        lambda y: calls.append(y) or signs * idct(np.bincount(rows, y, n), norm="ortho"),
        dtype=float,
    )
    x = (rng.random(n // 32) < 0.12).repeat(32) * rng.standard_normal(n)
    y = Phi @ x + 0.03 * rng.standard_normal(len(rows))
    fit = divsbl.solve(Phi, y)
    assert len(calls) <= 60
    assert nmse(fit.x, x) < 1.03 * nmse(divsbl.solve(Phi, y, linear_step="probed").x, x)


def test_a_sparse_array_with_groups_and_joint_signals():
    rng = np.random.default_rng(0)
    Phi = sparse.csc_array(rng.standard_normal((700, 1600)) * (rng.random((700, 1600)) < 0.05))
    X = (rng.random(160) < 0.15).repeat(10)[:, None] * rng.standard_normal((1600, 4))
    Y = Phi @ X + 0.2 * rng.standard_normal((700, 4))
    auto, exact = (
        divsbl.solve(Phi, Y, groups=np.arange(1600) // 10, joint=True, linear_step=route)
        for route in ("auto", "exact")
    )
    assert nmse(auto.x, X) < 1.03 * nmse(exact.x, X)


@pytest.mark.filterwarnings("ignore::divsbl.ConvergenceWarning")
@pytest.mark.parametrize("options", [{}, {"nonnegative": True}, {"shape": (16, 32)}])
@pytest.mark.parametrize("matrix", [MIXING["gaussian"], twinned])
def test_a_reused_workspace_remembers_nothing_of_its_last_signal(matrix, options):
    Phi, y, x, _ = behind(matrix, 0)
    noise = np.random.default_rng(1).standard_normal(M)
    Y = np.c_[y + 9 * y.std() * (noise > 1.7), Phi @ x, noise, y]
    batch = divsbl.solve(Phi, Y, n_jobs=1, max_iter=60, **options)
    for t in range(1, 4):
        assert np.array_equal(batch.x[:, t], divsbl.solve(Phi, Y[:, t], max_iter=60, **options).x)
