"""The chain is exact in two cases, and each has a plain oracle: r = 0, and one level.

A long chain is cut into segments, so it is exact only once a few passes have crossed the cuts.
"""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import roots_legendre
from scipy.stats import multivariate_normal, norm

from divsbl._default.priors import engine, twins

K, N = twins.LEVELS, 40
GAMMA = np.r_[0, np.geomspace(0.3, 100, K - 1)]


@pytest.fixture(params=engine.INSTRUCTION_SETS)
def _each_instruction_set(request):
    engine.use_instruction_set(request.param)
    yield
    engine.use_instruction_set(engine.INSTRUCTION_SETS[-1])


def run_chain(z, tau, gamma, first, A, r=0.0, starts=(), grouped=False, passes=16, **options):
    starts, link = np.r_[0, starts, len(z)].astype(np.intc), r * np.ones(len(z))
    signs = np.where(link[starts[:-1]] < 0, -1, 1)
    link = abs(link)
    link[starts[:-1] if grouped else 0] = -1
    return twins.prior_step(
        z, tau, gamma, first, A, link, starts, r=signs, passes=passes, **options
    )


def forward_backward(likelihood, first, A):
    before, behind = np.empty_like(likelihood), np.ones_like(likelihood)
    before[0] = first * likelihood[0]
    for j in range(1, len(before)):
        before[j] = before[j - 1] @ A * likelihood[j]
        behind[-j - 1] = A @ (likelihood[-j] * behind[-j])
    evidence = before[-1].sum()
    counts = A * (before[:-1].T @ (likelihood * behind)[1:]) / evidence
    return before * behind / evidence, counts, np.log2(evidence)


def quadrature(z, tau, nonnegative):
    """For each entry, channel and level: E exp(-(z - x)^2 / 2 tau), and x's two moments."""
    nodes, weights = roots_legendre(300)
    u, weights = (4 * (nodes + 1), 8 * weights) if nonnegative else (8 * nodes, 8 * weights)
    if not nonnegative:  # the widest levels need twice the nodes
        u, weights = np.r_[u - 8, u + 8] / 2, np.r_[weights, weights] / 2
    x = np.sqrt(GAMMA)[:, None] * u
    mass = weights * norm.pdf(u) * np.exp(-((z[..., None, None] - x).T ** 2) / (2 * tau)).T
    total = mass.sum(-1)
    return total, (mass * x).sum(-1) / total, (mass * x**2).sum(-1) / total


def draw(C):
    rng = np.random.default_rng(C)
    z, tau = rng.standard_normal((N, C)) * rng.uniform(0, 4, (N, 1)), rng.uniform(0.5, 2, N)
    return z, tau, rng.dirichlet(np.ones(K)), (rng.dirichlet(np.ones(K), K) + 4 * np.eye(K)) / 5


def check(out, w, first, second, **sums):
    mean = (w[:, None] * first).sum(-1)
    variance = ((w[:, None] * second).sum(-1) - mean**2).mean(1)
    expected = {"mean": mean, "variance": variance, "p_nonzero": 1 - w[:, 0], "gamma": w @ GAMMA}
    for name, value in (expected | sums).items():
        assert_allclose(out[name], value, rtol=1e-3, atol=1e-4, err_msg=name)


@pytest.mark.usefixtures("_each_instruction_set")
@pytest.mark.parametrize("nonnegative", [False, True])
@pytest.mark.parametrize(("C", "weight", "grouped"), [(1, 1, False), (1, 1, True), (3, 1.5, False)])
def test_uncorrelated_chain_is_a_hidden_markov_model(C, weight, grouped, nonnegative):
    z, tau, first, A = draw(C)
    out = run_chain(
        z, tau, GAMMA, first, A, 0, [17], grouped, weight=weight, nonnegative=nonnegative
    )
    mass, *moments = quadrature(z, tau, nonnegative)
    lines = np.split(mass.prod(1) ** weight, [17] * grouped)
    w, counts, log2_z = zip(*(forward_backward(line, first, A) for line in lines), strict=True)
    openings = sum(line[0] for line in w)
    check(out, np.vstack(w), *moments, counts=sum(counts), openings=openings, log2_z=sum(log2_z))


@pytest.mark.usefixtures("_each_instruction_set")
@pytest.mark.parametrize("nonnegative", [False, True])
@pytest.mark.parametrize("C", [1, 2])
def test_mixture_matches_quadrature(C, nonnegative):
    z, tau, first, _ = draw(C)
    out = twins.prior_step(z, tau, GAMMA, first, nonnegative=nonnegative)
    mass, *moments = quadrature(z, tau, nonnegative)
    joint = first * mass.prod(1)
    w = joint / joint.sum(1, keepdims=True)
    check(out, w, *moments, occupancy=w.sum(0), log2_z=np.log2(joint.sum(1)).sum())


def one_level(z, tau, r, **options):
    on = np.r_[1e-9, np.full(K - 1, 1 / (K - 1))]
    gamma = np.r_[0, np.full(K - 1, 4.0)]
    return run_chain(z, tau, gamma, on, np.tile(on, (K, 1)), r, **options)


@pytest.mark.usefixtures("_each_instruction_set")
@pytest.mark.parametrize("C", [1, 3])
def test_one_level_is_a_gaussian_ar1(C):
    rng = np.random.default_rng(0)
    z, tau, r = 2 * rng.standard_normal((N, C)), rng.uniform(0.5, 2, N), rng.uniform(-0.9, 0.99, N)
    out = one_level(z, tau, r, starts=np.arange(1, N))
    B = np.array([[r[min(i, j) + 1 : max(i, j) + 1].prod() for i in range(N)] for j in range(N)])
    Sigma = np.linalg.inv(np.linalg.inv(4 * B) + np.diag(1 / tau))
    assert_allclose(out["mean"], Sigma @ (z / tau[:, None]), atol=1e-4)
    assert_allclose(out["variance"], Sigma.diagonal(), rtol=1e-4)
    log_z = multivariate_normal(cov=4 * B + np.diag(tau)).logpdf(z.T).sum()
    assert_allclose(out["log2_z"], log_z / np.log(2) + C / 2 * np.log2(2 * np.pi * tau).sum(), 1e-4)


def test_evidence_is_the_likelihood_ratio_of_each_r():
    z, tau = np.array([[1.0, -2.0], [1.5, -1.0]]), np.array([0.05, 0.08])

    def bits(r):
        covariance = 4 * np.array([[1, r], [r, 1]]) + np.diag(tau)
        return multivariate_normal(cov=covariance).logpdf(z.T).sum() / np.log(2)

    expected = [bits(r) - bits(0) for r in twins.R_GRID]
    evidence = one_level(z, tau, 0)["evidence"][0]
    assert_allclose(2.0**evidence, np.exp2(expected), rtol=1e-3, atol=1e-5)


def test_a_block_that_spans_tiles_collects_all_its_evidence():
    z = np.random.default_rng(0).standard_normal((5000, 1))
    whole = one_level(z, np.full(5000, 0.3), 0, passes=1)["evidence"]
    parts = one_level(z, np.full(5000, 0.3), 0, starts=np.arange(7, 5000, 7), passes=1)["evidence"]
    assert_allclose(whole[0], parts.sum(0), rtol=1e-4, atol=1e-2)


@pytest.mark.parametrize("is_chain", [True, False])
def test_threads_change_no_bit(is_chain):
    rng, n = np.random.default_rng(0), 50_001
    z, tau, (_, _, first, A) = rng.laplace(size=(n, 1)), rng.uniform(0.5, 2, n), draw(1)
    one, three = (
        run_chain(z, tau, GAMMA, first, A, 0.7, [100, 30_000], passes=2, threads=threads)
        if is_chain
        else twins.prior_step(z, tau, GAMMA, first, threads=threads)
        for threads in (1, 3)
    )
    for name, value in one.items():
        assert_array_equal(three[name], value, err_msg=name)


@pytest.mark.parametrize("nonnegative", [False, True])
def test_huge_entries_keep_their_digits(nonnegative):
    z, gamma = np.array([[0.5], [1e12 + 0.25], [-1e3]]), np.r_[0, np.geomspace(1, 1e24, K - 1)]
    flat = np.full(K, 1 / K)
    out = run_chain(z, np.ones(3), gamma, flat, np.tile(flat, (K, 1)), nonnegative=nonnegative)
    assert_allclose(out["mean"][1:, 0] - [z[1, 0], 0 if nonnegative else -1e3], 0, atol=1e-2)
    assert_allclose(out["variance"][1], 1, rtol=1e-4)


def test_moving_the_levels_keeps_the_counts_and_their_mean_variance():
    counts = np.random.default_rng(0).uniform(0, 1e4, (K, K))
    gamma, moved, transition = twins.regrid(counts, GAMMA, 1.0, 300.0)
    assert_allclose(gamma, np.r_[0, np.geomspace(1, 300, K - 1)])
    assert_allclose(moved.sum(), counts.sum(), rtol=1e-5)
    assert_allclose(gamma @ moved @ gamma, GAMMA @ counts @ GAMMA, rtol=1e-5)
    assert_allclose(transition.sum(1), 1, rtol=1e-5)
    assert_allclose(transition[:8], (moved / moved.sum(1, keepdims=True).clip(1))[:8], atol=5e-3)
