"""What `shape`, wavelet bands, `nonnegative` and `ordered` do to a whole solve."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter

import divsbl
from divsbl.datasets import heteroscedastic, measure
from divsbl.metrics import nmse


def patches(rng, shape, share=0.15):
    """Where a smooth random field is highest."""
    field = gaussian_filter(rng.standard_normal(shape), 1.8)
    return field > np.quantile(field, 1 - share)


def error(p, **options):
    return nmse(divsbl.solve(p.Phi, p.y, **options).x, p.x)


@pytest.mark.parametrize("shape", [(24, 20), (8, 9, 7)])
@pytest.mark.parametrize("is_smooth", [False, True])
def test_a_grid_beats_a_sequence_on_patches(shape, is_smooth):
    errors = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        x = patches(rng, shape) * (1 if is_smooth else rng.standard_normal(shape))
        p = measure(1.0 * x.ravel(), 110 if is_smooth else 150, snr=20, seed=rng)
        errors.append([error(p, shape=shape), error(p)])
    grid, sequence = np.mean(errors, 0)
    assert grid < 0.75 * sequence


def test_a_grid_costs_little_on_scattered_points():
    rng = np.random.default_rng(0)
    p = measure((rng.random(480) < 0.05) * rng.standard_normal(480), 150, snr=20, seed=rng)
    assert error(p, shape=(24, 20)) < 1.2 * error(p, ordered=False)


def test_a_shape_with_one_axis_is_a_sequence():
    p = heteroscedastic()
    assert_array_equal(divsbl.solve(p.Phi, p.y, shape=(1, 162, 1)).x, divsbl.solve(p.Phi, p.y).x)


def test_zero_columns_do_not_shift_the_grid():
    """Empty places far from the patch, whether unseen or seen, should hardly matter."""
    rng, x = np.random.default_rng(0), np.zeros((20, 20))
    x[4:18, 12:15] = 1
    is_kept = np.ones(x.shape, bool)
    is_kept[:, :6] = rng.random((20, 6)) < 0.5
    p = measure(x.ravel(), 70, snr=20, seed=rng)
    fit = divsbl.solve(p.Phi * is_kept.ravel(), p.y, shape=x.shape)
    assert fit.model == "grid"
    assert not fit.x[~is_kept.ravel()].any()
    assert nmse(fit.x, p.x) < 1.5 * error(p, shape=x.shape)


def test_a_grid_takes_complex_signals_together_and_a_warm_start():
    rng = np.random.default_rng(0)
    x = patches(rng, (16, 16)).reshape(-1, 1) * (rng.standard_normal((256, 3, 2)) @ [1, 1j])
    Phi = rng.standard_normal((80, 256, 2)) @ [1, 1j]
    y = Phi @ x + 0.3 * (rng.standard_normal((80, 3, 2)) @ [1, 1j])
    cold = divsbl.solve(Phi, y, shape=(16, 16), joint=True)
    warm = divsbl.solve(Phi, y, shape=(16, 16), joint=True, init=cold)
    assert max(nmse(cold.x, x), nmse(warm.x, x)) < 2e-3
    assert warm.n_iter < cold.n_iter


def test_bands_beat_a_sequence_of_wavelet_coefficients():
    pywt = pytest.importorskip("pywt")
    image = pywt.data.camera().reshape(32, 16, 32, 16).mean((1, 3))
    p = measure(image.ravel(), 400, snr=40, seed=0)
    options = {"basis": "haar", "shape": image.shape}
    fit = divsbl.solve(p.Phi, p.y, **options)
    assert fit.model in ("grid", "pooled")  # the grid guides the variational steps too
    assert nmse(fit.x, p.x) < 0.8 * error(p, basis="haar")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shape": (9, 18), "groups": np.arange(162) // 9}, "groups"),
        ({"shape": (3, 3, 3, 6)}, "axes"),
    ],
)
def test_what_a_grid_cannot_do_is_refused(options, message):
    p = heteroscedastic()
    with pytest.raises(ValueError, match=message):
        divsbl.solve(p.Phi, p.y, **options)


@pytest.mark.parametrize(
    ("options", "M"),
    [
        ({}, 60),
        ({"ordered": False}, 85),
        ({"groups": np.arange(162) // 3}, 65),
        ({"shape": (18, 9)}, 60),
        ({"joint": True}, 48),
    ],
)
def test_nonnegative_cuts_the_error_near_the_limit_of_recovery(options, M):
    errors = []
    for seed in range(6):
        rng, x = np.random.default_rng(seed), abs(heteroscedastic(seed=seed).x)
        x = x[:, None] * rng.exponential(size=(162, 2)) if "joint" in options else x
        Phi = rng.standard_normal((M, 162))
        y = Phi @ x
        y += 0.1 * y.std() * rng.standard_normal(y.shape)
        fit = divsbl.solve(Phi, y, nonnegative=True, **options)
        assert fit.x.min() >= 0
        errors.append([nmse(fit.x, x), nmse(divsbl.solve(Phi, y, **options).x, x)])
    bounded, free = np.mean(errors, 0)
    assert bounded < 0.8 * free


def test_nonnegative_is_exact_without_noise_and_safe_when_wrong():
    p = heteroscedastic()
    x = abs(p.x)
    assert_allclose(divsbl.solve(p.Phi, p.Phi @ x, nonnegative=True).x, x, atol=1e-5 * x.max())
    Phi = np.random.default_rng(0).standard_normal((60, 10))
    x = np.r_[1, 2, 3, -1, -2, np.zeros(5)]
    wrong = divsbl.solve(Phi, Phi @ x, nonnegative=True)
    assert wrong.x.min() >= 0
    assert np.linalg.norm(Phi @ (wrong.x - x)) < np.linalg.norm(Phi @ x.clip(max=0))
