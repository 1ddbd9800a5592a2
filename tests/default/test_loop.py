"""Each part of one iteration, against its formula."""

from itertools import pairwise

import numpy as np
import pytest
from divsbl._default.ep.twins import Loop
from numpy.testing import assert_allclose

from divsbl._core import Design
from divsbl._default._solver import ROUTES
from divsbl.datasets import heteroscedastic
from divsbl.metrics import nmse


def run(p, route="exact", **options):
    """Every iterate up to convergence, with Phi and y as the solver sees them."""
    design = Design(p.Phi, 16)
    design.prepare_posteriors()
    y = design.normalise(p.y[:, None])[0]
    loop = Loop(design, y, ROUTES[route], **options)
    steps = [loop.step()]
    while not steps[-1]["converged"] and len(steps) < 200:
        steps.append(loop.step())
    return np.array(design.matrix), y[:, 0], steps


def covariance(Phi, step):
    return step["noise"] * np.eye(len(Phi)) + Phi * step["v"] @ Phi.conj().T


@pytest.mark.parametrize("M", [80, 200])
def test_a_cavity_is_the_posterior_without_its_own_site(M, is_complex):
    Phi, y, steps = run(heteroscedastic(M, is_complex=is_complex), tol=1e-7)
    for step in steps[:4]:
        C, z, tau = covariance(Phi, step), [], []
        for column, m, v in list(zip(Phi.T, step["m"], step["v"], strict=True))[::9]:
            weights = np.linalg.solve(C - v * np.outer(column, column.conj()), column)
            tau.append(1 / np.vdot(column, weights).real)
            z.append(m + tau[-1] * np.vdot(weights, y - Phi @ step["m"]))
        assert_allclose(step["z"][::9], z, rtol=1e-6)
        # A wide Phi has one factor for every tau, from how far z really lies from m.
        factor = step["tau"][0] / tau[0] if M == 80 else 1
        assert 0.4 <= factor <= 5
        assert_allclose(step["tau"][::9], factor * np.array(tau), rtol=1e-6)


def test_tau_is_the_error_of_z(is_complex):
    ratios = []
    for seed in range(10):
        p = heteroscedastic(snr=25, seed=seed, is_complex=is_complex)
        *_, last = run(p)[2]
        x = p.x * np.linalg.norm(p.Phi, axis=0) / np.sqrt(np.mean(np.abs(p.y) ** 2))
        ratios.append(np.mean(np.abs(last["z"] - x) ** 2 / last["tau"]))
    assert 0.85 < np.mean(ratios) < 1.2


def test_a_new_site_times_its_cavity_has_the_damped_moments(is_complex):
    steps = run(heteroscedastic(is_complex=is_complex))[2]
    for old, new in pairwise(steps):
        share, tau = old["damping"], old["tau"]
        variance = 1 / (1 / new["v"] + 1 / tau)
        wanted = share * np.minimum(old["variance"] / tau, 0.96)
        wanted += (1 - share) * np.minimum(old["gain"], 0.96)
        assert_allclose(variance / tau, wanted, atol=2e-9)
        mean = variance * (new["m"] / new["v"] + old["z"] / tau)
        assert_allclose(mean, share * old["mean"] + (1 - share) * old["mu"], atol=1e-9)


@pytest.mark.parametrize("tol", [1e-2, 1e-3, 1e-5])
def test_it_stops_once_a_step_is_small_beside_the_spread(tol):
    for seed in range(10):
        steps = run(heteroscedastic(snr=25, seed=seed), tol=tol)[2]
        moves = np.sum(np.diff([step["mean"] for step in steps], axis=0) ** 2, axis=1)
        changes = moves / [step["variance"].sum() for step in steps[1:]]
        setbacks = np.sum(np.diff(moves) > 0)
        assert changes[-1] < tol * (1 + setbacks + (len(steps) / 40) ** 2)
        assert (changes[:-1] > tol).all()


def test_the_evidence_is_its_three_terms(is_complex):
    Phi, y, steps = run(heteroscedastic(200, is_complex=is_complex), tol=1e-7)
    for step in steps[:3]:
        C, r, total = covariance(Phi, step), y - Phi @ step["m"], step["v"] + step["tau"]
        data = np.linalg.slogdet(C)[1] + np.vdot(r, np.linalg.solve(C, r)).real
        sites = np.sum(np.log(total / step["tau"]) + np.abs(step["z"] - step["m"]) ** 2 / total)
        expected = step["log_z"] + (1 + is_complex) / 2 * (sites - data)
        assert step["evidence"] == pytest.approx(expected, abs=1e-5)


def test_an_anchored_step_by_products_finds_the_posterior(is_complex):
    Phi, y, steps = run(heteroscedastic(200, 500, is_complex=is_complex), "probed", anchored=True)
    last = steps[-1]
    solved = np.linalg.solve(covariance(Phi, last), np.c_[y, Phi])
    assert not last["m"].any()
    assert nmse(last["mu"], last["v"] * (Phi.conj().T @ solved[:, 0])) < 1e-4
    tau = 1 / np.sum(Phi.conj() * solved[:, 1:], axis=0).real - last["v"]
    assert np.median(last["tau"]) == pytest.approx(np.median(tau), rel=0.3)
