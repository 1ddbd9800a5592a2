"""The sampler for a few effects, covariance fitting, and columns that are parallel."""

from itertools import combinations, product

import numpy as np
import pytest
from divsbl._default.sampler.twins import run
from scipy.special import logsumexp
from scipy.stats import t as student

import divsbl
from divsbl._core import Design
from divsbl.metrics import nmse

DEGREES = np.arange(-70.0, 71)


def steering(degrees):
    return np.exp(1j * np.pi * np.outer(np.arange(16), np.sin(np.radians(degrees))))


def circular(rng, *shape):
    return rng.normal(0, 0.5**0.5, (*shape, 2)) @ [1, 1j]


def prepared(Phi, y, groups=None):
    """The design, y (M, T) as the solver sees it, and what y was divided by."""
    design = Design(Phi, 16) if groups is None else Design(Phi, 16, None, np.intc(groups), True)
    return design, *design.normalise(y.reshape(len(y), -1))


def log_density(C, y):
    """As `Estimate.evidence`."""
    weight = 1 if np.iscomplexobj(y) else 0.5
    return -weight * (y.shape[1] * np.linalg.slogdet(C)[1] + np.vdot(y, np.linalg.solve(C, y)).real)


@pytest.mark.parametrize("size", [1, 2], ids=["columns", "groups"])
def test_the_sampler_agrees_with_enumeration(normal, size):
    """Two sure effects, each among three near-parallel places, summed over places and levels."""
    shapes = normal(40, 2, 1, size) + 0.035 / size * normal(40, 2, 3, size)
    Phi = np.c_[shapes.reshape(40, -1), normal(40, 30 * size)]
    y = Phi[:, np.r_[:size, 3 * size : 4 * size]] @ (1 + 0.2 * normal(2 * size, 2))
    groups = np.arange(36 * size) // size
    design, y, scale = prepared(Phi, y + 0.3 * normal(40, 2), groups if size > 1 else None)
    A, noise, levels = design.matrix, 0.09 / scale**2, np.arange(-1, 9)
    centres = np.arange(-5, 30, 0.1)
    logs, means, pairs = [], [], list(combinations(range(6), 2))
    for (i, j), (a, b) in product(pairs, product(levels, repeat=2)):
        gamma = np.exp(a) * (groups == i) + np.exp(b) * (groups == j)
        C = A * gamma @ A.conj().T + noise * np.eye(40)
        alike = np.mean((2 + (a - centres) ** 2) ** -1.5 * (2 + (b - centres) ** 2) ** -1.5)
        logs.append(log_density(C, y) + np.log(alike))
        means.append(gamma[:, None] * (A.conj().T @ np.linalg.solve(C, y)))
    weights = np.exp(logs - logsumexp(logs))
    by_pair = weights.reshape(len(pairs), -1).sum(axis=1)
    p = [by_pair[[place in pair for pair in pairs]].sum() for place in range(6)]
    fit = run("few", design, y, noise=noise, ordered=False)
    assert 0.1 < np.sort(p)[-3]  # the places are in doubt
    assert fit.p_nonzero[: 6 * size : size] == pytest.approx(p, abs=0.13)
    assert nmse(fit.mean, np.tensordot(weights, means, 1)) < 0.04
    # The prior has two effects with the chance 0.4 * 0.6^2, and the centre counts as fitted.
    at_centre = (
        35 * student.pdf(0, 2) ** 2 / np.trapezoid(student.pdf(centres - 9, 2) ** 2, centres)
    )
    exact = logsumexp(logs) + np.log(at_centre * 0.4 * 0.6**2 * 2 / (36 * 35))
    assert exact - 4 < fit.evidence < exact + 2


def test_covariance_fitting_ends_at_a_maximum_of_the_likelihood(normal):
    Phi = normal(12, 40)
    design, y, scale = prepared(Phi, Phi[:, :15] @ normal(15, 300) + normal(12, 300))
    U, s, _ = np.linalg.svd(y, full_matrices=False)
    compact = np.asfortranarray(U * s * np.sqrt(12 / 300))
    fit, A = run("powers", design, compact, draws=300), design.matrix

    def covariance(gamma, noise):
        return A * gamma @ A.conj().T + noise * np.eye(12)

    C = covariance(fit.gamma, fit.noise)
    top = log_density(C, y)
    assert nmse(fit.mean, fit.gamma[:, None] * (A.conj().T @ np.linalg.solve(C, compact))) < 1e-5
    for factor in (0.8, 1.25):
        assert log_density(covariance(fit.gamma * factor, fit.noise), y) < top
        assert log_density(covariance(fit.gamma, fit.noise * factor), y) < top
    assert top - 6 * 15 < fit.evidence < top - 15  # each fitted variance costs a few nats
    assert fit.p_nonzero[:15].min() > 0.99
    assert fit.p_nonzero[15:].sum() < 2
    assert 0.5 < fit.noise * scale**2 < 1.5


def test_more_sources_than_rows_are_found():
    rng = np.random.default_rng(0)
    Phi, on = circular(rng, 20, 200), rng.permutation(200) < 40
    y = Phi[:, on] @ circular(rng, 40, 300) + circular(rng, 20, 300)
    fit = divsbl.solve(Phi, y, joint=True)
    assert fit.model == "powers"
    assert np.array_equal(fit.p_nonzero[:, 0] > 0.5, on)


@pytest.mark.parametrize("step", [1, 0.25])
@pytest.mark.parametrize("snapshots", [1, 100])
def test_bearings_between_the_columns(step, snapshots):
    rng, truth, grid = np.random.default_rng(1), [-31.4, 10.3, 15.6], np.arange(-70, 70, step)
    y = steering(truth) @ np.exp(2j * np.pi * rng.random((3, snapshots)))
    y += 0.03 * circular(rng, 16, snapshots)
    fit = divsbl.solve(steering(grid), y, joint=True)
    weights = np.linalg.norm(fit.x, axis=1) * (abs(grid - np.c_[truth]) < 2)
    assert fit.model == "few"
    assert weights @ grid / weights.sum(axis=1) == pytest.approx(truth, abs=0.12)
    assert fit.p_nonzero[:, 0].sum() == pytest.approx(3, abs=0.3)
    assert 0.4 < fit.noise_var / 0.03**2 < 2
    assert [
        abs(grid[s] - at).min() < step for s, at in zip(fit.credible_sets(), truth, strict=True)
    ] == [True] * 3
    assert np.array_equal(fit.x, divsbl.solve(steering(grid), y, joint=True).x)


@pytest.mark.parametrize("options", [{}, {"noise_var": 0}, {"ordered": False}], ids=str)
def test_noiseless_sources_on_the_grid_are_exact(options):
    x = np.zeros(len(DEGREES))
    x[[30, 80, 87]] = 1, 2, 1
    fit = divsbl.solve(steering(DEGREES), steering(DEGREES) @ x, **options)
    assert nmse(fit.x, x) < 1e-15
    assert 0 < fit.std.min() <= fit.std.max() < 1e-4
    assert [list(columns) for columns in fit.credible_sets()] == [[30], [80], [87]]


def test_shuffled_columns_still_reach_the_sampler():
    rng, models = np.random.default_rng(2), []
    for _ in range(5):
        angles = rng.permutation(DEGREES)
        y = steering([-20, 10]) @ [1, 1j] + 0.02 * circular(rng, 16)
        fit = divsbl.solve(steering(angles), y, ordered=False)
        assert set(angles[fit.p_nonzero > 0.9]) == {-20, 10}
        models.append(fit.model)
    assert models.count("few") >= 3


def test_groups_of_unequal_size_are_one_effect_each():
    rng, sizes = np.random.default_rng(3), np.tile([3, 2, 1], 20)
    groups = np.repeat(np.arange(60), sizes)
    order = np.concatenate([np.arange(size) for size in sizes])
    offsets = (np.linspace(0, 60, 50)[:, None] - groups) / 4
    Phi = offsets**order * np.exp(-(offsets**2) / 2)
    x = np.isin(groups, [12, 40])[:, None] * rng.standard_normal((len(groups), 8))
    fit = divsbl.solve(Phi, Phi @ x + rng.normal(0, 0.01, (50, 8)), groups=groups, joint=True)
    assert fit.model == "few"
    assert [set(groups[columns]) for columns in fit.credible_sets()] == [{12}, {40}]
    assert nmse(fit.x, x) < 1e-3


def test_nonnegative_amplitudes_keep_their_sign():
    rng = np.random.default_rng(4)
    Phi = np.exp(np.cumsum(rng.normal(0, 0.03, (100, 50)), axis=0))
    x = np.r_[0.5, 0.3, 0.2, -0.1, np.zeros(46)]
    design, y, scale = prepared(Phi, Phi @ x + rng.normal(0, 0.03, 100))
    free, signed = (run("few", design, y, nonnegative=flag).mean for flag in (False, True))
    assert free.min() < 0 <= signed.min()
    assert nmse(design.restore(signed, scale, 1)[:, 0], x) < 0.1


@pytest.mark.parametrize("others", [0, 25], ids=["alone", "beside a block"])
@pytest.mark.parametrize("deviation", [0, 0.05])
def test_identical_columns_share_an_effect(normal, others, deviation):
    Phi, x, twins = normal(80, 120), np.zeros(120), [7, 60, 90]
    Phi[:, twins] = Phi[:, [7]] * [1, -1, 1]
    x[7], x[20 : 20 + others] = 1, 1 + normal(others).real
    fit = divsbl.solve(Phi, Phi @ x + deviation * normal(80))
    assert fit.p_nonzero[twins] == pytest.approx(1 / 3, abs=0.02)
    assert fit.x[twins] == pytest.approx(np.array([1, -1, 1]) / 3, abs=0.02)
    assert fit.std[twins] == pytest.approx(np.sqrt(2) / 3, abs=0.03)
    assert twins in [list(columns) for columns in fit.credible_sets()]


@pytest.mark.parametrize("deviation", [0, 0.05])
def test_std_covers_a_block_and_its_alias(deviation):
    rng, Phi, x = np.random.default_rng(5), np.fft.fft(np.eye(128))[::2], np.zeros(128)
    x[10:18] = rng.uniform(1, 2, 8)
    fit = divsbl.solve(Phi, Phi @ x + deviation * circular(rng, 64))
    for truth in (x, np.roll(x, 64)):
        assert np.all(abs(fit.x - truth) <= 3 * fit.std + 1e-9)
    assert fit.std[30:60].max() < 0.02


def test_a_copy_that_continues_a_run_keeps_its_effect():
    rng, x = np.random.default_rng(6), np.zeros(120)
    Phi, x[20:45] = rng.standard_normal((80, 120)), rng.uniform(1, 2, 25)
    Phi[:, 100] = Phi[:, 30]
    assert nmse(divsbl.solve(Phi, Phi @ x + rng.normal(0, 0.05, 80)).x, x) < 1e-3


def test_outliers_are_not_hidden_by_a_few_effects():
    rng, t = np.random.default_rng(7), np.linspace(0, 1, 150)
    Phi = np.exp(-((t[:, None] - t) ** 2) / 0.005)
    clean = Phi[:, 40] - Phi[:, 110]
    y = clean + rng.normal(0, 0.01, 150) + 2 * (np.arange(150) % 30 == 7)
    assert nmse(Phi @ divsbl.solve(Phi, y).x, clean) < 1e-3


def test_blocks_behind_a_low_pass_are_exact_even_where_matching_circles():
    Phi = np.exp(2j * np.pi * np.outer(np.arange(50), np.arange(120)) / 120)
    for rng in map(np.random.default_rng, range(24)):
        x = np.zeros(120)
        x[20:32], x[80:88] = rng.standard_normal(12), rng.standard_normal(8)
        assert nmse(divsbl.solve(Phi, Phi @ x).x, x) < 1e-6
