import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.fft import dct

import divsbl
from divsbl.datasets import heteroscedastic, homoscedastic, measure
from divsbl.metrics import nmse


def mean_error(problems, options=lambda p: {"L": p.L}):
    return np.mean([nmse(divsbl.solve(p.Phi, p.y, **options(p)).x, p.x) for p in problems])


@pytest.mark.filterwarnings("ignore::divsbl.ConvergenceWarning")
@pytest.mark.parametrize("M", [20, 60])
@pytest.mark.parametrize(("route", "rtol"), [("exact", 1e-5), ("probed", 0.05)])
def test_first_linear_step_is_ridge_regression(normal, M, route, rtol):
    Phi, y = normal(M, 40), normal(M)
    Phi /= np.linalg.norm(Phi, axis=0)
    fit = divsbl.solve(Phi, y, noise_var=0.5, max_iter=1, linear_step=route)
    v = np.linalg.norm(y) ** 2 / 40
    expected = v * Phi.conj().T @ np.linalg.solve(v * Phi @ Phi.conj().T + 0.5 * np.eye(M), y)
    assert nmse(fit.x, expected) < rtol**2


@pytest.mark.parametrize("generate", [heteroscedastic, homoscedastic])
def test_beats_algorithm_1(generate, is_complex):
    problems = [generate(seed=seed, is_complex=is_complex) for seed in range(10)]
    paper = mean_error(problems, lambda p: {"L": p.L, "method": "em"})
    assert mean_error(problems) < (0.75 if is_complex else 0.5) * paper


def test_the_block_length_hardly_matters():
    problems = [heteroscedastic(seed=seed) for seed in range(20)]
    errors = [mean_error(problems, lambda p, L=L: {"L": L}) for L in (1, 3, 18, 54, 162)]
    assert max(errors) < 1.2 * min(errors)


@pytest.mark.parametrize("noise_var", [None, 0])
def test_noiseless_problems_are_solved_exactly(noise_var, is_complex):
    for seed in range(30):
        p = heteroscedastic(snr=None, seed=seed, is_complex=is_complex)
        assert nmse(divsbl.solve(p.Phi, p.y, noise_var=noise_var).x, p.x) < 1e-15


@pytest.mark.parametrize("size", [1e3, 1e6, 1e8])
def test_one_huge_entry_does_not_hide_the_rest(size):
    errors = []
    for seed in range(10):
        p = heteroscedastic(snr=25, seed=seed)
        fit = divsbl.solve(p.Phi, p.y + size * abs(p.x).max() * p.Phi[:, 0])
        errors.append(nmse(fit.x[1:], p.x[1:]))
    assert np.mean(errors) < 0.01


@pytest.mark.parametrize(
    ("M", "N", "runs", "length"), [(10, 200, 1, 1), (40, 256, 5, 1), (50, 2000, 1, 8)]
)
def test_far_more_columns_than_rows(M, N, runs, length):
    for seed in range(40):
        rng, x = np.random.default_rng(seed), np.zeros(N)
        for start in rng.integers(0, N - length, runs):
            x[start : start + length] = rng.standard_normal(length)
        p = measure(x, M, snr=20, seed=rng)
        assert nmse(divsbl.solve(p.Phi, p.y).x, x) < 0.1


def test_true_knowledge_does_not_hurt():
    problems = [heteroscedastic(seed=seed) for seed in range(40)]
    untold = mean_error(problems)
    assert mean_error(problems, lambda p: {"L": p.L, "noise_var": p.noise_var}) < untold
    assert (
        mean_error(problems, lambda p: {"groups": np.cumsum(np.diff(p.x != 0, prepend=0) != 0)})
        < untold
    )


def test_stating_no_noise_does_not_hurt_a_compressible_signal():
    ecg = pytest.importorskip("pywt").data.ecg()
    problems = [
        measure(x, 128, snr=None, seed=start)
        for start in range(0, 768, 48)
        for x in [dct(ecg[start : start + 256].astype(float), norm="ortho")]
    ]
    assert mean_error(problems, lambda p: {"noise_var": 0}) < 1.05 * mean_error(problems)


def test_error_bars_can_be_believed():
    spread, noise, covered = [], [], []
    for seed in range(40):
        for p in (heteroscedastic(seed=seed, **k) for k in ({}, {"snr": 25}, {"M": 300})):
            fit = divsbl.solve(p.Phi, p.y, p.L)
            spread.append((fit.std**2).sum() / ((fit.x - p.x) ** 2).sum())
            noise.append(fit.noise_var / p.noise_var)
            covered.append((abs(fit.x - p.x) <= 2 * fit.std)[p.x != 0])
    assert 0.85 < np.median(spread) < 1.2
    assert 0.9 < np.median(noise) < 1.1
    assert np.mean(covered) > 0.9


@pytest.mark.parametrize("shape", [(20, 128), (80, 162), (300, 162)])
def test_pure_noise_is_left_as_noise(shape):
    found, explained = [], []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        Phi, y = rng.standard_normal(shape), rng.standard_normal(shape[0])
        fit = divsbl.solve(Phi, y)
        found.append((fit.p_nonzero > 0.95).sum())
        explained.append(((Phi @ fit.x) ** 2).sum() / (y**2).sum())
    assert np.mean(found) < 1
    assert np.mean(explained) < 0.2


def test_joint_signals_share_a_support(normal):
    Phi, x = normal(16, 80), np.zeros((80, 1)) * normal(1, 8)
    x[[5, 6, 7, 30, 31, 50, 51, 52, 70]] = normal(9, 8)
    y = Phi @ x + 0.05 * normal(16, 8)
    fit = divsbl.solve(Phi, y, joint=True)
    assert fit.x.shape == fit.std.shape == fit.p_nonzero.shape == (80, 8)
    assert fit.gamma.shape == (80,)
    assert nmse(fit.x, x) < 0.01 < nmse(divsbl.solve(Phi, y).x, x)


def test_fields_describe_the_signal():
    p = homoscedastic(snr=25)
    fit, on = divsbl.solve(p.Phi, p.y, 10), p.x != 0
    assert np.mean((fit.p_nonzero > 0.5) == on) > 0.95
    assert fit.gamma[on].mean() > 100 * fit.gamma[~on].mean()
    busiest = fit.B[abs(p.x).argmax() // 10]
    assert busiest[1, 0] > 0.8
    assert_allclose(busiest[:, 0], busiest[1, 0] ** np.arange(10))


def test_two_close_bearings():
    rng, grid = np.random.default_rng(0), np.arange(-90, 91)
    Phi = np.exp(1j * np.pi * np.outer(np.arange(24), np.sin(np.deg2rad(grid))))
    y = Phi[:, [90, 97]] @ [1, 1j] + 0.05 * rng.standard_normal((24, 2)) @ [1, 1j]
    fit = divsbl.solve(Phi, y)
    assert sorted(grid[np.argsort(-abs(fit.x))[:2]]) == [0, 7]
    assert (fit.p_nonzero[np.isin(grid, [0, 7])] > 0.5).all()


def test_a_tight_tolerance_reaches_the_same_answer():
    p = heteroscedastic()
    usual, tight = divsbl.solve(p.Phi, p.y), divsbl.solve(p.Phi, p.y, tol=1e-8)
    assert tight.n_iter > usual.n_iter
    assert nmse(tight.x, p.x) == pytest.approx(nmse(usual.x, p.x), rel=0.2)


def test_init_halves_the_iterations_on_a_slow_stream():
    rows = []
    for seed in range(5):
        p, rng, warm = heteroscedastic(snr=20, seed=seed), np.random.default_rng(seed), None
        x = p.x
        for frame in range(8):
            x = x * (1 + 0.02 * rng.standard_normal(len(x)))
            y = p.Phi @ x + np.sqrt(p.noise_var) * rng.standard_normal(len(p.y))
            cold, warm = divsbl.solve(p.Phi, y), divsbl.solve(p.Phi, y, init=warm)
            if frame:
                rows.append([[fit.n_iter, nmse(fit.x, x)] for fit in (cold, warm)])
    cold, warm = np.mean(rows, axis=0)
    assert warm[0] <= 0.5 * cold[0]
    assert warm[1] <= 1.02 * cold[1]


@pytest.mark.parametrize("method", ["ep", "omp"])
@pytest.mark.parametrize("factor", [0, 1, 1e100])
def test_an_unrelated_init_does_no_harm(method, factor):
    p = heteroscedastic(signals=2)
    init = divsbl.solve(p.Phi, factor * p.y[:, 0], method=method)
    assert_allclose(divsbl.solve(p.Phi, p.y[:, 1], init=init).x, divsbl.solve(p.Phi, p.y[:, 1]).x)


def test_large_matrix_gets_the_exact_routes_error_in_bounded_memory(is_complex):
    p = heteroscedastic(450, 1200, nonzeros=160, snr=20, is_complex=is_complex)
    tracemalloc.start()
    fit = divsbl.solve(p.Phi, p.y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * p.Phi.nbytes
    assert nmse(fit.x, p.x) < 1.03 * nmse(divsbl.solve(p.Phi, p.y, linear_step="exact").x, p.x)


@pytest.mark.parametrize("shape", [(12, 10), (22, 20), (31, 30)])
def test_a_few_spare_rows_show_that_a_dense_x_has_no_noise(shape):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        Phi, x = rng.standard_normal(shape), rng.standard_normal(shape[1])
        assert nmse(divsbl.solve(Phi, Phi @ x).x, x) < 1e-9


@pytest.mark.parametrize(("noise", "most"), [(0, 1e-20), (1e-3, 1e-5), (0.03, 2e-3)])
def test_denoising_waits_for_the_noise_to_settle(noise, most):
    rng, x = np.random.default_rng(0), np.zeros(512)
    x[100:150] = rng.standard_normal(50)
    assert nmse(divsbl.solve(np.eye(512), x + noise * rng.standard_normal(512)).x, x) < most


@pytest.mark.parametrize("route", ["exact", "probed"])
def test_stated_noise_that_no_x_can_meet(route):
    p = heteroscedastic(snr=None)
    Phi = np.vstack([p.Phi, p.Phi])
    y = Phi @ p.x + 0.01 * np.random.default_rng(0).standard_normal(160)
    assert nmse(divsbl.solve(Phi, y, noise_var=0, linear_step=route).x, p.x) < 1e-4


def test_zero_signals_leave_a_joint_problem_alone():
    p, seen = heteroscedastic(), []
    alone, Y = divsbl.solve(p.Phi, p.y), p.y[:, None] * [0, 1, 0]
    fit = divsbl.solve(p.Phi, Y, joint=True, callback=seen.append)
    assert_allclose(fit.x, alone.x[:, None] * [0, 1, 0])
    assert (fit.noise_var, seen[0].std.shape) == (alone.noise_var, (162, 3))
    assert divsbl.solve(p.Phi, Y, joint=True, init=fit).n_iter < fit.n_iter


def test_wide_kernels_fit_a_smooth_curve_and_still_resolve_spikes():
    t, smooth, spiky = np.linspace(-10, 10, 100), [], []
    Phi = np.exp(-((t[:, None] - t) ** 2) / 8)
    for seed in range(20):
        rng, curve = np.random.default_rng(seed), np.sinc(t / np.pi)
        smooth.append(
            nmse(Phi @ divsbl.solve(Phi, curve + 0.1 * rng.standard_normal(100)).x, curve)
        )
        fit = divsbl.solve(Phi, Phi[:, 30] - Phi[:, 60] + 0.01 * rng.standard_normal(100))
        spiky.append(abs(fit.x[np.r_[28:33, 58:63]]).sum() / abs(fit.x).sum())
    assert np.mean(smooth) < 0.009
    assert np.mean(spiky) > 0.8


def test_many_scattered_signs_are_not_taken_for_noise():
    solved = []
    for seed in range(20):
        rng, x = np.random.default_rng(seed), np.zeros(162)
        x[rng.choice(162, 24, replace=False)] = rng.choice([-1, 1], 24)
        p = measure(x, 80, snr=None, seed=rng)
        solved.append(nmse(divsbl.solve(p.Phi, p.y).x, x) < 1e-9)
    assert sum(solved) >= 19
