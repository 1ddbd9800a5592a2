"""The penalised rivals against other libraries, and against their optimality conditions.

Columns are in mixed units throughout, since a stated penalty applies to the caller's x.
"""

import celer
import numpy as np
import pytest
import skglm
import spgl1
from numpy.linalg import norm
from numpy.testing import assert_allclose
from scipy.optimize import linprog, nnls
from scipy.sparse.linalg import aslinearoperator
from sklearn.linear_model import Lasso, MultiTaskLasso

import divsbl
from divsbl.datasets import heteroscedastic
from divsbl.methods.penalised.convex import MixedNorm

M, N = 40, 72
LABELS = np.random.default_rng(0).integers(0, 18, N)


def draw(**options):
    p = heteroscedastic(M, N, seed=7, **options)
    return p.Phi * np.random.default_rng(1).uniform(1, 4, N), p.y


@pytest.fixture(params=["descent", "interior-point"])
def _either_solver(request, monkeypatch):
    if request.param == "interior-point":
        monkeypatch.setattr(MixedNorm, "affordable", lambda self, descent: False)


either_solver = pytest.mark.usefixtures("_either_solver")


def for_spgl1(Phi):
    """spgl1 asks np.isreal of its operator, which from NumPy 2.5 needs an `imag`."""
    operator = aslinearoperator(Phi)
    operator.imag = np.zeros(1)
    return operator


def block_norms(x, labels):
    return np.sqrt(np.bincount(labels, (np.abs(x) ** 2).reshape(len(labels), -1).sum(axis=1)))


def assert_optimal(Phi, y, x, labels, penalty=None, slack=1e-3):
    """Phi^H r is `penalty` times a subgradient of the sum of block norms; or any multiple."""
    pull = Phi.conj().T @ (y - Phi @ x)
    penalty = penalty or block_norms(pull, labels).max()
    sizes = block_norms(x, labels)[labels]
    assert block_norms(pull, labels).max() <= penalty * (1 + slack)
    assert_allclose(pull[sizes > 0].T / penalty, x[sizes > 0].T / sizes[sizes > 0], atol=slack)


@either_solver
@pytest.mark.parametrize("penalty", [0.3, 10, 1e4])
def test_lasso_matches_scikit_learn(penalty):
    Phi, y = draw()
    peer = Lasso(penalty / M, fit_intercept=False, tol=1e-13, max_iter=10**6).fit(Phi, y).coef_
    x = divsbl.solve(Phi, y, method="lasso", penalty=penalty, tol=1e-9).x
    assert_allclose(x, peer, atol=1e-5)
    assert np.array_equal(x != 0, peer != 0)


@either_solver
def test_joint_lasso_matches_scikit_learn():
    Phi, Y = draw(signals=3)
    peer = MultiTaskLasso(5 / M, fit_intercept=False, tol=1e-13, max_iter=10**6).fit(Phi, Y)
    fit = divsbl.solve(Phi, Y, method="lasso", penalty=5, joint=True, tol=1e-9)
    assert_allclose(fit.x, peer.coef_.T, atol=1e-4)


@either_solver
def test_group_lasso_matches_celer():
    Phi, y = draw()
    groups = [np.flatnonzero(LABELS == label).tolist() for label in np.unique(LABELS)]
    peer = celer.GroupLasso(groups, 8 / M, fit_intercept=False, tol=1e-13).fit(Phi, y)
    fit = divsbl.solve(Phi, y, method="group-lasso", groups=LABELS, penalty=8, tol=1e-9)
    assert_allclose(fit.x, peer.coef_, atol=1e-4)


def test_basis_pursuit_matches_scipy():
    Phi, y = draw()
    split = linprog(np.ones(2 * N), A_eq=np.hstack([Phi, -Phi]), b_eq=y).x
    x = divsbl.solve(Phi, y, method="bp").x
    assert_allclose(x, split[:N] - split[N:], atol=1e-5)
    assert np.count_nonzero(x) == M


def test_basis_pursuit_has_a_dual_certificate():
    Phi, y = draw(is_complex=True)
    x = divsbl.solve(Phi, y, method="bp", tol=1e-8).x
    theta = np.linalg.lstsq(Phi[:, x != 0].conj().T, np.sign(x[x != 0]))[0]
    assert_allclose(Phi @ x, y, atol=1e-6)
    assert_allclose(np.vdot(theta, y).real / np.abs(theta.conj() @ Phi).max(), norm(x, 1), 1e-4)


@either_solver
def test_bpdn_matches_spgl1():
    Phi, y = draw()
    peer = spgl1.spg_bpdn(for_spgl1(Phi), y, 0.2 * norm(y), opt_tol=1e-9, iter_lim=10**4)[0]
    assert_allclose(divsbl.solve(Phi, y, method="bpdn", epsilon=0.2 * norm(y)).x, peer, atol=1e-3)


@either_solver
def test_group_bpdn_matches_spgl1():
    Phi, y = draw()

    def project(x, weights, tau):
        sizes = block_norms(x, LABELS)
        return x * (spgl1.oneprojector(sizes, 1, tau) / np.maximum(sizes, 1e-300))[LABELS]

    peer = spgl1.spg_bpdn(
        for_spgl1(Phi),
        y,
        0.2 * norm(y),
        opt_tol=1e-9,
        iter_lim=10**4,
        project=project,
        primal_norm=lambda x, weights: block_norms(x, LABELS).sum(),
        dual_norm=lambda x, weights: block_norms(x, LABELS).max(),
    )[0]
    fit = divsbl.solve(Phi, y, method="group-bpdn", groups=LABELS, epsilon=0.2 * norm(y))
    assert_allclose(fit.x, peer, atol=1e-3)


@either_solver
@pytest.mark.parametrize("signals", [None, 2])
@pytest.mark.parametrize("method", ["lasso", "group-lasso", "bpdn", "group-bpdn"])
def test_convex_optimality_conditions(is_complex, method, signals):
    Phi, y = draw(is_complex=is_complex, signals=signals)
    labels = LABELS if "group" in method else np.arange(N)
    stated = {"penalty": 4.0} if "lasso" in method else {"epsilon": 0.1 * norm(y)}
    x = divsbl.solve(Phi, y, method=method, groups=labels, joint=bool(signals), **stated).x
    assert_optimal(Phi, y, x, labels, stated.get("penalty"))
    if "epsilon" in stated:
        assert_allclose(norm(y - Phi @ x), stated["epsilon"], rtol=1e-5)


@pytest.mark.parametrize("method", ["lasso", "group-lasso"])
def test_near_parallel_columns_reach_the_optimum(method):
    t = np.arange(N)
    Phi = np.exp(-0.5 * ((t[:, None] - t) / 3) ** 2)
    y = Phi @ (t % 20 < 3) + 0.01 * np.random.default_rng(0).standard_normal(N)
    x = divsbl.solve(Phi, y, 4, method=method, penalty=1e-3).x
    assert_optimal(Phi, y, x, t // 4 if "group" in method else t, 1e-3, slack=2e-3)


def test_bpdn_takes_its_bound_from_a_stated_noise():
    Phi, y = draw()
    fit = divsbl.solve(Phi, y, method="bpdn", noise_var=2.0)
    assert_allclose(norm(y - Phi @ fit.x) ** 2, 2.0 * M, rtol=1e-5)
    assert not divsbl.solve(Phi, y, method="bpdn", epsilon=1.001 * norm(y)).x.any()


@pytest.mark.parametrize(
    "options",
    [{"method": "bp"}, {"method": "bpdn", "noise_var": 1e-3}]
    + [{"method": method, "penalty": 0} for method in ("lasso", "group-lasso", "lp", "scad")],
    ids=lambda options: options["method"],
)
def test_a_bound_out_of_reach_or_no_penalty_gives_least_squares(normal, options):
    Phi, y = normal(30, 5), normal(30)
    assert_allclose(divsbl.solve(Phi, y, **options).x, np.linalg.lstsq(Phi, y)[0], atol=1e-9)


@pytest.mark.parametrize("method", ["bpdn", "group-bpdn"])
@pytest.mark.parametrize("share", [1e-3, 1e-7, 3e-10, 1e-12])
def test_a_tight_epsilon_is_met(is_complex, method, share):
    Phi, y = draw(is_complex=is_complex, snr=None)
    fit = divsbl.solve(Phi, y, method=method, epsilon=share * norm(y))
    assert norm(y - Phi @ fit.x) <= (1.0001 * share + 1e-14) * norm(y)


def test_an_epsilon_out_of_reach_is_reported(normal):
    Phi, y = normal(30, 5), normal(30)
    with pytest.warns(divsbl.ConvergenceWarning, match="no x that meets epsilon=0.5"):
        fit = divsbl.solve(Phi, y, method="bpdn", epsilon=0.5)
    assert not fit.converged
    assert_allclose(fit.x, np.linalg.lstsq(Phi, y)[0], atol=1e-9)
    assert_allclose(fit.epsilon, norm(y - Phi @ fit.x))


@either_solver
@pytest.mark.parametrize("penalty", [0.3, 10])
def test_the_nonnegative_lasso_matches_scikit_learn(penalty):
    Phi, y = draw()
    peer = Lasso(penalty / M, fit_intercept=False, positive=True, tol=1e-13, max_iter=10**6)
    x = divsbl.solve(Phi, y, method="lasso", penalty=penalty, nonnegative=True, tol=1e-9).x
    assert_allclose(x, peer.fit(Phi, y).coef_, atol=1e-4)
    assert np.array_equal(x > 0, peer.coef_ > 0)


@either_solver
@pytest.mark.parametrize("signals", [None, 3])
@pytest.mark.parametrize("method", ["lasso", "group-lasso", "bpdn", "group-bpdn"])
def test_nonnegative_optimality_conditions(method, signals):
    """They are the usual ones, for the positive part of Phi^T r."""
    Phi, y = draw(signals=signals)
    labels = LABELS if "group" in method else np.arange(N)
    stated = {"penalty": 4.0} if "lasso" in method else {"epsilon": 0.6 * norm(y)}
    options = {"method": method, "groups": labels, "joint": bool(signals), "nonnegative": True}
    x = divsbl.solve(Phi, y, **options, **stated).x
    pull, sizes = np.maximum(Phi.T @ (y - Phi @ x), 0), block_norms(x, labels)[labels]
    penalty = stated.get("penalty") or block_norms(pull, labels).max()
    assert x.min() == 0
    assert block_norms(pull, labels).max() <= penalty * 1.001
    assert_allclose(pull[sizes > 0].T / penalty, x[sizes > 0].T / sizes[sizes > 0], atol=1e-3)
    if "epsilon" in stated:
        assert_allclose(norm(y - Phi @ x), stated["epsilon"], rtol=1e-5)


def test_nonnegative_basis_pursuit_matches_scipy():
    Phi, _ = draw()
    y = Phi @ np.random.default_rng(0).random(N)
    x = divsbl.solve(Phi, y, method="bpdn", epsilon=0, nonnegative=True).x
    assert_allclose(x, linprog(np.ones(N), A_eq=Phi, b_eq=y).x, atol=1e-5)


@pytest.mark.parametrize("columns", [10, 50])
@pytest.mark.parametrize(
    "options",
    [{"method": "lasso", "penalty": 0}, {"method": "group-bpdn", "noise_var": 1e-4}],
    ids=lambda options: options["method"],
)
def test_nonnegative_least_squares_is_the_limit(options, columns):
    Phi, y = draw()
    x = divsbl.solve(Phi[:, :columns], y, nonnegative=True, **options).x
    assert_allclose(x, nnls(Phi[:, :columns], y)[0], atol=1e-5)


@pytest.mark.parametrize("method", ["lasso", "group-lasso", "bpdn", "group-bpdn"])
def test_knowing_the_sign_lowers_the_error(method):
    rng, errors = np.random.default_rng(0), []
    for _ in range(5):
        Phi, x = rng.standard_normal((M, 100)), np.roll(np.r_[rng.random(18), np.zeros(82)], 9)
        y = Phi @ x + 0.1 * rng.standard_normal(M)
        fits = [divsbl.solve(Phi, y, method=method, nonnegative=flag).x for flag in (True, False)]
        errors.append([norm(fit - x) ** 2 for fit in fits])
        assert fits[0].min() == 0
    assert np.divide(*np.sum(errors, axis=0)) < 0.8
    assert not divsbl.solve(abs(Phi), -abs(y), method=method, nonnegative=True).x.any()


@pytest.mark.parametrize("method", ["lp", "scad", "bp", "omp", "sbl", "em"])
def test_the_others_refuse_nonnegative(method):
    with pytest.raises(TypeError, match="does not take the option 'nonnegative'"):
        divsbl.solve(*draw(), method=method, nonnegative=True)


def test_a_nonnegative_x_from_complex_data_is_real():
    Phi, y = draw(is_complex=True)
    options = {"method": "lasso", "penalty": 1, "nonnegative": True}
    parts = divsbl.solve(np.r_[Phi.real, Phi.imag], np.r_[y.real, y.imag], **options)
    assert_allclose(divsbl.solve(Phi, y, **options).x, parts.x, atol=1e-3)


def lp_cost(u, penalty, p):
    return penalty * u**p


def scad_cost(u, penalty, a):
    u = np.minimum(u, a * penalty)
    return penalty * u - np.maximum(u - penalty, 0) ** 2 / (2 * (a - 1))


CONCAVE = [
    ("lp", lp_cost, {"penalty": 3.0, "p": 0.5}),
    ("lp", lp_cost, {"penalty": 3.0, "p": 0.9}),
    ("lp", lp_cost, {"penalty": 3.0, "p": 0.1}),
    ("scad", scad_cost, {"penalty": 1.5, "a": 3.7}),
    ("scad", scad_cost, {"penalty": 1.5, "a": 2.1}),
]


@pytest.mark.parametrize("unit", [0.2, 1])  # short columns make SCAD's own steps concave
@pytest.mark.parametrize(("method", "cost", "options"), CONCAVE)
def test_no_single_entry_can_lower_a_concave_objective(is_complex, method, cost, options, unit):
    Phi, y = draw(is_complex=is_complex)
    Phi *= unit
    x = divsbl.solve(Phi, y, method=method, tol=1e-9, **options).x
    energy = norm(Phi, axis=0) ** 2
    free = x + Phi.conj().T @ (y - Phi @ x) / energy

    def objective(values):
        return energy / 2 * np.abs(values - free) ** 2 + cost(np.abs(values), **options)

    assert 0 < np.count_nonzero(x) <= M
    assert np.all(objective(x) <= objective(np.linspace(0, 1, 2001)[:, None] * free) + 1e-9)


@pytest.mark.parametrize(
    ("method", "cost", "options", "penalty"),
    [
        (*CONCAVE[0], skglm.penalties.L0_5(3.0 / M)),
        ("scad", scad_cost, {"penalty": 2.5, "a": 3.7}, skglm.penalties.SCAD(2.5, 3.7)),
    ],
    ids=["lp", "scad"],
)
def test_concave_objectives_are_as_low_as_skglms(method, cost, options, penalty):
    unit, ratios = M**0.5 if method == "scad" else 1, []  # skglm divides the loss by M
    for seed in range(10):
        p = heteroscedastic(M, N, seed=seed)
        solver = skglm.solvers.AndersonCD(tol=1e-9, fit_intercept=False, ws_strategy="fixpoint")
        X = np.asfortranarray(p.Phi * unit)
        peer = solver.solve(X, p.y * unit, skglm.datafits.Quadratic(), penalty)[0]
        ours, theirs = (
            norm(p.y - p.Phi @ x) ** 2 / 2 + cost(np.abs(x), **options).sum()
            for x in (divsbl.solve(p.Phi, p.y, method=method, **options).x, peer)
        )
        ratios.append(ours / theirs)
    assert np.mean(ratios) < 1.005
    assert max(ratios) < 1.1
