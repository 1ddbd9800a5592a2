"""`solve(..., basis="edges")`, as a user sees it."""

import numpy as np
import pylops
import pytest
import pywt
from numpy.testing import assert_allclose, assert_array_equal
from scipy import fft, ndimage, sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator

import divsbl
from divsbl.metrics import nmse

PHOTO = pywt.data.camera().reshape(64, 8, 64, 8).mean(axis=(1, 3)) / 255
SMALL = PHOTO[10:26, 20:34]


def solve(Phi, y, shape=None, **options):
    return divsbl.solve(Phi, y, shape=shape, basis="edges", **options)


def noisy(clean, deviation, seed=0):
    parts = np.array(clean).ravel().view(float)
    parts = parts + np.random.default_rng(seed).normal(0, deviation, parts.shape)
    return parts.view(clean.dtype)


def restriction(kept):
    return sparse.eye_array(kept.size, format="csr")[np.flatnonzero(kept)]


def coverage(fit, truth, where=...):
    return np.mean((np.abs(fit.x - truth.ravel()) <= 2 * fit.std)[where])


@pytest.fixture(scope="module")
def small():
    """A dense Phi, its y, and their result."""
    Phi = np.random.default_rng(0).standard_normal((120, SMALL.size))
    y = noisy(Phi @ SMALL.ravel(), 0.2)
    return Phi, y, solve(Phi, y, SMALL.shape)


def test_the_result(small):
    *_, fit = small
    assert (fit.model, fit.method, fit.converged) == ("edges", "ep", True)
    assert fit.x.shape == fit.std.shape == (SMALL.size,)
    assert nmse(fit.x, SMALL.ravel()) < 0.03


@pytest.mark.parametrize("form", [sparse.coo_array, aslinearoperator, pylops.MatrixMult])
def test_every_form_of_phi_agrees(small, form):
    Phi, y, fit = small
    assert_allclose(solve(form(Phi), y, SMALL.shape).x, fit.x, atol=1e-3)


@pytest.mark.parametrize(("a", "b", "offset"), [(1e-170, 1, 0), (1e100, 1e120, 0), (1, 1, 1e7)])
def test_units_and_an_offset_change_nothing(small, a, b, offset):
    Phi, y, fit = small
    other = solve(a * Phi, b * (y + offset * Phi.sum(axis=1)), SMALL.shape)
    assert_allclose(other.x * a / b - offset, fit.x, atol=2e-3)
    assert_allclose(other.std * a / b, fit.std, rtol=0.02)
    assert other.noise_var / b**2 == pytest.approx(fit.noise_var, rel=0.02)


@pytest.mark.parametrize("mean", [1, 30])
def test_patterns_with_a_mean_serve_as_well(small, mean):
    Phi, y, fit = small
    other = solve(Phi + mean, y + mean * SMALL.sum(), SMALL.shape)
    assert nmse(other.x, SMALL.ravel()) < 1.5 * nmse(fit.x, SMALL.ravel())


@pytest.mark.parametrize("deviation", [0.04, 0.1, 0.4])
def test_denoising_learns_the_noise(deviation):
    Phi, y = sparse.eye_array(PHOTO.size), noisy(PHOTO, deviation)
    learned, told = solve(Phi, y, PHOTO.shape), solve(Phi, y, PHOTO.shape, noise_var=deviation**2)
    assert learned.noise_var == pytest.approx(deviation**2, rel=0.25)
    assert told.noise_var == deviation**2
    for fit in (learned, told):
        assert nmse(fit.x, PHOTO.ravel()) < 0.45 * nmse(y, PHOTO.ravel())
        assert 0.88 < coverage(fit, PHOTO) < 0.997


def test_a_stated_noise_of_zero_keeps_the_measured_pixels():
    kept = np.random.default_rng(0).random(PHOTO.shape) < 0.5
    fit = solve(restriction(kept), PHOTO[kept], PHOTO.shape, noise_var=0)
    assert_allclose(fit.x[kept.ravel()], PHOTO[kept], atol=5e-3)
    assert nmse(fit.x, PHOTO.ravel()) < 0.007


def test_deblurring_takes_few_products():
    calls = []

    def blur(x):
        calls.append(1)
        return ndimage.gaussian_filter(x.reshape(PHOTO.shape), 1.3)

    y = noisy(blur(PHOTO), 0.003)
    fit = solve(LinearOperator((PHOTO.size,) * 2, blur, blur, dtype=float), y, PHOTO.shape)
    assert nmse(fit.x, PHOTO.ravel()) < 0.35 * nmse(y, PHOTO.ravel())
    assert len(calls) < 400


def test_mri_gains_from_a_smooth_phase_and_not_from_the_rows_of_a_mask():
    rng, frequency = np.random.default_rng(0), fft.fftfreq(64)
    mask = (rng.random((64, 64)) < 0.1 / (np.hypot(frequency, frequency[:, None]) + 0.02)).ravel()
    Phi = pylops.Diagonal(mask + 0j) @ pylops.signalprocessing.FFT2D((64, 64), norm="ortho")
    phase = np.exp(3j * np.linspace(0, 1, 64) ** 2)
    y = mask * noisy(Phi @ (PHOTO * phase).ravel(), 0.03)
    masked = solve(Phi, y, PHOTO.shape)
    dropped = solve(
        pylops.Restriction(4096, np.flatnonzero(mask), dtype=complex) @ Phi, y[mask], (64, 64)
    )
    assert masked.noise_var == pytest.approx(dropped.noise_var, rel=0.2)
    assert masked.noise_var == pytest.approx(2 * 0.03**2, rel=0.4)
    error = masked.x.reshape(64, 64) / phase - PHOTO
    assert np.mean(error.imag**2) < 0.3 * np.mean(error.real**2) < 0.3 * 0.005 * np.mean(PHOTO**2)


def test_a_hole_is_filled_from_its_own_side_with_wide_error_bars():
    """Wrapping round would pull the hole at the dark edge toward the bright edge."""
    image, kept = np.outer(np.ones(40), np.arange(40) >= 20) * 1.0, np.ones((40, 40), bool)
    kept[:, :8] = False
    for turn in (np.asarray, np.transpose):
        truth, seen = turn(image), turn(kept)
        fit = solve(restriction(seen), noisy(truth[seen], 0.01), (40, 40))
        hole = ~seen.ravel()
        assert np.abs(fit.x[hole]).max() < 0.05
        assert fit.std[hole].mean() > 5 * fit.std[~hole].mean()


@pytest.mark.parametrize("seed", range(4))
def test_a_staircase_and_a_smooth_signal(seed):
    rng, t = np.random.default_rng(seed), np.arange(200)
    Phi, stairs = rng.standard_normal((70, 200)), np.repeat(rng.normal(size=8), 25)
    assert nmse(solve(Phi, Phi @ stairs).x, stairs) < 1e-6
    wave = np.sin(t / rng.uniform(8, 20))
    assert nmse(solve(Phi, Phi @ (1000 + wave)).x - 1000, wave) < 1e-4
    assert nmse(solve(Phi, noisy(Phi @ wave, 0.5)).x, wave) < 0.015


@pytest.mark.parametrize("shape", [(12, 13, 14), (24, 25, 3), (1, 30, 31), (2, 300), (700, 1)])
def test_any_shape_is_denoised(shape, is_complex):
    image = (np.indices(shape).sum(axis=0) > sum(shape) / 2) * (1j if is_complex else 1.0)
    y = noisy(image, 0.1)
    fit = solve(sparse.eye_array(image.size), y, shape)
    assert nmse(fit.x, image.ravel()) < 0.35 * nmse(y, image.ravel())


@pytest.mark.parametrize("N", [1, 2, 3, 5])
def test_the_smallest_problems_match_least_squares(N, normal):
    Phi, x = normal(30, N), normal(N)
    assert_allclose(solve(Phi, Phi @ x).x, x, atol=1e-3)


def test_a_constant_image_and_no_data_at_all(small):
    Phi, y, _ = small
    assert_allclose(solve(Phi, Phi.sum(axis=1), SMALL.shape).x, 1, rtol=1e-9)
    for fit in (solve(Phi, 0 * y, SMALL.shape), solve(0 * Phi, y, SMALL.shape)):
        assert fit.model == "edges"
        assert not fit.x.any()


def test_a_batch_is_its_signals_one_by_one(small):
    Phi, y, fit = small
    batch = solve(Phi, np.c_[y, 0 * y, -y], SMALL.shape, n_jobs=2)
    assert_array_equal(batch.x[:, 0], fit.x)
    assert_array_equal(batch.signal(0).std, fit.std)
    assert_allclose(batch.x[:, 1:], np.c_[0 * fit.x, -fit.x], atol=1e-3)


def test_a_callback_sees_every_iterate_and_changes_none(small, capsys):
    Phi, y, fit = small
    history = []
    assert_array_equal(solve(Phi, y, SMALL.shape, callback=history.append, progress=True).x, fit.x)
    assert [step.n_iter for step in history] == list(range(1, fit.n_iter + 1))
    assert f"{fit.n_iter}it" in capsys.readouterr().err
    with pytest.warns(divsbl.ConvergenceWarning):
        assert_array_equal(solve(Phi, y, SMALL.shape, max_iter=2).x, history[1].x)


def test_an_interrupt_in_a_product_gets_out(small):
    Phi, y, _ = small
    calls = iter(range(40))

    def forward(x):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return Phi @ x

    with pytest.raises(KeyboardInterrupt):
        solve(LinearOperator(Phi.shape, forward, Phi.T.dot, dtype=float), y, SMALL.shape)


@pytest.mark.parametrize(
    "option", [{"joint": True}, {"L": 4}, {"nonnegative": True}, {"likelihood": "robust"}]
)
def test_other_options_are_refused_by_name(small, option):
    with pytest.raises(TypeError, match=f"edges.*{next(iter(option))}"):
        solve(*small[:2], SMALL.shape, **option)


def test_a_volume_that_is_too_large_is_refused(monkeypatch):
    monkeypatch.setattr("divsbl._input.checks.MEMORY_LIMIT", 2**20)
    with pytest.raises(divsbl.TooLargeError, match="slice by slice"):
        solve(np.ones((1, 1000)), [1j], (10, 10, 10))
