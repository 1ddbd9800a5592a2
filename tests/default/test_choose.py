"""The default is never silently wrong: it tests its model, its scale and its rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.fft import dct, idct
from scipy.linalg import hadamard
from scipy.ndimage import gaussian_filter, gaussian_filter1d
from scipy.sparse.linalg import LinearOperator

import divsbl
from accuracy import awkward
from divsbl.datasets import heteroscedastic
from divsbl.metrics import nmse


@pytest.mark.parametrize("case", awkward.CASES, ids=lambda case: case.__name__)
def test_awkward_input_gets_the_right_answer(case):
    error, right = np.mean([case(np.random.default_rng(seed)) for seed in range(50, 58)], axis=0)
    assert error < 1.3 * right + 1e-6


@pytest.mark.parametrize("seed", [124, 157, 170, 180])
def test_effects_that_cancel_under_a_large_mean_are_found(seed):
    error, centred = awkward.large_mean(np.random.default_rng(seed))
    assert error < 2 * centred


def test_a_line_through_years():
    t = np.arange(2000, 2021.0)
    assert_allclose(divsbl.solve(np.c_[np.ones(21), t], t - 2010).x, [-2010, 1], rtol=1e-6)


@pytest.mark.parametrize("options", [{"likelihood": "robust"}, {"nonnegative": True}], ids=str)
@pytest.mark.parametrize("seed", range(4))
def test_a_line_through_years_under_other_models(options, seed):
    t, rng = np.arange(2000, 2006.0), np.random.default_rng(seed)
    y = t - 2003 + 0.02 * rng.standard_normal(6)
    assert_allclose(divsbl.solve(np.c_[-np.ones(6), t], y, **options).x, [2003, 1], rtol=0.05)


def test_a_threshold_in_years_is_found_from_signs():
    t = np.random.default_rng(0).integers(1990, 2025, 100)
    Phi = np.c_[np.ones(100), t]
    assert (
        np.mean((Phi @ divsbl.solve(Phi, t > 2007, likelihood="binary").x > 0) == (t > 2007)) > 0.95
    )


@pytest.mark.parametrize("groups", [None, np.arange(20) // 2], ids=["plain", "groups"])
def test_a_running_sum_without_noise_is_not_taken_for_a_few_steps(groups):
    Phi, X = np.tril(np.ones((20, 20))), np.random.default_rng(0).standard_normal((30, 20))
    assert np.mean([nmse(divsbl.solve(Phi, Phi @ x, groups=groups).x, x) < 1e-6 for x in X]) > 0.85


def test_a_free_level_does_not_turn_signal_into_noise():
    x = 5 + np.random.default_rng(0).standard_normal(40)
    assert_allclose(divsbl.solve(np.eye(40), x).x, x)


@pytest.mark.parametrize("seed", range(6))
def test_many_signals_that_are_alike_do_not_vouch_for_faint_columns(seed):
    rng, X = np.random.default_rng(seed), np.zeros((120, 40))
    Phi = rng.standard_normal((60, 120)) * np.geomspace(1, 1e-6, 120)
    X[:8] = rng.standard_normal((8, 1)) * rng.normal(1, 0.5, (8, 40))
    Y = Phi @ X + 0.05 * rng.standard_normal((60, 40))
    assert nmse(divsbl.solve(Phi, Y, joint=True).x, X) < 0.02


@pytest.mark.parametrize("seed", range(4))
def test_a_small_image_is_not_taken_for_a_few_wavelets(seed):
    rng, steps = np.random.default_rng(seed), np.arange(24)
    image = np.add.outer(1.0 * (steps > 8), steps > 14).ravel()
    Phi = np.eye(576)[rng.permutation(576)[:288]]
    y = Phi @ image + 0.02 * rng.standard_normal(288)
    assert nmse(divsbl.solve(Phi, y, shape=(24, 24), basis="wavelet").x.ravel(), image) < 0.05


def test_a_stalled_run_on_a_heavy_tailed_matrix_is_soon_mended():
    rng, x = np.random.default_rng(1), heteroscedastic(200, 480, nonzeros=60).x
    Phi = (rng.random((200, 480)) < 0.07) * rng.lognormal(0, 2, (200, 480))
    assert nmse(divsbl.solve(Phi, Phi @ x).x, x) < 1e-9


def draw_problem(rng):
    """Any shape, rank, condition, column scales, offsets, noise and density."""
    M, N = np.exp(rng.uniform(np.log(20), np.log(120), 2)).round().astype(int)
    N = M if rng.random() < 0.15 else N
    U, s, Vh = np.linalg.svd(rng.standard_normal((M, N)), full_matrices=False)
    if rng.random() < 0.6:
        s = np.geomspace(1, 10 ** -rng.uniform(1, 5), len(s))
    if rng.random() < 0.25:
        s[rng.integers(len(s) // 3, len(s)) :] = 0
    Phi = U * s @ Vh
    Phi = Phi / Phi.std() + (rng.random() < 0.3) * 10 ** rng.uniform(0, 3)
    units = 10 ** ((rng.random() < 0.4) * rng.uniform(0.5, 4) * rng.uniform(-0.5, 0.5, N))
    density = 1 if rng.random() < 0.35 else rng.uniform(0.05, 1)
    x = rng.standard_normal(N) * (rng.permutation(N) < density * N)
    x += (rng.random() < 0.15) * 10 ** rng.uniform(0, 2)
    x /= units if rng.random() < 0.5 else 1
    y = Phi * units @ x
    noise = (rng.random() < 0.7) * y.std() * 10 ** -rng.uniform(0.25, 3)
    return Phi * units, y + noise * rng.standard_normal(M), x


def plain_error(Phi, y, x):
    """That of the better of least squares and ridge regression by leave-one-out error."""
    U, s, Vh = np.linalg.svd(Phi, full_matrices=False)
    penalties = s[0] ** 2 * np.geomspace(1e-14, 10, 60)
    shares, b = s**2 / (s**2 + penalties[:, None]), U.T @ y
    with np.errstate(all="ignore"):
        held_out = (((y - shares * b @ U.T) / (1 - shares @ U.T**2)) ** 2).sum(axis=1)
    ridge = s / (s**2 + penalties[np.nanargmin(held_out)]) * b @ Vh
    return min(nmse(ridge, x), nmse(np.linalg.lstsq(Phi, y)[0], x))


def test_any_problem_is_solved_about_as_well_as_by_least_squares_or_ridge():
    as_good, covered = [], []
    for seed in range(10_000, 12_000):
        Phi, y, x = draw_problem(np.random.default_rng(seed))
        fit = divsbl.solve(Phi, y)
        as_good.append(nmse(fit.x, x) <= 1e-6 + 2 * plain_error(Phi, y, x))
        covered.append(np.sum((fit.x - x) ** 2) <= 10 * np.sum(fit.std**2) + 1e-6 * x @ x)
    assert np.mean(as_good) >= 0.98
    assert np.mean(covered) >= 0.95


@pytest.mark.parametrize("seed", [10_698, 11_160, 11_387])
def test_a_chain_that_finds_x_late_forgets_its_earlier_sweeps(seed):
    Phi, y, x = draw_problem(np.random.default_rng(seed))
    assert nmse(divsbl.solve(Phi, y).x, x) < 1e-6


@pytest.mark.parametrize("rank", [200, 12], ids=["identity", "low-rank"])
def test_std_covers_what_the_data_cannot_tell(rank):
    ratios = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        Phi = np.eye(200) if rank == 200 else rng.normal(size=(90, 12)) @ rng.normal(size=(12, 200))
        x = rng.standard_normal(200)
        fit = divsbl.solve(Phi, awkward.observe(rng, Phi @ x, 15))
        ratios.append(np.sum((fit.x - x) ** 2) / np.sum(fit.std**2))
    assert np.mean(ratios) < 2


def test_model_says_what_produced_the_answer():
    rng, p = np.random.default_rng(0), heteroscedastic(snr=25)
    assert divsbl.solve(p.Phi, p.y).model == "runs"
    assert divsbl.solve(p.Phi, p.y, ordered=False).model == "scattered"
    assert divsbl.solve(p.Phi, p.Phi @ (50 + np.sin(np.arange(162) / 15))).model == "smooth"
    assert divsbl.solve(p.Phi[:, :80], p.Phi[:, :80] @ rng.standard_normal(80)).model == "dense"


def test_without_an_order_a_permutation_changes_nothing():
    p, order = heteroscedastic(snr=25), np.random.default_rng(0).permutation(162)
    fit = divsbl.solve(p.Phi, p.y, ordered=False)
    assert nmse(divsbl.solve(p.Phi[:, order], p.y, ordered=False).x, fit.x[order]) < 1e-4


def test_a_stated_scale_is_a_change_of_units():
    p, units = heteroscedastic(), 10 ** np.random.default_rng(0).uniform(-6, 6, 162)
    for plain, stated in ("columns", "columns"), ("same", 1 / units):
        expected = divsbl.solve(p.Phi, p.y, scale=plain).x
        assert nmse(divsbl.solve(p.Phi * units, p.y, scale=stated).x * units, expected) < 1e-8


@pytest.mark.filterwarnings("ignore::divsbl.ConvergenceWarning")
def test_one_more_iteration_is_never_much_worse():
    p = heteroscedastic(snr=5, seed=2)
    errors = [nmse(divsbl.solve(p.Phi, p.y, max_iter=k).x, p.x) for k in range(1, 30)]
    assert (errors / np.minimum.accumulate(errors)).max() < 1.25


def test_a_single_precision_operator_stops_at_its_rounding():
    rng, x = np.random.default_rng(0), np.zeros(8192)
    rows, x[3000:3600] = rng.permutation(8192)[:2700], rng.standard_normal(600)
    Phi = LinearOperator(
        (2700, 8192),
        matvec=lambda u: dct(u.astype("f4"), norm="ortho")[rows],
        rmatvec=lambda r: idct(np.bincount(rows, r, 8192).astype("f4"), norm="ortho"),
        dtype="f4",
    )
    fit = divsbl.solve(Phi, Phi @ x)
    assert nmse(fit.x, x) < 1e-11
    assert fit.n_iter < 100


def hilbert_order(side):
    """The flat index of each pixel along a Hilbert curve."""
    i = j = np.zeros(1, int)
    for k in 2 ** np.arange(int(np.log2(side))):
        i, j = np.r_[j, i, i + k, 2 * k - 1 - j], np.r_[i, j + k, j + k, k - 1 - i]
    return i * side + j


@pytest.mark.parametrize("seed", range(3))
def test_blobs_from_too_few_samples_do_not_run_away(seed):
    rng, H = np.random.default_rng(seed), hadamard(64) / 8
    field = gaussian_filter(rng.standard_normal((64, 64)), 4)
    x = ((field > np.quantile(field, 0.88)) * rng.normal(0.6, 0.3, (64, 64))).ravel()
    x, mixed = x[hilbert_order(64)], rng.permutation(4096)
    rows = np.r_[0, 1 + rng.permutation(4095)[:409]]
    Phi = LinearOperator(
        (410, 4096),
        matvec=lambda u: (H @ u[mixed].reshape(64, 64) @ H).ravel()[rows],
        rmatvec=lambda r: (H @ np.bincount(rows, r, 4096).reshape(64, 64) @ H).ravel()[
            np.argsort(mixed)
        ],
    )
    assert nmse(divsbl.solve(Phi, awkward.observe(rng, Phi @ x, 30)).x, x) < 0.8


def test_a_blur_composed_with_a_basis_beats_the_blurred_signal_in_few_products():
    rng, calls = np.random.default_rng(0), []
    signal = gaussian_filter1d(rng.standard_normal(8192), 1.5, mode="reflect")

    def blur(u):
        calls.append(1)
        return gaussian_filter1d(u, 2, mode="reflect", truncate=8)

    Phi = LinearOperator(
        (8192, 8192),
        matvec=lambda c: blur(idct(c, norm="ortho")),
        rmatvec=lambda r: dct(blur(r), norm="ortho"),
    )
    y = awkward.observe(rng, blur(signal), 35)
    fit = divsbl.solve(Phi, y)
    assert nmse(idct(fit.x, norm="ortho"), signal) < 0.15 * nmse(y, signal)
    assert len(calls) < 3000


def test_more_joint_signals_than_rows_are_rotated_without_loss(normal):
    Phi, X = normal(20, 60), np.zeros((60, 1)) * normal(1, 50)
    X[[7, 8, 9, 30, 41]] = normal(5, 50)
    Y, Q = Phi @ X + 0.3 * normal(20, 50), np.linalg.qr(normal(50, 50))[0]
    fit = divsbl.solve(Phi, Y, joint=True)
    assert 0.7 < np.sum(np.abs(fit.x - X) ** 2) / np.sum(fit.std**2) < 1.4
    assert nmse(divsbl.solve(Phi, Y @ Q, joint=True).x, fit.x @ Q) < 1e-4


@pytest.mark.parametrize("seed", range(3))
def test_a_matrix_with_a_few_huge_entries_does_not_leave_ep_circling(seed):
    rng = np.random.default_rng(seed)
    Phi = (rng.random((350, 800)) < 0.04) * rng.lognormal(0, 2, (350, 800))
    x = np.repeat(rng.permutation(80) < 9, 10) * rng.standard_normal(800)
    assert nmse(divsbl.solve(Phi, Phi @ x).x, x) < 1e-6
