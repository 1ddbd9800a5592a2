"""Effects on a learned background: problems that are neither sparse nor dense."""

import numpy as np
import pytest
from divsbl._default.sampler.twins import run
from scipy import signal, special, stats

import divsbl
from accuracy.coherent import genotypes, polygenic
from divsbl._core import Design
from divsbl.datasets import heteroscedastic
from divsbl.metrics import nmse


def correlated(rng, M, N, r):
    return signal.lfilter([np.sqrt(1 - r * r)], [1, -r], rng.standard_normal((M, N + 200)))[:, 200:]


def linked(rng, people, variants, r):
    counts = (correlated(rng, 2 * people, variants, r) < special.ndtri(0.3)).reshape(2, people, -1)
    return counts.sum(axis=0) - counts.sum(axis=0).mean(axis=0)


@pytest.mark.parametrize("T", [1, 3])
@pytest.mark.parametrize("M", [40, 150])
def test_the_chain_finds_the_posterior_that_knows_the_variances(normal, M, T):
    gamma, sizes = np.where(np.arange(80) == 30, 400.0, 1), np.geomspace(1, 0.5, 80)
    design = Design(np.geomspace(1, 0.03, M)[:, None] * normal(M, 80), 16)
    A, x = design.matrix, sizes[:, None] * np.exp(1j * np.angle(normal(80, T)))
    x = x if np.iscomplexobj(A) else x.real
    x[30] = 20 * sizes[30]
    y, scale = design.normalise(A @ x + 0.1 * normal(M, T))
    prior, noise = gamma * sizes**2 / scale**2, 0.01 / scale**2
    covariance = np.linalg.inv(A.conj().T @ A / noise + np.diag(1 / prior))
    fit = run("few", design, y, noise=noise, size=sizes, ordered=False, background=True)
    mean = covariance @ A.conj().T @ y / noise
    assert np.sum(abs(fit.mean - mean) ** 2) / T < 0.1 * covariance.trace().real
    assert np.median(fit.variance / covariance.diagonal().real) == pytest.approx(1, abs=0.5)
    assert fit.variance[30] / covariance[30, 30].real == pytest.approx(1, abs=0.5)
    assert fit.p_nonzero[30] > 0.99


def test_a_polygenic_trait_is_predicted_as_if_its_variances_were_known():
    errors = []
    for seed in range(4):
        X, y, x, gamma, noise = polygenic(seed)
        fit = divsbl.solve(X, y)
        known = gamma * (X.T @ np.linalg.solve(X * gamma @ X.T + noise * np.eye(len(X)), y))
        errors.append([nmse(X @ fit.x, X @ x), nmse(X @ known, X @ x)])
        assert len(fit.credible_sets()) <= 3
    assert np.divide(*np.mean(errors, axis=0)) < 1.25


def test_columns_of_noise_beside_a_dense_x_are_not_sure():
    sure = []
    for rng in map(np.random.default_rng, range(10)):
        Phi = np.c_[correlated(rng, 120, 60, 0.9), rng.standard_normal((120, 10))]
        clean = Phi[:, :60] @ rng.standard_normal(60)
        fit = divsbl.solve(Phi, clean + 0.5 * clean.std() * rng.standard_normal(120))
        sure.append(np.sum(fit.p_nonzero[60:] > 0.95))
        assert len(fit.credible_sets()) <= 3
    assert np.mean(sure) < 0.3


def test_a_well_measured_dense_x_is_sure_but_has_no_sets():
    rng = np.random.default_rng(0)
    Phi, x = correlated(rng, 100, 80, 0.8), rng.standard_normal(80)
    fit = divsbl.solve(Phi, Phi @ x + 1e-3 * rng.standard_normal(100))
    assert fit.model == "dense"
    assert fit.p_nonzero[abs(x) > 0.1].min() > 0.99
    assert fit.credible_sets() == []


@pytest.mark.parametrize("variants", [40, 150, 400])
@pytest.mark.parametrize("likelihood", [None, "robust", "binary"])
def test_one_effect_among_linked_variants_gets_one_set(variants, likelihood):
    right = []
    for rng in map(np.random.default_rng, range(5)):
        X = linked(rng, 500, variants, 0.995)
        X[:, 21] = X[:, 20] + (np.arange(500) < 2)
        y = X[:, 20] + rng.standard_normal(500)
        fit = divsbl.solve(X, y > 0 if likelihood == "binary" else y, likelihood=likelihood)
        right.append([20 in columns for columns in fit.credible_sets()] == [True])
    assert sum(right) >= 4


def test_shuffled_variants_get_the_same_sets():
    X, y, _ = genotypes(0, 300, 180, 0.5)
    order = np.random.default_rng(0).permutation(180)
    fit, shuffled = (divsbl.solve(A, y, ordered=False) for A in (X, X[:, order]))
    assert shuffled.p_nonzero == pytest.approx(fit.p_nonzero[order], abs=0.2)
    assert len(shuffled.credible_sets()) == len(fit.credible_sets()) > 0


def test_forty_effects_with_twins_each_get_a_set():
    rng = np.random.default_rng(0)
    Phi = rng.standard_normal((400, 150)).repeat(2, axis=1) + 0.01 * rng.standard_normal((400, 300))
    causes = 2 * np.sort(rng.permutation(150)[:40])
    y = Phi[:, causes] @ (rng.uniform(1, 2, 40) * rng.choice([-1, 1], 40)) + rng.normal(0, 0.5, 400)
    sets = divsbl.solve(Phi, y, ordered=False).credible_sets()
    assert [columns[0] // 2 for columns in sets] == list(causes // 2)


def test_a_faint_column_never_gets_a_huge_value():
    for rng in map(np.random.default_rng, range(60)):
        gaps = rng.random((20, 1, 2)) - rng.random((200, 2))
        Phi, x = np.exp(-(gaps**2).sum(axis=2) / 0.005), np.r_[1, -1, np.zeros(198)]
        clean = Phi @ x
        assert abs(divsbl.solve(Phi, clean + 0.07 * clean.std() * rng.normal(size=20)).x).max() < 30


@pytest.mark.parametrize("options", [{"groups": np.arange(96) // 24}, {"nonnegative": True}])
def test_groups_that_cannot_be_effects_are_sampled_by_column(options):
    errors = []
    for rng in map(np.random.default_rng, range(6)):
        Phi = np.exp(-((rng.random((60, 1, 2)) - rng.random((96, 2))) ** 2).sum(axis=2) / 0.045)
        clean = Phi[:, 24:28] @ rng.uniform(0.5, 2, 4)
        y = clean + 0.02 * clean.std() * rng.standard_normal(60)
        fit = divsbl.solve(Phi, y, **{"groups": np.arange(96) // 4} | options)
        errors.append(nmse(Phi @ fit.x, clean))
        assert np.isfinite(fit.trials[0].log_evidence)
    assert max(errors) < 2e-4


def test_trials_hold_the_winner_first_and_the_evidence_of_y():
    rng = np.random.default_rng(0)
    Phi = correlated(rng, 100, 60, 0.9)
    y = 1e3 * (Phi @ rng.standard_normal(60) + 0.5 * rng.standard_normal(100))
    fit = divsbl.solve(Phi, y)
    assert (fit.trials[0].model, fit.trials[0].likelihood) == (fit.model, "gaussian")
    assert {"runs", "dense"} <= {trial.model for trial in fit.trials}
    assert np.all(np.diff([trial.score for trial in fit.trials]) <= 0)
    known = stats.multivariate_normal(cov=1e6 * (Phi @ Phi.T + 0.25 * np.eye(100))).logpdf(y)
    assert fit.trials[0].log_evidence == pytest.approx(known, abs=8)


def test_an_ordinary_problem_takes_one_trial():
    p = heteroscedastic(snr=25, signals=2)
    assert [len(trials) for trials in divsbl.solve(p.Phi, p.y).trials] == [1, 1]
    assert divsbl.solve(p.Phi, p.y[:, 0], method="em").trials == []
