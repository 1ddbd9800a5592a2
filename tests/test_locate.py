"""`locate`: positions off the grid, their errors, the count, and bad input."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import divsbl

GRID = np.arange(-70, 71)


def steering(degrees):
    return np.exp(1j * np.pi * np.outer(np.arange(16), np.sin(np.radians(degrees))))


def tones(cycles):
    return np.exp(2j * np.pi * np.outer(np.arange(32), cycles))


def pulses(delays):
    return np.exp(-((np.arange(60)[:, None] - delays) ** 2) / 8)


def circular(rng, *shape):
    return rng.normal(0, 0.5**0.5, (*shape, 2)) @ [1, 1j]


@pytest.mark.parametrize("snapshots", [1, 4, 100])
def test_errors_match_std_and_the_count_is_right(snapshots):
    rng, truth, scores, noises = np.random.default_rng(0), [-30.3, 10.4, 17.9], [], []
    for _ in range(25):
        y = steering(truth) @ np.exp(2j * np.pi * rng.random((3, snapshots)))
        found = divsbl.locate(steering, y + 0.1 * circular(rng, 16, snapshots), GRID)
        if len(found.positions) == 3:
            scores.append((found.positions - truth) / found.std)
            noises.append(found.noise_var)
    assert len(scores) >= 23
    assert 0.75 < np.sqrt(np.mean(np.square(scores))) < 1.35
    assert np.mean(noises) == pytest.approx(0.01, rel=0.15)


def test_coherent_sources_are_told_apart():
    rng = np.random.default_rng(1)
    y = steering([5.2, 9.7]) @ np.outer([1, 0.8j], circular(rng, 50)) + 0.1 * circular(rng, 16, 50)
    assert divsbl.locate(steering, y, GRID).positions == pytest.approx([5.2, 9.7], abs=0.1)


@pytest.mark.parametrize("unit", [1e-150, 1, 1e150])
@pytest.mark.parametrize(
    ("atoms", "truth", "grid"),
    [
        (steering, [-12.34, 40.01], GRID[::-1]),
        (pulses, [0.0, 31.7], np.arange(60)),  # real, and at the grid's end
        (tones, [0.25, 0.999], np.arange(32) / 32),  # a coarse grid that wraps round
        (tones, [0.31, 0.77], [0, 0.4, 0.8]),
        (lambda seconds: pulses(1e9 * seconds), [9.5e-9, 3.17e-8], 1e-9 * np.arange(60)),
    ],
)
def test_noiseless_sources_are_exact(atoms, truth, grid, unit):
    found = divsbl.locate(atoms, atoms(np.array(truth)) @ [unit, -2 * unit], grid)
    assert found.positions == pytest.approx(truth, abs=1e-7 * np.ptp(grid))
    assert found.amplitudes / unit == pytest.approx([1, -2], rel=1e-5)


def test_single_precision_atoms_add_no_sources():
    def atoms(degrees):
        return steering(degrees).astype(np.complex64)

    found = divsbl.locate(atoms, steering([3.3])[:, 0], GRID)
    assert found.positions == pytest.approx([3.3], abs=1e-4)


def test_an_error_in_the_atoms_makes_no_cancelling_pair():
    rng, taper = np.random.default_rng(2), 1 + 0.3j * np.linspace(-1, 1, 16) ** 2
    y = taper * steering([20.0])[:, 0] + 0.02 * circular(rng, 16)
    found = divsbl.locate(steering, y, GRID)
    assert found.positions[abs(found.amplitudes).argmax()] == pytest.approx(20, abs=1)
    assert abs(found.amplitudes).max() < 2


@pytest.mark.parametrize("shape", [(16,), (16, 30)])
@pytest.mark.parametrize("deviation", [0, 1])
def test_noise_alone_holds_no_source(shape, deviation):
    y = deviation * circular(np.random.default_rng(3), *shape)
    found = divsbl.locate(steering, y, GRID)
    assert found.positions.shape == found.std.shape == (0,)
    assert found.amplitudes.shape == (0, *shape[1:])
    assert found.noise_var == pytest.approx(np.mean(abs(y) ** 2))


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"atoms": steering(GRID)}, TypeError, "must be a function"),
        ({"atoms": lambda at: steering(at).T}, ValueError, r"shape \(16, 141\) here"),
        ({"atoms": lambda at: np.nan * steering(at)}, ValueError, r"atoms\(positions\) holds NaN"),
        ({"atoms": lambda at: 0 * steering(at)}, ValueError, "zero everywhere"),
        ({"y": np.full(16, np.nan)}, ValueError, "y holds NaN"),
        ({"y": np.ones((16, 2, 2))}, ValueError, "y must have shape"),
        ({"y": np.ones((16, 0))}, ValueError, "y must have shape"),
        ({"grid": [1, 1]}, ValueError, "two different positions"),
        ({"grid": np.ones((3, 2))}, ValueError, "one-dimensional"),
        ({"grid": [0, 1j]}, ValueError, "real positions"),
    ],
)
def test_bad_input_is_named(change, error, message):
    with pytest.raises(error, match=message):
        divsbl.locate(**{"atoms": steering, "y": np.ones(16), "grid": GRID} | change)


def test_too_many_sources_are_refused(monkeypatch):
    monkeypatch.setattr("divsbl._locate.search.MOST_SOURCES", 2)
    with pytest.raises(ValueError, match="more than 2 sources"):
        divsbl.locate(steering, steering([-40, 0, 40]).sum(axis=1), GRID)


def test_the_eeg_example_finds_the_nearest_places():
    names = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "eeg_sources.py"))
    assert np.array_equal(names["found"], names["dipoles"].round(-1))


@pytest.mark.parametrize("snapshots", [1, 20])
@pytest.mark.parametrize(
    "mix",
    [np.diag(np.arange(16) % 4 != 1), np.eye(16)[np.arange(32) // 2], np.eye(16) - 1 / 16],
    ids=["dead", "repeated", "average reference"],
)
def test_rows_that_hold_nothing_new_add_no_sources(mix, snapshots):
    rng, truth = np.random.default_rng(4), [-20.3, 11.7]
    for _ in range(4):
        y = steering(truth) @ np.exp(2j * np.pi * rng.random((2, snapshots)))
        y += 0.1 * circular(rng, 16, snapshots)
        found = divsbl.locate(lambda at: mix @ steering(at), mix @ y, GRID)
        assert found.positions == pytest.approx(truth, abs=0.6)
        assert found.noise_var == pytest.approx(0.01, rel=3 / np.sqrt(9 * snapshots))


@pytest.mark.parametrize(
    "mix",
    [np.ones((1, 10)), np.arange(1, 11)[None] * 1j, np.tile(np.eye(20), 10), np.eye(20, 200)],
    ids=["copies", "multiples", "copies that fill every row", "zeros"],
)
def test_snapshots_that_hold_nothing_new_add_no_sources(mix):
    rng = np.random.default_rng(5)
    y = steering([-20.3, 11.7]) @ circular(rng, 2, len(mix)) + 0.1 * circular(rng, 16, len(mix))
    once, found = (divsbl.locate(steering, given, GRID) for given in (y, y @ mix))
    assert len(found.positions) == 2
    assert found.positions == pytest.approx(once.positions)
    assert found.std == pytest.approx(once.std, rel=1e-3)
    assert found.amplitudes == pytest.approx(once.amplitudes @ mix, rel=1e-4)
