"""Fields of structs, and v7.3 files, give what a plain v7 file gives."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import io, sparse

from divsbl.cli.reading import read_array

MATRIX = np.arange(6.0).reshape(2, 3)
VALUES = {
    "real": MATRIX,
    "row": MATRIX[:1],
    "complex": (MATRIX + 1j).astype(np.complex64),
    "sparse": sparse.csc_array(MATRIX),
    "sparse_complex": sparse.csc_array(1j * MATRIX),
    "sparse_zero": sparse.csc_array((2, 3)),
    "labels": np.array([["left", "r"]], object),
}


def save_v73(path, variables):
    """Lay the variables out in HDF5 as MATLAB does: transposed, and tagged with their class."""
    h5py = pytest.importorskip("h5py")

    def pairs(a):
        return np.rec.fromarrays([a.real, a.imag], names="real,imag") if a.dtype.kind == "c" else a

    def put(group, name, value):
        if isinstance(value, dict):
            node, kind = group.create_group(name), "struct"
            for field in value.items():
                put(node, *field)
        elif sparse.issparse(value):
            node, kind = group.create_group(name), "double"
            node.attrs["MATLAB_sparse"] = np.uint64(value.shape[0])
            node["jc"] = value.indptr.astype(np.uint64)
            if value.nnz:
                node["data"], node["ir"] = pairs(value.data), value.indices.astype(np.uint64)
        elif isinstance(value, str):
            codes = np.array([[ord(letter)] for letter in value], np.uint16)
            node, kind = group.create_dataset(name, data=codes), "char"
        elif value.dtype == object:
            cells = [[put(group.file.require_group("#refs#"), text, text).ref] for text in value[0]]
            node, kind = group.create_dataset(name, data=cells, dtype=h5py.ref_dtype), "cell"
        else:
            node, kind = group.create_dataset(name, data=pairs(value.T)), "double"
        node.attrs["MATLAB_class"] = np.bytes_(kind)
        return node

    with h5py.File(path, "w", userblock_size=512) as file:
        for variable in variables.items():
            put(file, *variable)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


@pytest.fixture(params=[io.savemat, save_v73], ids=["v7", "v7.3"])
def path(request, tmp_path):
    request.param(tmp_path / "a.mat", {"top": MATRIX, "data": {"inner": VALUES}})
    return tmp_path / "a.mat"


def test_each_kind_of_value(path):
    assert_array_equal(read_array(path, "top"), MATRIX)
    for name, expected in VALUES.items():
        value = read_array(path, f"data.inner.{name}")
        assert value.shape == expected.shape
        assert sparse.issparse(value) == sparse.issparse(expected)
        assert not (value != expected).sum()


@pytest.mark.parametrize(
    ("name", "held"), [("Phi", "'data'"), ("data.Phi", "'data.inner'"), ("top.Phi", "none")]
)
def test_a_wrong_name_is_told_what_there_is(path, name, held):
    with pytest.raises(ValueError, match=f"no variable '{name}'; it holds .*{held}"):
        read_array(path, name)


def test_a_cut_off_file(path):
    path.write_bytes(path.read_bytes()[:-600])
    with pytest.raises(ValueError, match="cut off"):
        read_array(path, "data.inner.real")


def test_the_extra_for_v73_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "h5py", None)
    (tmp_path / "a.mat").write_bytes(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    with pytest.raises(ModuleNotFoundError, match=r"divsbl\[matlab\]"):
        read_array(tmp_path / "a.mat", "Phi")
