"""Stated noise, a real x, bases and idle rows: each must give the answer of doing it by hand."""

import pickle

import numpy as np
import pylops
import pytest
import pywt
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.fft import idctn
from scipy.sparse.linalg import LinearOperator, aslinearoperator

import divsbl
from divsbl._input.frame import Frame
from divsbl._input.rows import find_originals
from divsbl._operators import wrap
from divsbl._operators.bases import Dct, Wavelet
from divsbl.datasets import heteroscedastic
from divsbl.methods import METHODS
from divsbl.metrics import nmse

FORMS = pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, aslinearoperator])


def small(**options):
    return heteroscedastic(24, 36, nonzeros=6, **options)


def assert_close(ours, expected, tol=1e-4):
    assert_allclose(ours, expected, rtol=0, atol=tol * np.abs(expected).max())


def covariance_of(normal, M):
    root = np.eye(M) + 0.1 * normal(M, M)
    return 0.01 * root @ root.conj().T


@pytest.mark.parametrize("method", METHODS)
def test_every_method_takes_variances_a_real_x_and_a_basis(method):
    rng, p = np.random.default_rng(0), small(is_complex=True)
    Psi, variances = Dct((36,)).toarray(), 1e-3 * np.geomspace(1, 30, 24)
    y = p.Phi @ Psi @ p.x.real + np.sqrt(variances) * rng.standard_normal(24)
    fit = divsbl.solve(p.Phi, y, method=method, noise_var=variances, real=True, basis="dct")

    A, b = p.Phi @ Psi / np.sqrt(variances)[:, None], y / np.sqrt(variances)
    noise = {"noise_var": 0.5} if METHODS[method].has_option("noise_var") else {}
    by_hand = divsbl.solve(np.r_[A.real, A.imag], np.r_[b.real, b.imag], method=method, **noise)
    assert_close(fit.coefficients, by_hand.x, 1e-3)
    assert_close(fit.x, Psi @ fit.coefficients, 1e-12)
    assert_array_equal(fit.noise_var, variances)


@FORMS
@pytest.mark.parametrize("joint", [False, True])
def test_covariance_of_the_noise_is_a_whitening(form, joint, normal, is_complex):
    p, C = small(signals=2, is_complex=is_complex), covariance_of(normal, 24)
    W, seen = np.linalg.inv(np.linalg.cholesky(C)), []
    fit = divsbl.solve(form(p.Phi), p.y, noise_var=C, joint=joint, callback=seen.append)
    by_hand = divsbl.solve(W @ p.Phi, W @ p.y, noise_var=1, joint=joint)
    assert_close(fit.x, by_hand.x)
    assert_close(fit.covariance(form(p.Phi)), by_hand.covariance(W @ p.Phi))
    last = fit if joint else fit.signal(1)
    for result in fit, last, seen[-1]:
        assert_array_equal(result.noise_var, C)
    assert_close(last.beta, np.linalg.inv(C))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("is_referenced", [False, True])
def test_singular_covariance_works_on_its_range(dtype, is_referenced):
    p, variances = small(), np.geomspace(1e-3, 1e-1, 24)
    P = np.eye(24) - 1 / 24
    C = P @ np.diag(variances) @ P
    Phi = P @ p.Phi if is_referenced else p.Phi
    fit = divsbl.solve(Phi, P @ p.y, noise_var=C.astype(dtype))
    W = np.linalg.solve(np.linalg.cholesky(C[1:, 1:]), P[1:])
    assert_close(fit.x, divsbl.solve(W @ p.Phi, W @ p.y, noise_var=1).x, 1e-3)


def test_sensors_in_very_different_units_all_count(normal):
    p, units = small(is_complex=True), np.repeat([1e-13, 1e-5], 12)
    C = covariance_of(normal, 24)
    fit = divsbl.solve(p.Phi * units[:, None], p.y * units, noise_var=C * np.outer(units, units))
    assert_close(fit.x, divsbl.solve(p.Phi, p.y, noise_var=C).x)


def test_a_measurement_of_no_variance_is_met():
    p, variances = small(), np.r_[0, np.full(23, 0.1)]
    for noise_var in variances, np.diag(variances):
        assert abs((p.y - p.Phi @ divsbl.solve(p.Phi, p.y, noise_var=noise_var).x)[0]) < 0.01


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"noise_var": np.ones(36)}, r"24 variances or a \(24, 24\)"),
        ({"noise_var": np.r_[np.ones(23), -1]}, "measurement 23 is -1"),
        ({"noise_var": np.full(24, np.nan)}, "noise_var holds NaN"),
        ({"noise_var": np.zeros(24)}, "noise_var=0"),
        ({"noise_var": np.tri(24)}, "symmetric"),
        ({"noise_var": 2 - np.eye(24)}, "semidefinite"),
        ({"noise_var": np.eye(24) + 0.1j * (np.eye(24, k=1) - np.eye(24, k=-1))}, "is complex"),
        ({"basis": "fourier"}, "not 'fourier'"),
        ({"basis": np.eye(24)}, "one row for each of the 36"),
        ({"basis": np.full((36, 2), np.inf)}, "basis holds NaN or inf"),
        ({"basis": LinearOperator((36, 36), np.copy)}, "basis has no adjoint"),
        ({"basis": np.eye(36), "shape": (6, 6)}, "shape says nothing"),
        ({"basis": 1j * np.eye(36), "real": True}, "real basis"),
        ({"basis": "dct", "shape": (5, 7)}, r"36 columns of Phi; \(5, 7\) has 35"),
        ({"basis": "dct", "shape": (-6, -6)}, "side of shape"),
        ({"basis": "edges", "method": "em"}, "method='em' does not take basis='edges'"),
        ({"groups": np.arange(36) // 3, "ordered": False}, "groups or ordered=False"),
        ({"bands": [(0, (99, 99), 5)]}, "does not take the option 'bands'"),
        ({"real": 1}, "real must be True or False"),
        ({"method": "omp", "shape": (6, 6)}, "does not take the option 'shape'"),
        ({"method": "omp", "ordered": False}, "does not take the option 'ordered'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_options_are_named_briefly(options, message):
    p = small()
    with pytest.raises((TypeError, ValueError), match=message) as error:
        divsbl.solve(p.Phi, p.y, **options)
    assert len(str(error.value)) < 200


@FORMS
def test_real_x_from_complex_data(form):
    p = small(is_complex=True)
    y = p.Phi @ p.x.real + (p.y - p.Phi @ p.x)
    A = np.r_[p.Phi.real, p.Phi.imag]
    fit, by_hand = divsbl.solve(form(p.Phi), y, real=True), divsbl.solve(A, np.r_[y.real, y.imag])
    assert fit.x.dtype == float
    assert_close(fit.x, by_hand.x)
    assert_close(fit.noise_var, 2 * by_hand.noise_var)
    assert_close(fit.covariance(form(p.Phi)), by_hand.covariance(A))
    assert divsbl.solve(form(p.Phi), y, real=True, noise_var=0.3).noise_var == 0.3


@pytest.mark.parametrize("method", ["ep", "sbl"])
def test_real_data_in_a_complex_dtype(method):
    p = small()
    fit = divsbl.solve(p.Phi + 0j, p.y + 0j, real=True, method=method, noise_var=0.01)
    assert_close(fit.x, divsbl.solve(p.Phi, p.y, method=method, noise_var=0.01).x)


@pytest.mark.parametrize("N", [128, 4096])
def test_real_fft_of_pylops(N):
    rng = np.random.default_rng(0)
    rows = np.r_[0, np.sort(rng.permutation(np.arange(1, N // 2))[: N // 5]), N // 2]
    fft = pylops.signalprocessing.FFT(N, real=True, dtype=float)
    Phi = pylops.Restriction(N // 2 + 1, rows, dtype=complex) @ fft
    x = np.repeat(np.arange(N // 8) % 11 == 3, 8) * rng.standard_normal(N)
    assert nmse(divsbl.solve(Phi, Phi @ x, real=True).x, x) < 1e-6


SIDES = [(1,), (2,), (7,), (64,), (101,), (16, 24), (15, 33), (1, 40), (6, 17, 3)]


@pytest.mark.parametrize("sides", SIDES, ids=str)
@pytest.mark.parametrize("name", ["dct", "haar", "db4", "bior2.2"])
def test_named_bases(name, sides):
    basis = Dct(sides) if name == "dct" else Wavelet(sides, name)
    N = basis.shape[0]
    Psi, variances = basis.apply(np.eye(N)), np.random.default_rng(0).random((N, 2))
    assert_allclose(basis.apply(np.eye(N), adjoint=True), Psi.T, atol=1e-12)
    assert_allclose(basis.spread(variances), Psi**2 @ variances)
    guessed = wrap(aslinearoperator(Psi)).spread(variances)
    assert np.abs(guessed / (Psi**2 @ variances) - 1).mean() < 0.25
    if name != "bior2.2":
        assert_allclose(Psi.T @ Psi, np.eye(N), atol=1e-10)
    if name == "dct":
        assert_allclose(
            Psi @ variances[:, 0], idctn(variances[:, 0].reshape(sides), norm="ortho").ravel()
        )


def test_wavelet_coefficients_and_bands_are_those_of_pywavelets():
    image = np.random.default_rng(0).standard_normal((32, 32))
    basis = Wavelet(image.shape, "db2")
    coarse, *levels = pywt.wavedecn(image, "db2", "periodization")
    bands = [coarse, *(level[kind] for level in levels for kind in ("ad", "da", "dd"))]
    c = basis.apply(image.reshape(-1, 1), adjoint=True)[:, 0]
    for band, expected in zip(basis.bands, bands, strict=True):
        assert_allclose(c[band.start :][: expected.size].reshape(band.shape), expected, atol=1e-12)
    assert [band.parent for band in basis.bands] == [-1, -1, -1, -1, 1, 2, 3, 4, 5, 6]


@FORMS
@pytest.mark.parametrize("method", ["ep", "em"])
@pytest.mark.parametrize("M", [24, 60])
def test_own_basis_carries_the_whole_posterior(form, method, M, normal, is_complex):
    p = heteroscedastic(M, 36, nonzeros=6, is_complex=is_complex)
    Phi, Psi = normal(M, 30), normal(30, 36)
    y = Phi @ Psi @ p.x + normal(M)
    fit = pickle.loads(pickle.dumps(divsbl.solve(Phi, y, basis=form(Psi), method=method)))
    by_hand = divsbl.solve(Phi @ Psi, y, method=method)
    expected = Psi @ by_hand.covariance(Phi @ Psi) @ Psi.conj().T
    assert_close(fit.x, Psi @ by_hand.x)
    assert_close(fit.std**2, expected.diagonal().real)
    assert_close(fit.covariance(Phi, [3, 1, 20]), expected[np.ix_([3, 1, 20], [3, 1, 20])])


def test_basis_with_batches_callbacks_and_warm_starts():
    p, Psi, seen = heteroscedastic(signals=2), Wavelet((162,), "db2").toarray(), []
    Phi = p.Phi @ Psi.T
    fit = divsbl.solve(Phi, p.y, basis="db2", callback=seen.append)
    one = divsbl.solve(Phi, p.y[:, 1], basis="db2")
    for result in fit.signal(1), seen[-1]:
        assert_close(result.x, one.x)
        assert_close(result.std, one.std)
    assert_close(fit.covariance(Phi, [0, 1])[..., 1], one.covariance(Phi, [0, 1]))
    assert divsbl.solve(Phi, p.y, basis="db2", init=fit).n_iter.sum() < fit.n_iter.sum()
    # A result in another basis, or in none, starts from its x.
    exact = divsbl.solve(Phi, p.y[:, 1], basis=Psi[:, ::-1], method="lasso", penalty=0.1)
    again = divsbl.solve(Phi, p.y[:, 1], basis="db2", method="lasso", penalty=0.1, init=exact)
    assert again.n_iter < exact.n_iter
    assert divsbl.solve(Phi, p.y, init=fit).coefficients is None


def test_large_operator_in_a_basis():
    rng, shape = np.random.default_rng(0), (48, 50)
    c = np.zeros(shape)
    c[:8, :9] = rng.standard_normal((8, 9))
    x, Phi = idctn(c, norm="ortho").ravel(), sparse.eye_array(2400, format="csr")[::-1]
    Phi = Phi[rng.permutation(2400)[:800]]
    y = Phi @ x + 0.01 * rng.standard_normal(800)
    fit = divsbl.solve(Phi, y, basis="dct", shape=shape, linear_step="probed")
    assert nmse(fit.x, x) < 1e-3
    assert 0.3 < np.sum((fit.x - x) ** 2) / np.sum(fit.std**2) < 3


@pytest.mark.parametrize("form", [np.asarray, aslinearoperator])
def test_a_basis_vector_that_phi_cannot_see_stays_at_zero(form):
    p = small()
    centred = p.Phi - p.Phi.mean(axis=1, keepdims=True)
    assert divsbl.solve(form(centred), p.y, basis="dct", method="omp").coefficients[0] == 0
    assert 0 not in np.concatenate(divsbl.solve(form(centred), p.y, basis="dct").blocks)


@pytest.mark.parametrize("form", [sparse.csr_array, aslinearoperator])
@pytest.mark.parametrize("route", ["auto", "probed"])
def test_empty_rows_and_copies_change_nothing(form, route):
    p = heteroscedastic(signals=2)
    rows, signs = np.r_[np.arange(80), np.arange(0, 80, 2), np.arange(30)], np.ones((150, 1))
    signs[100:120], signs[130:] = -1, 0
    Phi, y = form(signs * p.Phi[rows]), signs * p.y[rows]
    fit, plain = (divsbl.solve(*a, linear_step=route) for a in [(Phi, y), (form(p.Phi), p.y)])
    assert_close(fit.x, plain.x, 0.1 if route == "probed" else 1e-4)
    assert_allclose(fit.noise_var, plain.noise_var, rtol=0.3)
    assert fit.covariance(Phi, [0, 1]).shape == (2, 2, 2)


def test_which_rows_are_idle():
    rng = np.random.default_rng(0)
    Phi = wrap(np.r_[rng.standard_normal((20, 9)), np.zeros((1, 9))][np.r_[:20, 3, 3, 5, 20, 20]])
    y = rng.standard_normal(25)
    assert find_originals(Phi, y, copies=True) is None
    y[21], y[24] = y[3], 0
    assert_array_equal(find_originals(Phi, y, copies=True)[20:], [20, 3, 22, 23, -1])
    assert_array_equal(find_originals(Phi, y, copies=False)[20:], [20, 21, 22, 23, -1])
    assert find_originals(Phi, np.c_[y, rng.standard_normal(25)], copies=True) is None
    assert find_originals(Phi, np.round(y), copies=True) is None


def test_outliers_come_back_on_the_callers_rows():
    frame = Frame((3, 2), real=True)
    frame.restate(wrap(np.array([[1, 2j], [3, 4], [1, 2j]])), np.array([1 + 1j, 5, 1 + 1j]), True)
    assert_array_equal(frame.restore_outliers(np.array([0.1, 0.2, 0.9])), [0.9, 0.2, 0.9])


def test_weights_of_signs_follow_their_rows():
    p, weights = small(is_complex=True), np.linspace(0.5, 2, 24)
    y = np.sign(p.y.real) + 1j * np.sign(p.y.imag)
    fit = divsbl.solve(p.Phi, y, real=True, likelihood="binary", weights=weights)
    A, b = np.r_[p.Phi.real, p.Phi.imag], np.r_[y.real, y.imag] > 0
    assert_close(fit.x, divsbl.solve(A, b, likelihood="binary", weights=np.r_[weights, weights]).x)


@pytest.mark.parametrize("form", [np.asarray, aslinearoperator])
def test_outliers_under_stated_variances_and_a_real_x(form):
    p, variances = heteroscedastic(is_complex=True), np.geomspace(1e-4, 1e-3, 80)
    y = p.Phi @ p.x.real + np.sqrt(variances) * np.random.default_rng(0).standard_normal(80)
    y[[3, 50]] += 5, 5j
    fit = divsbl.solve(form(p.Phi), y, real=True, likelihood="robust", noise_var=variances)
    assert_array_equal(np.flatnonzero(fit.p_outlier > 0.9), [3, 50])
