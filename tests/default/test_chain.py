"""The chain filter is exact in two cases, and each has a plain oracle: r = 0, and one level."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal, norm

from divsbl._default.priors import twins

K, N = 16, 12
STARTS = np.array([0, 5, 12], np.intc)
GAMMA = np.r_[0, np.geomspace(0.3, 100, K - 1)]


def forward_backward(likelihood, first, A):
    before, behind = np.empty_like(likelihood), np.ones_like(likelihood)
    before[0] = first * likelihood[0]
    for j in range(1, len(before)):
        before[j] = before[j - 1] @ A * likelihood[j]
        behind[-j - 1] = A @ (likelihood[-j] * behind[-j])
    evidence = before[-1].sum()
    counts = A * (before[:-1].T @ (likelihood * behind)[1:]) / evidence
    return before * behind / evidence, counts


@pytest.mark.parametrize("C", [1, 2, 5])
@pytest.mark.parametrize("grouped", [False, True])
def test_uncorrelated_chain_is_a_hidden_markov_model(C, grouped):
    rng = np.random.default_rng(C)
    z, tau = rng.standard_normal((N, C)) * rng.uniform(0, 5, (N, 1)), rng.uniform(0.5, 2, N)
    first, A = rng.dirichlet(np.ones(K)), rng.dirichlet(np.ones(K), K)
    out = twins.prior_step(z, tau, GAMMA, first, A, np.zeros(N), STARTS, grouped)

    total = GAMMA + tau[:, None]
    likelihood = norm.pdf(z[:, None], scale=np.sqrt(total)[..., None]).prod(-1)
    runs = [forward_backward(part, first, A) for part in np.split(likelihood, [5] * grouped)]
    w, gain = np.vstack([run[0] for run in runs]), GAMMA / total
    shrink = (w * gain).sum(1, keepdims=True)
    variance = (w * (gain * tau[:, None] + (gain - shrink) ** 2 * (z**2).mean(1)[:, None])).sum(1)
    expected = {
        "mean": shrink * z,
        "variance": variance,
        "p_nonzero": 1 - w[:, 0],
        "gamma": w @ GAMMA,
        "counts": sum(run[1] for run in runs),
        "openings": sum(run[0][0] for run in runs),
    }
    for name, value in expected.items():
        assert_allclose(out[name], value, rtol=3e-4, atol=1e-5, err_msg=name)


def one_level(z, tau, r):
    on = np.r_[1e-9, np.full(K - 1, 1 / (K - 1))]
    gamma, starts = np.r_[0, np.full(K - 1, 4.0)], np.array([0, len(z)], np.intc)
    return twins.prior_step(z, tau, gamma, on, np.tile(on, (K, 1)), r, starts, False)


@pytest.mark.parametrize("C", [1, 3])
def test_one_level_is_a_gaussian_ar1(C):
    rng = np.random.default_rng(0)
    z, tau, r = 2 * rng.standard_normal((N, C)), rng.uniform(0.5, 2, N), rng.uniform(-0.9, 0.9, N)
    out = one_level(z, tau, r)
    B = np.array([[r[min(i, j) + 1 : max(i, j) + 1].prod() for i in range(N)] for j in range(N)])
    Sigma = np.linalg.inv(np.linalg.inv(4 * B) + np.diag(1 / tau))
    assert_allclose(out["mean"], Sigma @ (z / tau[:, None]), atol=1e-4)
    assert_allclose(out["variance"], Sigma.diagonal(), rtol=1e-4)


def test_evidence_is_the_likelihood_ratio_of_each_r():
    z, tau = np.array([[1.0, -2.0], [1.5, -1.0]]), np.array([0.05, 0.08])

    def bits(r):
        covariance = 4 * np.array([[1, r], [r, 1]]) + np.diag(tau)
        return multivariate_normal(cov=covariance).logpdf(z.T).sum() / np.log(2)

    expected = [bits(r) - bits(0) for r in twins.R_GRID]
    evidence = one_level(z, tau, np.zeros(2))["evidence"][0]
    assert_allclose(2.0**evidence, np.exp2(expected), rtol=1e-3, atol=1e-5)


def test_huge_entries_keep_their_digits():
    z, gamma = np.array([[0.5], [1e12 + 0.25], [-0.3]]), np.r_[0, np.geomspace(1, 1e24, K - 1)]
    flat, starts = np.full(K, 1 / K), np.array([0, 3], np.intc)
    out = twins.prior_step(
        z, np.ones(3), gamma, flat, np.tile(flat, (K, 1)), z[:, 0] * 0, starts, 0
    )
    assert abs(out["mean"][1, 0] - z[1, 0]) < 1e-3
    assert_allclose(out["variance"][1], 1, rtol=1e-4)


def test_moving_the_levels_keeps_the_counts_and_their_mean_variance():
    counts = np.random.default_rng(0).uniform(0, 1e4, (K, K))
    gamma, moved, transition = twins.regrid(counts, GAMMA, 1.0, 300.0)
    assert_allclose(gamma, np.r_[0, np.geomspace(1, 300, K - 1)])
    assert_allclose(moved.sum(), counts.sum(), rtol=1e-5)
    assert_allclose(gamma @ moved @ gamma, GAMMA @ counts @ GAMMA, rtol=1e-5)
    assert_allclose(transition.sum(1), 1, rtol=1e-5)
    assert_allclose(transition[:8], (moved / moved.sum(1, keepdims=True).clip(1))[:8], atol=1e-3)
