import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import log_ndtr, logsumexp

import divsbl
from divsbl._core import Design
from divsbl.datasets import heteroscedastic
from divsbl.metrics import nmse

twins = pytest.importorskip("divsbl._default.likelihoods.twins")

VARIANCES, SHARES = 0.04 * 3.0 ** np.r_[0, 2:9], np.r_[0.86, np.full(7, 0.02)]


def log_normal(error, variance, is_complex):
    if is_complex:
        return -(abs(error) ** 2) / variance - np.log(np.pi * variance)
    return -(error**2) / (2 * variance) - np.log(2 * np.pi * variance) / 2


def quadrature(log_likelihood, z, tau, is_complex):
    """log Z, and the mean and variance of the posterior, for the cavity N(z, tau)."""
    axis, step = np.linspace(-12, 12, 401 if is_complex else 4001, retstep=True)
    grid = z + np.sqrt(tau) * (np.add.outer(axis, 1j * axis).ravel() if is_complex else axis)
    log_p = log_likelihood(grid) + log_normal(grid - z, tau, is_complex)
    p = np.exp(log_p - logsumexp(log_p))
    log_z = logsumexp(log_p) + (1 + is_complex) * np.log(step * np.sqrt(tau))
    return log_z, p @ grid, p @ abs(grid - p @ grid) ** 2


def assert_matches(found, expected, z, tau, is_complex, log_pi):
    """The site gives the posterior's mean, and its variance too unless that passes the cavity's."""
    (gain, site, noise), (log_z, mean, variance) = found, expected
    site_log_z = log_normal(z, tau + 1, is_complex) - log_normal(0, 1, is_complex)
    assert_allclose(gain + site_log_z + log_pi, log_z, atol=1e-6)
    assert_allclose(z + tau / (tau + noise) * (site - z), mean, atol=1e-6)
    if variance < 0.95 * tau:
        assert_allclose(tau * noise / (tau + noise), variance, rtol=1e-5)
    else:
        assert tau * noise / (tau + noise) > 0.75 * tau


def one_row(is_complex):
    return twins.Row(Design(np.ones((1, 1), complex if is_complex else float), 1))


@pytest.mark.parametrize("error", [0.0, 0.3, 1.4, 9.0])
def test_robust_row_matches_quadrature(error, is_complex):
    z, tau = (0.5 - 0.2j if is_complex else 0.5), 0.1
    y = z + error * (0.6 + 0.8j if is_complex else 1)

    def log_likelihood(u, scales=slice(None)):
        each = log_normal(y - u[:, None], VARIANCES[scales], is_complex)
        return logsumexp(each, axis=1, b=SHARES[scales])

    found, p_outlier = one_row(is_complex).robust(np.array([y]), z, tau, VARIANCES, SHARES)
    expected = quadrature(log_likelihood, z, tau, is_complex)
    assert_matches(found, expected, z, tau, is_complex, log_normal(0, 1, is_complex))
    good = quadrature(lambda u: log_likelihood(u, slice(2)), z, tau, is_complex)[0]
    assert_allclose(p_outlier, 1 - np.exp(good - expected[0]), atol=1e-6)


@pytest.mark.parametrize("margin", [-3.0, -0.4, 0.0, 0.7])
def test_binary_row_matches_quadrature(margin, is_complex):
    y, z = (1 - 1j, margin - 0.3j) if is_complex else (-1.0, -margin)
    tau, noise = 0.5, 0.2

    def log_likelihood(u):
        if not is_complex:
            return log_ndtr(y * u / np.sqrt(noise))
        return log_ndtr(np.array([u.real, -u.imag]) / np.sqrt(noise / 2)).sum(axis=0)

    found = one_row(is_complex).binary(np.array([y]), z, tau, noise)
    assert_matches(found, quadrature(log_likelihood, z, tau, is_complex), z, tau, is_complex, 0)


def spoiled(seed, M=110, size=6.0, snr=25, **recipe):
    """A problem, its y with a twentieth of the measurements far off, and which those are."""
    p = heteroscedastic(M, 180, nonzeros=24, snr=snr, seed=seed, **recipe)
    rng = np.random.default_rng(seed)
    bad = rng.permutation(np.arange(p.y.size) % 20 == 0).reshape(p.y.shape)
    return p, p.y + size * p.y.std() * bad * rng.choice([-1, 1], bad.shape), bad


@pytest.mark.parametrize("size", [2, 6, 1e7])
@pytest.mark.parametrize(("M", "route"), [(110, "auto"), (160, "probed"), (300, "auto")])
def test_the_default_finds_gross_errors_unasked(M, route, size, is_complex):
    p, y, bad = spoiled(1, M, size, is_complex=is_complex)
    fit = divsbl.solve(p.Phi, y, linear_step=route)
    assert np.array_equal(fit.p_outlier > 0.9, bad)
    assert nmse(fit.x, p.x) < 1.3 * nmse(divsbl.solve(p.Phi[~bad], y[~bad]).x, p.x)
    assert 0.5 < fit.noise_var / p.noise_var < 1.5


def test_gross_errors_alone_leave_the_answer_exact():
    p, y, _ = spoiled(0, snr=None)
    assert nmse(divsbl.solve(p.Phi, y).x, p.x) < 1e-15


@pytest.mark.parametrize("T", [4, 150])
@pytest.mark.parametrize("likelihood", [None, "robust"])
def test_joint_signals_each_have_their_own_outliers(T, likelihood):
    p, rng = heteroscedastic(60, 90, nonzeros=12), np.random.default_rng(0)
    X, bad = p.x[:, None] * rng.standard_normal((90, T)), rng.random((60, T)) < 0.05
    Y = p.Phi @ X
    Y += Y.std() * (0.03 * rng.standard_normal(Y.shape) + 6 * bad)
    fit = divsbl.solve(p.Phi, Y, joint=True, likelihood=likelihood)
    assert np.mean((fit.p_outlier > 0.9) != bad) < 0.002
    assert nmse(fit.x, X) < 1e-3


@pytest.mark.parametrize("degrees", [1.5, 3])
def test_heavy_tails_cost_little_more_than_if_they_were_known(degrees):
    errors = []
    for rng in map(np.random.default_rng, range(20)):
        Phi, x = rng.standard_normal((400, 10)), rng.standard_normal(10)
        y, known = Phi @ x + 0.1 * rng.standard_t(degrees, 400), x
        for _ in range(30):  # maximum likelihood, by reweighted least squares
            weighted = Phi.T / (degrees + ((y - Phi @ known) / 0.1) ** 2)
            known = np.linalg.solve(weighted @ Phi, weighted @ y)
        errors.append([nmse(divsbl.solve(Phi, y).x, x), nmse(known, x)])
    assert_allclose(*np.mean(errors, axis=0), rtol=0.1)


def test_gaussian_noise_is_left_alone():
    fits = [divsbl.solve(p.Phi, p.y) for p in (heteroscedastic(seed=s) for s in range(200))]
    assert sum(fit.p_outlier is not None for fit in fits) <= 1


def test_gross_errors_are_found_beside_a_stated_noise():
    p, y, bad = spoiled(0)
    assert np.array_equal(divsbl.solve(p.Phi, y, noise_var=p.noise_var).p_outlier > 0.9, bad)


@pytest.mark.parametrize("likelihood", [None, "robust"])
@pytest.mark.parametrize("name", ["runs", "comb"])
def test_a_signals_strongest_frequencies_are_not_outliers(name, likelihood):
    for rng in map(np.random.default_rng, range(1, 4)):
        Phi = np.fft.fft(np.eye(256))[np.r_[:3, 3 + rng.permutation(253)[:130]]]
        x = 1.0 * (np.arange(256) // (16 if name == "runs" else 1) % 16 == 5)
        y = Phi @ x + 0.03 * rng.standard_normal(266).view(complex)
        assert nmse(divsbl.solve(Phi, y, likelihood=likelihood).x, x) < 0.01


@pytest.mark.parametrize("kind", ["halves", "rare ones", "mostly zeros"])
def test_repeated_values_are_no_proof_of_no_noise(kind):
    rng = np.random.default_rng(0)
    Phi = np.c_[rng.integers(2, size=(600, 2)), np.ones(600)]
    y = {
        "halves": Phi[:, 0] + rng.integers(2, size=600),
        "rare ones": 1.0 * (rng.random(600) < 0.05 + 0.2 * Phi[:, 0]),
        "mostly zeros": rng.exponential(size=600) * (rng.random(600) < 0.1 + 0.3 * Phi[:, 0]),
    }[kind]
    fit = divsbl.solve(Phi, y)
    assert fit.p_outlier is None
    assert_allclose(fit.x[0], np.linalg.lstsq(Phi, y)[0][0], rtol=0.15)
    if kind == "halves":
        assert divsbl.solve(Phi, y, likelihood="robust").noise_var > 0.1


def test_noise_that_swamps_a_tall_problem_is_learned_and_its_outliers_found():
    for rng in map(np.random.default_rng, range(5)):
        Phi, x = rng.standard_normal((200, 10)), rng.standard_normal(10) / 3
        noise = rng.normal(0, np.where(np.arange(200) % 20, 0.05, 8))
        white = divsbl.solve(Phi, Phi @ x + noise, likelihood="gaussian")
        assert_allclose(white.noise_var, np.mean(noise**2), rtol=0.15)
        assert nmse(divsbl.solve(Phi, Phi @ x + noise).x, x) < 1e-3


def test_gaussian_can_be_insisted_on_and_zero_has_no_outliers():
    p, y, _ = spoiled(0)
    assert divsbl.solve(p.Phi, y, likelihood="gaussian").p_outlier is None
    assert divsbl.solve(p.Phi, 0 * y, likelihood="robust").p_outlier.tolist() == [0] * len(y)


def signs_of(y):
    return np.sign(y.real) + 1j * np.sign(y.imag) if np.iscomplexobj(y) else np.sign(y)


@pytest.mark.parametrize("route", ["exact", "probed"])
def test_signs_give_the_direction_of_x(route, is_complex):
    p = heteroscedastic(300, 160, nonzeros=20, snr=30, is_complex=is_complex)

    def error(**options):
        x = divsbl.solve(p.Phi, signs_of(p.y), linear_step=route, **options).x
        return nmse(x / np.linalg.norm(x), p.x / np.linalg.norm(p.x))

    assert error(likelihood="binary") < 0.5 * error()


def test_a_stated_noise_gives_signs_their_unit():
    p = heteroscedastic(2000, 30, nonzeros=10, snr=5)
    fit = divsbl.solve(p.Phi, p.y > 0, likelihood="binary", noise_var=p.noise_var)
    assert nmse(fit.x, p.x) < 0.02
    assert 0.3 < np.sum((fit.x - p.x) ** 2) / np.sum(fit.std**2) < 5


def test_a_weight_is_a_repeat():
    p, counts = heteroscedastic(150, 30, nonzeros=10, snr=8), 1 + np.arange(150) % 3
    options = {"likelihood": "binary", "tol": 1e-10, "scale": "same"}
    weighted = divsbl.solve(p.Phi, p.y > 0, weights=counts, **options)
    repeated = divsbl.solve(p.Phi.repeat(counts, 0), p.y.repeat(counts) > 0, **options)
    assert nmse(weighted.x, repeated.x) < 1e-4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": np.ones(3)}, "needs likelihood='binary'"),
        ({"likelihood": "binary", "weights": [1, 0, 1]}, "above 0 for each of the 3"),
        ({"likelihood": "binary", "noise_var": 0}, "unit of x"),
    ],
)
def test_options_that_do_not_fit_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        divsbl.solve(np.eye(3), [1, -1, 1], **options)


@pytest.mark.parametrize("M", [120, 301])
def test_codes_in_an_integer_y_are_outliers(M):
    rng, x = np.random.default_rng(0), np.r_[np.ones(4), np.zeros(36)]
    Phi = rng.standard_normal((M, 40))
    y = np.where(np.arange(M) < 6, 999, np.round(Phi @ x + rng.normal(0, 0.2, M))).astype(int)
    order = np.argsort(y)
    fit = divsbl.solve(Phi[order], y[order])
    assert np.array_equal(fit.p_outlier > 0.999, y[order] == 999)
    assert nmse(fit.x, x) < 5e-3


def test_rounded_readings_keep_their_outliers():
    for rng in map(np.random.default_rng, range(5)):
        Phi, x = rng.standard_normal((200, 10)), rng.standard_normal(10) / 3
        errors = np.where(np.arange(200) % 12, 0, rng.choice([-0.8, 0.8], 200))
        fit = divsbl.solve(Phi, (Phi @ x + rng.normal(0, 0.05, 200) + errors).round(1))
        assert np.array_equal(fit.p_outlier > 0.99, errors != 0)


def test_outliers_among_near_parallel_columns_leave_a_few_effects():
    Phi, errors = np.exp(-((np.linspace(0, 120, 60)[:, None] - np.arange(120)) ** 2) / 50), []
    for rng in map(np.random.default_rng, range(8)):
        clean = Phi[:, [15, 45, 75, 105]] @ rng.uniform(1, 2, 4)
        y = np.where(rng.permutation(60) < 6, -999, clean + 0.01 * rng.standard_normal(60))
        fit = divsbl.solve(Phi, y)
        errors.append(nmse(Phi @ fit.x, clean))
        assert len(fit.credible_sets()) == 4
    assert max(errors) < 1e-4


@pytest.mark.parametrize("mean", [0.1, 1, 4])
def test_counts_have_no_outliers(mean):
    for rng in map(np.random.default_rng, range(10)):
        Phi = np.c_[np.ones(300), rng.standard_normal((300, 8))]
        y = rng.poisson(mean * np.exp(Phi[:, 1:4] @ [0.5, -0.4, 0.3]))
        assert divsbl.solve(Phi, y).p_outlier is None


def test_heavy_tails_are_found_in_a_wide_problem_that_can_absorb_them():
    ratios = []
    for seed in range(40):
        p, rng = heteroscedastic(snr=None, seed=seed), np.random.default_rng(seed)
        y = p.y + 0.05 * p.y.std() * rng.standard_t(1.5, len(p.y))
        errors = [nmse(divsbl.solve(p.Phi, y, likelihood=k).x, p.x) for k in (None, "robust")]
        ratios.append(errors[0] / errors[1])
    assert np.mean(np.log(ratios)) < np.log(1.2)
