"""With no options, no method may take signal for noise, nor rounding or repeats for signal."""

import numpy as np
import pytest
from numpy.linalg import norm
from numpy.testing import assert_allclose

import divsbl
from divsbl.datasets import heteroscedastic
from divsbl.methods import METHODS
from divsbl.metrics import nmse

OPTIONS = {name: {"method": name} for name in METHODS if name not in ("ep", "em-authors")}
OPTIONS["tipping-faul"] = {"method": "sbl", "update": "tipping-faul"}


@pytest.fixture(params=OPTIONS)
def solve(request):
    return lambda *args, **options: divsbl.solve(*args, **OPTIONS[request.param], **options)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def bump(rng):
    Phi, x = rng.standard_normal((30, 64)), np.zeros(64)
    x[16:20] = 2, 3, 3, 2
    return Phi, Phi @ x + 0.3 * rng.standard_normal(30), x


def test_a_line_through_years(solve, rng):
    Phi, x = np.c_[np.ones(21), np.arange(2000, 2021)], np.array([-2010, 1.0])
    assert nmse(solve(Phi, Phi @ x + 0.1 * rng.standard_normal(21)).x, x) < 1e-3


def test_features_that_differ_slightly(solve, rng):
    Phi, x = rng.standard_normal((50, 6)), np.array([1e3, -1e3, 1, 0, 0, 1])
    Phi[:, 1] = Phi[:, 0] + 1e-3 * Phi[:, 1]
    assert nmse(solve(Phi, Phi @ x + 0.05 * rng.standard_normal(50)).x, x) < 1e-3


@pytest.mark.parametrize(("M", "noise"), [(30, 0), (36, 0.01)])
def test_a_dense_x_that_the_rows_determine(solve, normal, M, noise):
    Phi, x = normal(M, 30), normal(30)
    assert nmse(solve(Phi, Phi @ x + noise * normal(M)).x, x) < 1e-4


@pytest.mark.parametrize("method", ["em", "pc-sbl", "omp", "lasso"])
def test_a_sparse_x_through_a_square_system_is_still_denoised(method, rng):
    Phi, x = np.linalg.qr(rng.standard_normal((64, 64)))[0], np.zeros(64)
    x[16:24] = 3
    y = Phi @ x + 0.2 * rng.standard_normal(64)
    assert nmse(divsbl.solve(Phi, y, method=method).x, x) < 0.9 * nmse(Phi.T @ y, x)


@pytest.mark.parametrize("kind", ["zero", "repeated", "projected"])
def test_rows_that_hold_nothing_new(solve, bump, rng, kind):
    Phi, y, x = bump
    rows = {
        "zero": np.eye(80, 30),
        "repeated": np.tile(np.eye(30), (2, 1)),
        "projected": np.linalg.qr(rng.standard_normal((48, 30)))[0],
    }[kind]
    plain, fit = solve(Phi, y), solve(rows @ Phi, rows @ y)
    assert nmse(fit.x, x) < 2 * nmse(plain.x, x)
    assert fit.noise_var is None or fit.noise_var > 0.2 * plain.noise_var


@pytest.mark.parametrize("size", [1e-16, 1e-7])
def test_a_column_of_rounding(solve, bump, size):
    Phi, y, x = bump
    Phi[:, [21, 40]] *= size
    assert nmse(solve(Phi, y).x, x) < 0.05


@pytest.mark.parametrize("method", ["em", "sbl", "bsbl", "omp", "lasso"])
def test_an_effect_in_tiny_units_is_not_rounding(method, bump):
    Phi, y, _ = bump
    units = np.where(np.arange(64) == 17, 1e-16, 1)
    x = divsbl.solve(Phi * units, y, method=method).x
    assert_allclose(x * units, divsbl.solve(Phi, y, method=method).x, atol=1e-4)


def test_em_keeps_weak_blocks_beside_a_dominant_entry():
    errors = []
    for p in (heteroscedastic(snr=30, seed=seed) for seed in range(8)):
        y = p.y + 1e4 * abs(p.x).max() * p.Phi[:, 0]
        fits = [divsbl.solve(p.Phi, signal, p.L, method="em") for signal in (y, p.y)]
        errors.append([nmse(fit.x[1:], p.x[1:]) for fit in fits])
    assert np.divide(*np.sum(errors, axis=0)) < 2


def test_bpdn_finds_scattered_signs():
    for seed in range(100, 104):
        rng, x = np.random.default_rng(seed), np.zeros(400)
        Phi = rng.standard_normal((128, 400))
        x[rng.permutation(400)[:32]] = rng.choice([-1, 1], 32)
        assert nmse(divsbl.solve(Phi, Phi @ x, method="bpdn").x, x) < 1e-6


@pytest.mark.parametrize("method", ["omp", "struct-omp"])
def test_joint_pursuits_stop_near_the_support(method, rng):
    Phi, X = rng.standard_normal((40, 100)), np.zeros((100, 200))
    X[20:28] = rng.standard_normal((8, 200))
    fit = divsbl.solve(Phi, Phi @ X + rng.standard_normal((40, 200)), method=method, joint=True)
    assert 8 <= fit.x.any(axis=1).sum() <= 13


@pytest.mark.parametrize("method", ["block-omp", "struct-omp"])
def test_a_pursuit_that_misses_the_support_does_not_explode(method):
    for seed in range(12):
        p = heteroscedastic(snr=None, seed=seed)
        assert nmse(divsbl.solve(p.Phi, p.y, p.L, method=method).x, p.x) < 2


@pytest.mark.parametrize("method", ["em", "sbl", "pc-sbl", "burst-pc-sbl"])
def test_iterations_do_not_grow_with_the_width(method, rng):
    Phi, x = rng.standard_normal((24, 6000)), np.zeros(6000)
    x[100:102] = 1
    fit = divsbl.solve(Phi, Phi @ x + 0.01 * rng.standard_normal(24), method=method)
    assert fit.n_iter < 400
    assert nmse(fit.x, x) < 0.01


@pytest.mark.parametrize(
    ("method", "field"),
    [(method, "penalty") for method in ("lasso", "group-lasso", "lp", "scad")]
    + [(method, "epsilon") for method in ("bpdn", "group-bpdn")]
    + [(method, "sparsity") for method in ("omp", "block-omp", "struct-omp")],
)
@pytest.mark.parametrize("units", ["unit", "mixed"])
def test_the_chosen_setting_repeats_the_fit(method, field, units, bump, rng):
    Phi, y, _ = bump
    Phi = Phi / norm(Phi, axis=0) * (rng.uniform(10, 40, 64) if units == "mixed" else 1)
    fit = divsbl.solve(Phi, 1e3 * y, method=method)
    stated = {field: getattr(fit, field)}
    if field == "penalty" and units == "mixed":
        stated["scale"] = "columns"
    again = divsbl.solve(Phi, 1e3 * y, method=method, **stated)
    assert nmse(again.x, fit.x) < 1e-8
    assert getattr(again, field) == stated[field]
