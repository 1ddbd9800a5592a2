import pickle
import tracemalloc

import numpy as np
import pylops
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.fft import dct, idct
from scipy.sparse.linalg import LinearOperator, aslinearoperator

import divsbl
from divsbl._default.tall import can_cancel
from divsbl._input.problem import make_design
from divsbl._operators import UnitColumns, wrap
from divsbl.datasets import heteroscedastic
from divsbl.metrics import nmse


def runs(rng, N):
    """An eighth of the entries are nonzero, in runs of twenty."""
    return np.repeat(rng.random(N // 20 + 1) < 1 / 8, 20)[:N] * rng.standard_normal(N)


def noisy(rng, clean):
    return clean + 0.1 * clean.std() * rng.standard_normal(len(clean))


class SubsampledDct(LinearOperator):
    def __init__(self, N):
        super().__init__(float, (N // 3, N))
        rng = np.random.default_rng(0)
        self.signs, self.rows, self.calls = rng.choice([-1, 1], N), rng.permutation(N)[: N // 3], 0

    def _matvec(self, x):
        self.calls += 1
        return dct(self.signs * x, norm="ortho")[self.rows]

    def _rmatvec(self, y):
        self.calls += 1
        return self.signs * idct(np.bincount(self.rows, y, self.shape[1]), norm="ortho")


@pytest.mark.parametrize("method", ["ep", "em", "omp"])
@pytest.mark.parametrize(
    "convert", [sparse.csr_array, sparse.coo_matrix, sparse.lil_array, aslinearoperator, "pylops"]
)
def test_small_ones_are_made_dense(convert, method, is_complex):
    p = heteroscedastic(20, 30, nonzeros=6, is_complex=is_complex)
    Phi = pylops.MatrixMult(p.Phi, dtype=p.Phi.dtype) if convert == "pylops" else convert(p.Phi)
    expected = divsbl.solve(p.Phi, p.y, method=method)
    assert_allclose(divsbl.solve(Phi, p.y, method=method).x, expected.x, atol=1e-9)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csc_array, aslinearoperator])
@pytest.mark.parametrize("options", [{}, {"M": 300}, {"snr": 40}, {"is_complex": True}], ids=str)
def test_probing_is_nearly_as_accurate_as_factoring(convert, options):
    errors = []
    for p in (heteroscedastic(seed=seed, **options) for seed in range(6)):
        fits = divsbl.solve(p.Phi, p.y), divsbl.solve(convert(p.Phi), p.y, linear_step="probed")
        errors.append([nmse(fit.x, p.x) for fit in fits])
    exact, probed = np.mean(errors, axis=0)
    assert probed < 1.25 * exact


@pytest.mark.parametrize("convert", [sparse.csr_array, aslinearoperator])
def test_units_zero_columns_groups_and_complex_data(convert):
    p = heteroscedastic(snr=None)
    scales = np.logspace(-100, 100, 162)
    dealt = np.arange(162).reshape(27, 6).T.ravel()
    Phi = (p.Phi * scales * (np.arange(162) != np.flatnonzero(p.x == 0)[0]))[:, dealt]
    fit = divsbl.solve(convert(Phi), (1 + 2j) * p.y, groups=dealt // 6, linear_step="probed")
    assert nmse(fit.x * scales[dealt], (1 + 2j) * p.x[dealt]) < 1e-9


def test_fast_transform_is_never_made_dense():
    rng, Phi = np.random.default_rng(1), SubsampledDct(2**14)
    x = runs(rng, 2**14)
    y = noisy(rng, Phi @ x)
    fit = divsbl.solve(Phi, y)
    assert nmse(fit.x, x) < 0.007
    assert Phi.calls < 60
    assert_array_equal(divsbl.solve(Phi, y).x, fit.x)
    assert_allclose(divsbl.solve(Phi, np.c_[y, y], n_jobs=2).x[:, 1], fit.x, atol=1e-5)


def test_pylops_transform_jointly():
    rng, N = np.random.default_rng(2), 4096
    rows = np.sort(rng.permutation(N)[: N // 3])
    Phi = pylops.Restriction(N, rows, dtype=complex) @ pylops.signalprocessing.FFT(N)
    x = runs(rng, N)[:, None] * rng.standard_normal((N, 2))
    assert nmse(divsbl.solve(Phi, Phi @ x, joint=True).x, x) < 1e-9


def test_large_sparse_matrix_stays_sparse():
    rng, (M, N) = np.random.default_rng(0), (20_000, 50_000)
    places = rng.integers(0, M, 12 * N), np.repeat(np.arange(N), 12)
    Phi, x = sparse.coo_array((rng.standard_normal(12 * N), places), (M, N)), runs(rng, N)
    y = noisy(rng, Phi @ x)
    tracemalloc.start()
    fit = divsbl.solve(Phi, y)
    covariance = fit.covariance(Phi, [0, 1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert nmse(fit.x, x) < 0.01
    assert peak < 2e8
    assert_allclose(covariance.diagonal(), fit.std[:2] ** 2)
    with pytest.raises(divsbl.TooLargeError, match='Only method="ep"'):
        divsbl.solve(Phi, y, method="lasso")


def test_covariance_by_solving_equals_that_by_factoring(monkeypatch, is_complex):
    p = heteroscedastic(is_complex=is_complex)
    fit, wanted = divsbl.solve(p.Phi, p.y), np.flatnonzero(p.x)[:5]
    monkeypatch.setattr("divsbl._operators.dense.AFFORDABLE", 0)
    expected = fit.covariance(p.Phi, wanted)
    assert_allclose(fit.covariance(sparse.csr_array(p.Phi), wanted), expected, atol=1e-4)


def test_column_norms_are_estimated(normal):
    Phi = normal(400, 900) * np.logspace(-3, 3, 900)
    ratios = wrap(aslinearoperator(Phi)).column_norms() / np.linalg.norm(Phi, axis=0)
    assert_allclose(ratios, 1, atol=0.35)
    assert_allclose(wrap(SubsampledDct(6000)).column_norms(), np.sqrt(1 / 3), rtol=0.02)


@pytest.mark.parametrize(
    ("sizes", "products", "error"),
    [
        (np.ones(6000), 5, 0.01),
        (np.arange(6000) % 3 > 0, 5, 0.01),
        (np.geomspace(1, 100, 6000), 17, 0.06),
        (2.0 ** (np.arange(6000) // 1000), 17, 0.06),
        (1 + np.arange(6000) % 2, 65, 0.1),
    ],
    ids=["equal", "masked", "smooth", "bands", "scattered"],
)
def test_set_up_takes_few_products(sizes, products, error):
    Phi = SubsampledDct(6000)
    Phi.signs = Phi.signs * sizes
    design = make_design(wrap(Phi), False, 16, dense_up_to=0)
    assert UnitColumns(design).coherence().max() < 0.1
    assert Phi.calls == products
    assert_array_equal(design.columns, np.flatnonzero(sizes))
    assert np.sqrt(np.mean((design.norms * np.sqrt(3) / sizes[sizes > 0] - 1) ** 2)) < error


def test_coherence_is_that_of_neighbouring_columns(normal):
    white = normal(300, 1025)
    Phi = np.c_[white[:, :512], white[:, 512:-1] + white[:, 513:]]
    design = make_design(wrap(aslinearoperator(Phi)), False, 16, dense_up_to=0)
    halves = UnitColumns(design).coherence().reshape(2, -1).mean(axis=1)
    assert_allclose(halves, [0, 0.25], atol=0.05)


def test_wrapped_operators_pickle():
    Phi = wrap(SubsampledDct(30))
    assert_array_equal(pickle.loads(pickle.dumps(Phi)).toarray(), Phi.toarray())


A = np.random.default_rng(0).standard_normal((8, 12))


@pytest.mark.parametrize("route", ["auto", "probed"])
@pytest.mark.parametrize(
    ("Phi", "message"),
    [
        (LinearOperator(A.shape, A.dot), "no adjoint"),
        (LinearOperator(A.shape, A.dot, (1.1 * A).T.dot), "not the adjoint"),
        (LinearOperator(A.shape, (1j * A).dot, (1j * A).T.dot), "not the adjoint"),
        (LinearOperator(A.shape, (1j * A).dot, (1j * A).T.dot, dtype=float), "dtype=complex"),
        (LinearOperator(A.shape, A.dot, (np.nan * A).T.dot), "rmatvec returned NaN"),
        (pylops.signalprocessing.FFT(14, real=True), "only over the reals"),
        (sparse.csr_array(np.inf * A), "Phi holds NaN or inf"),
        (sparse.coo_array((8, 10**9)), "limit of 8 GiB"),
    ],
)
def test_faulty_operators_are_named(Phi, message, route):
    with pytest.raises((TypeError, ValueError), match=message):
        divsbl.solve(Phi, np.ones(8), linear_step=route)


@pytest.mark.parametrize("error", [KeyboardInterrupt, OSError])
def test_an_error_in_mid_solve_reaches_the_caller(error):
    class Failing(SubsampledDct):
        def _matvec(self, x):
            if self.calls > 15:
                raise error
            return super()._matvec(x)

    with pytest.raises(error):
        divsbl.solve(Failing(3000), np.random.default_rng(0).standard_normal(1000))


def test_rounding_in_a_zero_column_is_not_taken_for_a_column():
    seen = np.arange(64) % 2
    Phi = LinearOperator((64, 64), lambda x: seen * idct(dct(x)), lambda y: idct(dct(seen * y)))
    assert_array_equal(wrap(Phi).column_norms() > 0, seen)
    assert_array_equal(wrap(Phi).toarray().any(axis=0), seen)


def test_single_precision_operator_without_noise():
    exact = SubsampledDct(4096)
    Phi = LinearOperator(
        exact.shape, lambda x: (exact @ x).astype("f4"), lambda y: (y @ exact).astype("f4")
    )
    x = runs(np.random.default_rng(0), 4096)
    fit = divsbl.solve(Phi, Phi @ x)
    assert nmse(fit.x, x) < 1e-10
    assert fit.n_iter < 50


@pytest.mark.parametrize("kind", ["blur", "thin", "heavy tails"])
def test_coherent_operator_of_middling_size_is_solved_exactly(kind):
    rng, t = np.random.default_rng(0), np.arange(1800)
    if kind == "blur":
        Phi = aslinearoperator(np.exp(-((t[::3, None] - t) ** 2) / 18))
    elif kind == "heavy tails":
        Phi = sparse.random_array((600, 1800), density=14 / 600, random_state=rng)
        Phi.data = rng.lognormal(0, 2, Phi.nnz)
    else:
        Phi = sparse.random_array((600, 1800), density=3 / 600, random_state=rng)
    y = noisy(rng, Phi @ runs(rng, 1800))
    fit = divsbl.solve(Phi, y, groups=t // 20)
    assert_allclose(fit.x, divsbl.solve(Phi @ np.eye(1800), y, groups=t // 20).x, atol=1e-6)
    assert_allclose(fit.covariance(Phi, [5]), [[fit.std[5] ** 2]])


@pytest.fixture
def years(monkeypatch):
    """A line through years beside sparse effects, too tall to be made dense: Phi, x and noise."""
    monkeypatch.setattr("divsbl._operators.dense.CHEAP", 0)
    monkeypatch.setattr("divsbl._operators.dense.AFFORDABLE", 2**15)
    rng, M = np.random.default_rng(0), 2000
    effects = sparse.eye_array(61, format="csr")[rng.integers(0, 61, M)][:, 1:]
    Phi = sparse.hstack([np.c_[np.ones(M), rng.uniform(2000, 2020, M)], effects], format="csr")
    return Phi, np.r_[-2010, 1, np.zeros(20), np.full(8, 3), np.zeros(32)], rng.normal(0, 0.1, M)


@pytest.mark.parametrize("kind", [sparse.csr_array, aslinearoperator, lambda Phi: 1j * Phi])
@pytest.mark.parametrize("noise_var", [None, 0.01])
def test_a_tall_operator_finds_a_cancelling_x_as_its_dense_copy_does(years, kind, noise_var):
    Phi, x, noise = kind(years[0]), *years[1:]
    matrix, y = Phi @ np.eye(len(x)), Phi @ x + noise
    fit = divsbl.solve(Phi, y, noise_var=noise_var)
    exact = divsbl.solve(matrix, y, noise_var=noise_var, likelihood="gaussian")
    assert nmse(fit.x, x) < 1e-6
    assert fit.noise_var == pytest.approx(exact.noise_var, rel=0.03)
    assert_allclose(fit.covariance(Phi, [0, 1]), exact.covariance(matrix, [0, 1]), rtol=0.15)
    assert nmse(divsbl.solve(Phi, y, init=fit).x, x) < 1e-6


@pytest.mark.parametrize("unit", [1e-170, 1, 1e170])
@pytest.mark.parametrize("joint", [False, True])
def test_a_tall_operator_takes_several_signals_in_any_units(years, joint, unit):
    Phi, x, noise = years
    X = np.c_[x, -x]
    fit = divsbl.solve(Phi, unit * (Phi @ X + np.c_[noise, noise[::-1]]), joint=joint)
    assert nmse(fit.x / unit, X) < 1e-6


def test_a_tall_operator_with_dependent_columns_is_exact_without_noise(years):
    Phi, x, _ = years
    Phi = sparse.hstack([Phi, Phi[:, [5]] + Phi[:, [9]]])
    assert nmse(divsbl.solve(Phi, years[0] @ x).x, np.r_[x, 0]) < 1e-10


def test_a_callback_stops_a_tall_operator(years):
    def stop(step):
        if step.n_iter == 3:
            raise StopIteration

    Phi, x, noise = years
    assert divsbl.solve(Phi, Phi @ x + noise, callback=stop).n_iter == 3


def test_one_parallel_pair_is_found_among_random_columns(years):
    rng = np.random.default_rng(1)
    B = sparse.random_array((2000, 100), density=0.05, rng=rng, data_sampler=rng.standard_normal)
    found = [
        can_cancel(make_design(wrap(A), False, 16, dense_up_to=0))
        for A in (B, sparse.hstack([B, years[0][:, :2]]))
    ]
    assert found == [False, True]


def test_a_tall_operator_still_finds_outliers(years):
    rng, x = np.random.default_rng(2), np.r_[0, 0, years[1][2:]]
    faint = sparse.random_array((2000, 62), density=0.05, rng=rng, data_sampler=rng.standard_normal)
    Phi, errors = 0.2 * faint + 3 * sparse.eye_array(2000, 62), 30.0 * (np.arange(2000) % 100 == 70)
    assert wrap(Phi).is_thin
    fit = divsbl.solve(Phi, Phi @ x + years[2] + errors)
    assert nmse(fit.x, x) < 1e-3
    assert fit.p_outlier[errors > 0].min() > 0.9


def test_an_intercept_is_not_spread_over_a_full_set_of_indicators(years):
    Phi, x, noise = years
    whole = sparse.hstack([Phi, 1 - Phi[:, 2:].sum(axis=1)[:, None]])
    assert nmse(divsbl.solve(whole, Phi @ x + noise).x, np.r_[x, 0]) < 1e-6
