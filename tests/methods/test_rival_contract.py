"""What every rival promises with no options: accuracy, and good manners on any input."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.linalg import norm
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import toeplitz

import divsbl
from divsbl._input.problem import make_design
from divsbl.datasets import heteroscedastic
from divsbl.methods import METHODS
from divsbl.metrics import nmse

# The mean NMSE that each may not pass on the paper's heteroscedastic problem.
BOUNDS = {
    "sbl": 0.141,
    "sbl:tipping-faul": 0.173,
    "bsbl": 0.205,
    "bsbl:em": 0.205,
    "pc-sbl": 0.065,
    "burst-pc-sbl": 0.081,
    "omp": 0.267,
    "block-omp": 0.713,
    "struct-omp": 0.186,
    "bp": 0.186,
    "bpdn": 0.158,
    "group-bpdn": 0.291,
    "lasso": 0.16,
    "group-lasso": 0.289,
    "lp": 0.25,
    "scad": 0.25,
}


@pytest.fixture(params=BOUNDS)
def name(request):
    return request.param


@pytest.fixture
def solve(name):
    method, _, update = name.partition(":")
    rule = {"update": update} if update else {}
    return lambda *args, **options: divsbl.solve(*args, method=method, **rule, **options)


@pytest.fixture
def easy(normal):
    Phi = normal(30, 42)
    x = np.zeros(42, Phi.dtype)
    x[8:12] = 2 + normal(4) / 2
    return Phi, Phi @ x + 0.05 * normal(30), x


def test_accuracy_on_the_papers_problem(name, solve):
    problems = [heteroscedastic(seed=seed) for seed in range(100, 130)]
    assert np.mean([nmse(solve(p.Phi, p.y, p.L).x, p.x) for p in problems]) < BOUNDS[name]


def test_accuracy_on_a_complex_channel(solve):
    rng, x = np.random.default_rng(0), np.zeros(128, complex)
    pilots = 1j ** rng.integers(0, 4, 176)
    for start in (10, 53, 99):
        x[start : start + 6] = np.exp(2j * np.pi * rng.random(6) - np.arange(6) / 2)
    Phi = toeplitz(pilots[127:175], pilots[127::-1])
    y = Phi @ x + 0.25 * rng.standard_normal(96).view(complex)
    assert nmse(solve(Phi, y, 8).x, x) < 0.3


@pytest.mark.parametrize(("of_Phi", "of_y"), [(1e150, 1), (1e-150, 1), (1, 1e150), (1e-150,) * 2])
def test_units_do_not_matter(solve, easy, of_Phi, of_y):
    Phi, y, _ = easy
    assert_allclose(solve(Phi * of_Phi, y * of_y).x * (of_Phi / of_y), solve(Phi, y).x, atol=1e-4)


def test_columns_in_wild_units(name, solve, easy):
    Phi, y, _ = easy
    units = 10 ** np.random.default_rng(0).uniform(-150, 150, 42)
    x = solve(Phi * units, y).x * units
    if "bp" in name:  # defined on the caller's columns
        assert norm(y - Phi @ x) < 0.1 * norm(y)
    else:
        assert_allclose(x, solve(Phi, y).x, atol=1e-4)


@pytest.mark.parametrize("shape", [(1, 1), (1, 7), (7, 1), (2, 2), (3, 9), (6, 6)])
def test_tiny_problems(solve, normal, shape):
    Phi = normal(*shape)
    for y in (Phi[:, 0], np.ones(shape[0]), normal(shape[0])):
        assert norm(y - Phi @ solve(Phi, y).x) <= norm(y) * (1 + 1e-9)
    if 1 in shape:
        assert_allclose(Phi @ solve(Phi, Phi[:, 0]).x, Phi[:, 0], rtol=1e-2)


def test_a_very_wide_problem(solve):
    rng, x = np.random.default_rng(0), np.zeros(3000)
    Phi, x[800:804] = rng.standard_normal((50, 3000)), [1, 1.2, 1.1, 0.9]
    assert nmse(solve(Phi, Phi @ x + 0.02 * rng.standard_normal(50)).x, x) < 0.05


def test_a_very_tall_problem(solve):
    rng, x = np.random.default_rng(0), [1, 0, -2, 0.5]
    Phi = rng.standard_normal((30_000, 4))
    assert_allclose(solve(Phi, Phi @ x + 0.1 * rng.standard_normal(30_000)).x, x, atol=0.01)


@pytest.mark.parametrize("kind", ["plain", "repeated", "low-rank", "identity"])
def test_no_noise_is_fitted(solve, easy, normal, kind):
    Phi, _, x = easy
    Phi = {
        "plain": Phi,
        "repeated": np.tile(Phi[:, :21], 2),
        "low-rank": Phi[:, :10] @ normal(10, 42),
        "identity": np.eye(42),
    }[kind]
    assert norm(Phi @ (solve(Phi, Phi @ x).x - x)) < 1e-3 * norm(Phi @ x)


def test_zeros(solve, easy):
    Phi, y, _ = easy
    fit = solve(Phi, y)
    assert_array_equal(solve(np.column_stack([Phi, 0 * y]), y).x, [*fit.x, 0])
    for empty in (solve(Phi, 0 * y), solve(0 * Phi, y)):
        assert not empty.x.any()
        assert (empty.std is None, empty.noise_var is None) == (
            fit.std is None,
            fit.noise_var is None,
        )


def test_scattered_unequal_groups(solve, easy):
    Phi, y, x = easy
    order = np.random.default_rng(0).permutation(42)
    labels = np.searchsorted([1, 8, 12, 15, 30], np.arange(42), "right").astype(str)
    assert nmse(solve(Phi[:, order], y, groups=labels[order]).x, x[order]) < 0.01


def test_many_signals(solve, easy, normal):
    Phi, y, x = easy
    Y = np.column_stack([y, 0.05 * normal(30) - 2 * Phi @ x])
    assert_array_equal(solve(Phi, Y).x[:, 1], solve(Phi, Y[:, 1]).x)
    assert nmse(solve(Phi, Y, joint=True).x, np.outer(x, [1, -2])) < 0.01


def test_threads_and_pickling(name, easy):
    Phi, y, _ = easy
    method, _, update = name.partition(":")
    design = make_design(Phi, False, 4)
    solver = METHODS[method](design, method, **({"update": update} if update else {}))
    expected = pickle.loads(pickle.dumps(solver)).solve(y)[0].x
    with ThreadPoolExecutor(4) as pool:
        for fit, _ in pool.map(solver.solve, [y] * 4):
            assert_array_equal(fit.x, expected)


def test_init(name, solve, easy):
    Phi, y, x = easy
    if "omp" in name or name == "bp":
        with pytest.raises(TypeError, match="does not take the option 'init'"):
            solve(Phi, y, init=solve(Phi, y))
        return
    for start in (solve(Phi, y), divsbl.solve(Phi, Phi[:, 30], method="omp"), solve(Phi, 0 * y)):
        assert nmse(solve(Phi, y, init=start).x, x) < 0.01


def test_callback_and_max_iter(solve):
    p, seen = heteroscedastic(seed=100), []
    fit = solve(p.Phi, p.y, 3, callback=seen.append)
    assert [step.n_iter for step in seen] == list(range(1, fit.n_iter + 1))
    assert_array_equal(seen[-1].x, fit.x)
    with pytest.warns(divsbl.ConvergenceWarning, match="max_iter=1 "):
        assert not solve(p.Phi, p.y, 3, max_iter=1).converged


@pytest.mark.parametrize("value", [0, 1e-300, 1e300])
def test_extreme_stated_values(name, solve, easy, value):
    Phi, y, _ = easy
    option = "penalty" if "lasso" in name or name in ("lp", "scad") else "noise_var"
    if name == "bp":
        with pytest.raises(TypeError, match="It takes: max_iter, tol, joint"):
            solve(Phi, y, noise_var=value)
        return
    fitted = Phi @ solve(Phi, y, **{option: value}).x
    assert norm(fitted - (y if value < 1 else 0)) < 1e-3 * norm(y)


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("sbl", {"update": "bo"}, "update must be one of 'em', 'tipping-faul'"),
        ("sbl", {"penalty": 1}, "does not take the option 'penalty'. It takes: .*update"),
        ("bsbl", {"correlation": "full"}, "correlation must be one of"),
        ("bsbl", {"prune": -1}, "prune must be"),
        ("pc-sbl", {"coupling": 2}, "coupling must be from 0 to 1"),
        ("omp", {"sparsity": 0}, "sparsity must be at least 1"),
        ("omp", {"sparsity": 2.5}, "sparsity must be an integer"),
        ("struct-omp", {"sparsity": 2, "complexity": 9}, "not both"),
        ("bpdn", {"epsilon": 1, "noise_var": 1}, "not both"),
        ("bpdn", {"epsilon": np.nan}, "epsilon must be"),
        ("lasso", {"penalty": -1}, "penalty must be"),
        ("lp", {"p": 1}, "p must be between 0 and 1"),
        ("scad", {"a": 2}, "a must be above 2"),
        ("lars", {}, "method must be one of .*'lasso'"),
    ],
)
def test_bad_options(method, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        divsbl.solve(np.eye(3), np.ones(3), method=method, **options)
