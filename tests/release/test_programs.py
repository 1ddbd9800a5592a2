"""The programs of version 0.1.0's manual and examples run unchanged. Never edit programs/."""

import runpy
import subprocess
import sys
from pathlib import Path

import building
import numpy as np
import pytest
from scipy import io

import divsbl
from divsbl.cli import main
from divsbl.datasets import heteroscedastic
from divsbl.metrics import nmse

PROGRAMS = Path(__file__).parent / "programs"


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["program"])


def printed(name, capsys):
    """Run an example, and return the numbers on each line that it prints."""
    runpy.run_path(str(PROGRAMS / f"{name}.py"), run_name="__main__")
    lines = capsys.readouterr().out.splitlines()
    return [list(map(float, line.split(":")[1].split())) for line in lines]


@pytest.mark.parametrize("page", ["readme", "usage", "scale", "methods"])
def test_a_page(page, monkeypatch):
    fits, solve = [], divsbl.solve

    def recorded(*args, **options):
        fits.append(solve(*args, **options))
        return fits[-1]

    monkeypatch.setattr(divsbl, "solve", recorded)
    runpy.run_path(str(PROGRAMS / f"page_{page}.py"))
    assert fits
    assert all(np.isfinite(fit.x).all() and fit.x.any() for fit in fits)


@pytest.mark.parametrize("name", ["ecg_telemetry", "channel_estimation", "image_recovery"])
def test_an_example_still_beats_least_squares(name, capsys):
    (ours,), (least_squares,), *_ = printed(name, capsys)
    assert ours < 0.1 * least_squares


def test_direction_finding(capsys):
    bearings, found = printed("direction_finding", capsys)
    assert found == pytest.approx(bearings, abs=1)


def test_dask_batch():
    done = subprocess.run([sys.executable, PROGRAMS / "dask_batch.py"], capture_output=True)
    assert done.returncode == 0, done.stderr
    assert float(done.stdout.splitlines()[0].split(b":")[1]) < 0.02


def test_the_c_program(tmp_path, monkeypatch):
    monkeypatch.setattr(building, "HERE", PROGRAMS)
    p = heteroscedastic(snr=30, signals=2)
    command = [building.build_program(tmp_path), sys.executable, "80", "162"]
    done = subprocess.run(command, input=p.Phi.tobytes() + p.y.T.tobytes(), capture_output=True)
    assert done.returncode == 0, done.stderr
    assert nmse(np.frombuffer(done.stdout).reshape(2, -1).T, p.x) < 0.01


@pytest.mark.parametrize(
    "arguments",
    [
        "in.mat -o out.mat",
        "in.npz --phi A --y b -L 8 -o out.npz",
        "Phi.npy y.npy -o out.mat",
        "in.mat --method em --option correlation=none -o out.mat",
    ],
)
def test_a_command(arguments):
    p = heteroscedastic(snr=30)
    io.savemat("in.mat", {"Phi": p.Phi, "y": p.y})
    np.savez("in.npz", A=p.Phi, b=p.y)
    np.save("Phi.npy", p.Phi)
    np.save("y.npy", p.y)
    assert main(["solve", *arguments.split()]) == 0
    saved = io.loadmat("out.mat") if arguments.endswith("mat") else dict(np.load("out.npz"))
    assert nmse(saved["x"].ravel(), p.x) < 0.05
