import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.linalg import block_diag

import divsbl
from divsbl._result import State
from divsbl.datasets import heteroscedastic


@pytest.mark.parametrize("method", ["ep", "em"])
@pytest.mark.parametrize("M", [30, 80])
def test_covariance(method, M, is_complex):
    p = heteroscedastic(M, 50, nonzeros=10, is_complex=is_complex)
    fit = divsbl.solve(p.Phi, p.y, 8, method=method)
    whole = fit.covariance(p.Phi)
    assert_allclose(whole, whole.conj().T, atol=1e-12)
    assert_allclose(whole.diagonal(), fit.std**2)
    assert np.linalg.eigvalsh(whole)[0] > -1e-9
    for indices in [40, 3, -1, 3], np.arange(50) % 3 == 0, slice(4, 9), 7, []:
        picked = np.atleast_1d(np.arange(50)[indices])
        assert_allclose(fit.covariance(p.Phi, indices), whole[np.ix_(picked, picked)], atol=1e-10)


def posterior_covariance(Phi, prior, noise):
    gain = prior @ Phi.conj().T
    return prior - gain @ np.linalg.solve(
        Phi @ gain + np.diag(noise * np.ones(len(Phi))), gain.conj().T
    )


def correlations(covariance):
    deviations = np.sqrt(covariance.diagonal().real)
    return covariance / np.outer(deviations, deviations)


@pytest.mark.parametrize("M", [30, 80])
@pytest.mark.parametrize(
    "options",
    [
        {"method": "em"},
        {"method": "em", "correlation": "full"},
        {"method": "bsbl"},
        {"method": "sbl"},
    ],
    ids=str,
)
def test_covariance_is_that_of_the_reported_prior(options, M, is_complex):
    p = heteroscedastic(M, 50, nonzeros=10, is_complex=is_complex)
    groups, Phi = np.arange(50) // 2 % 9, p.Phi * np.geomspace(0.1, 10, 50)
    fit = divsbl.solve(Phi, p.y, groups=groups, **options)
    order, B = np.concatenate(fit.blocks), np.zeros((50, 50), Phi.dtype)
    B[np.ix_(order, order)] = block_diag(*fit.B)
    prior = B * np.sqrt(np.outer(fit.gamma, fit.gamma))
    expected = posterior_covariance(Phi, prior, fit.noise_var)
    assert np.abs(np.triu(expected, 1)).max() > 0.01 * np.abs(expected).max()
    assert_allclose(fit.covariance(Phi), expected, atol=1e-6 * np.abs(expected).max())


@pytest.mark.parametrize("M", [30, 80])
@pytest.mark.parametrize("route", ["factored", "solved"])
@pytest.mark.parametrize("has_row_noise", [False, True])
def test_default_correlations_are_those_of_its_sites(monkeypatch, M, route, has_row_noise, normal):
    Phi = normal(M, 50) * np.geomspace(0.1, 10, 50)
    fit = divsbl.solve(Phi, Phi[:, 20:30] @ normal(10) + normal(M))
    sites, noise = np.geomspace(1e-3, 1, 50), np.geomspace(0.01, 1, M) if has_row_noise else None
    fit = replace(fit, _state=State(prior_var=sites, noise=0.1, row_noise=noise, scale=1))
    unit = Phi / np.linalg.norm(Phi, axis=0)
    expected = posterior_covariance(unit, np.diag(sites), 0.1 if noise is None else noise)
    if route == "solved":
        monkeypatch.setattr("divsbl._operators.dense.AFFORDABLE", 0)
    ours = fit.covariance(sparse.csr_array(Phi), slice(40, 50))
    assert_allclose(correlations(ours), correlations(expected[40:, 40:]), atol=1e-5)


def test_credible_sets():
    p = heteroscedastic()
    fit = divsbl.solve(p.Phi, p.y)
    assert_array_equal(np.concatenate(fit.credible_sets(0.9)), np.flatnonzero(fit.p_nonzero >= 0.9))
    effects = np.zeros((3, 162))
    effects[0, [7, 5, 6, 90]] = 0.6, 0.3, 0.06, 0.04
    effects[1, [1, 2, 3]] = 0.8, 0.1, 0.1
    effects[2, 50] = 0.6
    for form in np.asarray, sparse.csr_array:
        few = replace(fit, _state=State(effects=form(effects)))
        assert [list(s) for s in few.credible_sets()] == [[1, 2, 3], [5, 6, 7]]
        assert [list(s) for s in few.credible_sets(0.85)] == [[1, 2, 3], [5, 7]]
        assert [list(s) for s in few.credible_sets(0.5)] == [[1], [7], [50]]


def test_credible_sets_hold_whole_groups():
    rng = np.random.default_rng(0)
    Phi, groups = rng.standard_normal((40, 60)), np.arange(60) % 20
    fit = divsbl.solve(
        Phi, Phi[:, 3::20].sum(axis=1) + 0.1 * rng.standard_normal(40), groups=groups
    )
    assert [list(s) for s in fit.credible_sets()] == [[3, 23, 43]]


def test_credible_sets_refuse_what_they_cannot_do():
    p = heteroscedastic(20, 30, nonzeros=6, signals=2)
    with pytest.raises(ValueError, match=r"signal\(t\)"):
        divsbl.solve(p.Phi, p.y).credible_sets()
    with pytest.raises(ValueError, match="between 0 and 1, not 95"):
        divsbl.solve(p.Phi, p.y[:, 0]).credible_sets(95)
    with pytest.raises(ValueError, match="method='omp' does not give"):
        divsbl.solve(p.Phi, p.y[:, 0], method="omp").credible_sets()


@pytest.mark.parametrize("options", [{}, {"real": True}, {"method": "omp"}], ids=str)
def test_too_many_joint_signals_are_refused_before_any_copy(options):
    y = np.broadcast_to(np.ones((50, 1), complex), (50, 2**26))  # M * T overflows an int
    tracemalloc.start()
    with pytest.raises(divsbl.TooLargeError, match="fewer joint signals"):
        divsbl.solve(np.eye(50), y, joint=True, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6


def test_too_large_a_B_is_refused():
    fit = divsbl.solve(np.ones((1, 40_000)), [0], 40_000)
    with pytest.raises(divsbl.TooLargeError, match="shorter blocks"):
        _ = fit.B


def test_default_covariance_on_well_measured_entries_is_least_squares():
    rng = np.random.default_rng(0)
    Phi = rng.standard_normal((2000, 3)) @ np.linalg.cholesky(0.3 + 0.7 * np.eye(3)).T
    fit = divsbl.solve(Phi, Phi @ [5, -3, 4] + rng.standard_normal(2000))
    assert_allclose(fit.covariance(Phi), np.linalg.inv(Phi.T @ Phi), rtol=0.15)


def test_covariance_refuses_what_it_cannot_do():
    p = heteroscedastic()
    fit = divsbl.solve(p.Phi, p.y)
    with pytest.raises(ValueError, match="matrix that was solved"):
        fit.covariance(p.Phi.T)
    with pytest.raises(ValueError, match="indices must pick from the 162"):
        fit.covariance(p.Phi, [162])
    with pytest.raises(divsbl.TooLargeError, match="fewer indices"):
        fit.covariance(p.Phi, np.zeros(40_000, int))
    with pytest.raises(ValueError, match="no posterior"):
        divsbl.solve(p.Phi, p.y, method="omp").covariance(p.Phi)


@pytest.mark.parametrize("options", [{}, {"method": "em", "correlation": "full"}], ids=str)
def test_independent_problems_gain_a_last_axis(options):
    p = heteroscedastic(20, 30, nonzeros=6, signals=3)
    Y = p.y * [1, 0, 5]
    fit = pickle.loads(pickle.dumps(divsbl.solve(p.Phi, Y, 8, **options)))
    for t in range(3):
        one = divsbl.solve(p.Phi, Y[:, t], 8, **options)
        assert_array_equal(fit.beta[t], one.beta)
        assert_array_equal(fit.B[-1][..., t], one.B[-1])
        assert_allclose(fit.covariance(p.Phi)[..., t], one.covariance(p.Phi), atol=1e-12)
        assert fit.model[t] == one.model
        assert repr(fit.signal(t)) == repr(one)


def test_repr_is_one_short_line():
    text = repr(divsbl.solve(np.eye(4), [0, 0, 0, 0]))
    assert text == (
        "Result(method='ep', x.shape=(4,), likely_nonzero=0, noise_var=0, n_iter=0, converged=True)"
    )
