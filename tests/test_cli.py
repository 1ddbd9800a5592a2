import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import io, sparse

import divsbl
from divsbl.cli import main

PROBLEM = divsbl.datasets.heteroscedastic(20, 32, snr=25, signals=3)
Phi, Y, y = PROBLEM.Phi, PROBLEM.y, PROBLEM.y[:, 0]


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def solved(arguments):
    assert main(["solve", *arguments.split(), "-o", "out.npz"]) == 0
    with np.load("out.npz") as arrays:
        return dict(arrays)


@pytest.fixture
def refused(capsys):
    """Run a command that must fail with one line and change no file. Return that line."""

    def run(command):
        before = {path: path.read_bytes() for path in Path().iterdir()}
        assert main(command.split()) == 1
        assert {path: path.read_bytes() for path in Path().iterdir()} == before
        (line,) = capsys.readouterr().err.splitlines()
        return line

    return run


@pytest.mark.parametrize("oned_as", ["row", "column"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array])
def test_mat_to_mat(oned_as, form):
    io.savemat("in.MAT", {"Phi": form(Phi), "y": y}, appendmat=False, oned_as=oned_as)
    assert main(["solve", "in.MAT", "-o", "out.mat", "-L", "4"]) == 0
    out, fit = io.loadmat("out.mat"), divsbl.solve(Phi, y, 4)
    for name in ("x", "std", "gamma"):
        assert_allclose(out[name], getattr(fit, name)[:, None], atol=1e-6)
    assert (out["n_iter"], out["converged"], out["method"]) == (fit.n_iter, True, "ep")
    assert sorted(os.listdir()) == ["in.MAT", "out.mat"]


def test_two_files():
    np.save("Phi.npy", Phi)
    np.save("y.npy", 1j * Y)
    sparse.save_npz("Phi.npz", sparse.csr_array(Phi))
    for name in ("Phi.npy", "Phi.npz"):
        assert_allclose(solved(f"{name} y.npy -j 2")["x"], divsbl.solve(Phi, 1j * Y).x, atol=1e-6)


def test_flags_reach_the_solver():
    labels = np.array([f"g{j % 5}" for j in range(32)], object)
    io.savemat("in.mat", {"A": Phi, "b": Y, "labels": labels})
    out = solved(
        "in.mat --phi A --y b --groups labels --method em --joint --noise-var 0.5 --tol 1e-2 "
        "--option correlation=none --option prune=1e-3"
    )
    fit = divsbl.solve(
        Phi, Y, groups=labels, method="em", joint=True, noise_var=0.5, tol=1e-2,
        correlation="none", prune=1e-3,
    )  # fmt: skip
    assert_allclose(out["x"], fit.x)


SIZES, VARIANCES = np.geomspace(1, 9, 32), np.geomspace(0.1, 1, 20)
BASIS = np.eye(32)[:, ::-1][:, :30]


@pytest.mark.parametrize(
    ("flags", "options", "field"),
    [
        ("--unordered", {"ordered": False}, "model"),
        ("--nonnegative", {"nonnegative": True}, "x"),
        ("--shape 4,8", {"shape": (4, 8)}, "x"),
        ("--scale same", {"scale": "same"}, "x"),
        ("--scale s.sizes", {"scale": SIZES}, "x"),
        ("--noise-var variances.npy", {"noise_var": VARIANCES}, "x"),
        ("--noise-var s.one", {"noise_var": 0.5}, "noise_var"),
        ("--noise-var s.C", {"noise_var": np.diag(VARIANCES)}, "x"),
        ("--basis dct --shape 4x8", {"basis": "dct", "shape": (4, 8)}, "coefficients"),
        ("--basis db2", {"basis": "db2"}, "coefficients"),
        ("--basis basis.npz", {"basis": BASIS}, "coefficients"),
        ("--likelihood robust", {"likelihood": "robust"}, "p_outlier"),
        ("--likelihood binary --y signs", {"likelihood": "binary", "y": y > 0}, "x"),
        ("--real --y turned", {"real": True, "y": y + 0.1j}, "x"),
    ],
)
def test_the_models_flags_and_their_fields(flags, options, field):
    struct = {"sizes": SIZES, "one": 0.5, "C": np.diag(VARIANCES)}
    io.savemat("in.mat", {"Phi": Phi, "y": y, "signs": y > 0, "turned": y + 0.1j, "s": struct})
    np.save("variances.npy", VARIANCES)
    sparse.save_npz("basis.npz", sparse.csr_array(BASIS))
    out, fit = solved(f"in.mat {flags}"), divsbl.solve(Phi, **{"y": y} | options)
    assert_allclose(out["x"], fit.x, atol=1e-4)
    assert (out["model"], out[field].shape) == (fit.model, np.shape(getattr(fit, field)))


def test_a_batch_names_each_signals_model_in_a_mat_file():
    io.savemat("in.mat", {"Phi": Phi, "y": Y})
    assert main(["solve", "in.mat", "-o", "out.mat"]) == 0
    assert [name.strip() for name in io.loadmat("out.mat")["model"]] == [
        *divsbl.solve(Phi, Y).model
    ]


@pytest.mark.filterwarnings("default")
def test_a_warning_is_one_line_and_a_terminal_gets_a_bar(capsys, monkeypatch):
    np.savez("in.npz", Phi=Phi, y=Y)
    assert not solved("in.npz --max-iter 1")["converged"].any()
    assert capsys.readouterr().err.count("\n") == 1
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    solved("in.npz")
    assert "3/3" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["in.mat", "zipped.mat", "in.npz", "Phi.npy"])
@pytest.mark.parametrize("kept", [0.001, 0.02, 0.5, 0.99])
def test_a_cut_off_file(refused, name, kept):
    io.savemat("in.mat", {"Phi": Phi, "y": y})
    io.savemat("zipped.mat", {"Phi": Phi, "y": y}, do_compression=True)
    np.savez("in.npz", Phi=Phi, y=y)
    np.save("Phi.npy", Phi)
    os.truncate(name, int(kept * os.path.getsize(name)))
    assert f"{name}: the file is cut off" in refused(f"solve {name} {name} -o out.mat")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.mat", b"\x89HDF\r\n\x1a\n" + bytes(400), "plain HDF5"),
        ("a.mat", b"# Created by Octave\n# name: Phi\n# type: matrix\n" + b" 1 2\n" * 99, "text"),
        ("a.mat", b"", "empty"),
        ("a.npz", b"1,2\n3,4\n", "text"),
        ("a.csv", b"1,2\n3,4\n", "text"),
    ],
)
def test_other_formats(refused, name, content, cause):
    Path(name).write_bytes(content)
    line = refused(f"solve {name} -o out.mat")
    assert all(part in line for part in (name, cause, "Save"))


class Trap:
    def __reduce__(self):
        return open, ("unpickled", "w")


def test_nothing_is_unpickled(refused):
    np.savez("in.npz", Phi=np.array([Trap()]), y=y)
    assert "pickled" in refused("solve in.npz -o out.npz")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("in.mat --phi A -o old.mat", "no variable 'A'; it holds 'Phi', 'y', 's'"),
        ("in.mat --y s -o old.mat", "s is text, a struct"),
        ("in.mat -L 0 -o old.mat", "L must be at least 1"),
        ("in.mat --option colour=red -o old.mat", "'colour'"),
        ("absent.mat -o old.mat", "absent.mat: No such file"),
        ("Phi.npy -o old.mat", "Give two"),
        ("Phi.npz -o old.mat", "'y' is missing"),
        ("Phi.npz in.mat --groups g -o old.mat", "'g' is missing"),
        ("in.mat -o ./in.mat", "overwrite an input"),
        ("in.mat -o link.mat", "overwrite an input"),
        ("in.mat -o out.txt", "end in .mat or .npz"),
        ("in.mat -o absent/out.mat", "cannot write in its folder"),
        ("in.mat --groups s -o old.mat", "groups must"),
    ],
)
def test_mistakes(refused, arguments, message):
    io.savemat("in.mat", {"Phi": Phi, "y": y, "s": {"a": 1}})
    np.save("Phi.npy", Phi)
    sparse.save_npz("Phi.npz", sparse.csr_array(Phi))
    Path("link.mat").symlink_to("in.mat")
    Path("old.mat").write_bytes(b"an earlier result")
    assert message in refused(f"solve {arguments}")


def test_demo(capsys):
    assert main(["demo"]) == 0
    report = dict(line.split()[:2] for line in capsys.readouterr().out.splitlines())
    assert float(report["NMSE"]) < 0.05
    assert float(report["Corr"]) > 0.97
    assert Path("divsbl-demo.png").read_bytes().startswith(b"\x89PNG")


def test_help_loads_no_optional_package():
    command = [sys.executable, "-X", "importtime", "-m", "divsbl", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.split()[-1] for line in done.stderr.splitlines()}
    assert "reproduce" in done.stdout
    assert "numpy" in loaded
    assert not loaded & {"matplotlib", "sklearn", "pywt", "joblib", "distributed", "tqdm"}


def test_a_missing_extra_is_named(refused, monkeypatch):
    monkeypatch.delitem(sys.modules, "divsbl.cli.demo", raising=False)
    monkeypatch.setitem(sys.modules, "pywt", None)
    assert "divsbl[demo]" in refused("demo")
