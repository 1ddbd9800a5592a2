"""Reading one variable, or one field of a struct, from a MATLAB file."""

import warnings
from typing import Any, BinaryIO

import numpy as np
from scipy import io, sparse

from divsbl._errors import needs_extra


def read_variable(file: BinaryIO, name: str) -> tuple[Any, list[str]]:
    """Return the value of a name such as ``data.Phi``, or None and the names that would do."""
    if io.matlab.matfile_version(file)[0] < 2:
        root = name.partition(".")[0]
        with warnings.catch_warnings():
            # SciPy announces that sparse arrays will replace its matrices. Either will do.
            warnings.simplefilter("ignore", DeprecationWarning)
            variables = io.loadmat(file, variable_names=[root])
            if root not in variables:
                variables = io.loadmat(file)  # reads to the end, and notices a file cut off
        return _descend(variables, name, _record_fields)
    with needs_extra("matlab"):
        import h5py
    with h5py.File(file) as variables:
        node, present = _descend(variables, name, _group_fields)
        return None if node is None else _from_hdf5(node), present


def _descend(variables: Any, name: str, fields_of: Any) -> tuple[Any, list[str]]:
    fields, prefix, value = variables, "", None
    for part in name.split("."):
        names = [key for key in fields if key[0].isalpha()]  # the rest are the format's own
        if part not in names:
            return None, [prefix + key for key in names]
        value, prefix = fields[part], f"{prefix}{part}."
        fields = fields_of(value)
    return value, []


def _record_fields(value: Any) -> dict[str, Any]:
    """The fields of one struct from `loadmat`. Anything else has none, an array of structs too."""
    names = value.dtype.names if value.size == 1 else None
    return {name: value.flat[0][name] for name in names or ()}


def _group_fields(node: Any) -> Any:
    return node if node.attrs.get("MATLAB_class") == b"struct" and hasattr(node, "keys") else {}


def _from_hdf5(node: Any) -> Any:
    """Convert a variable of a v7.3 file to what `loadmat` gives for it in an older one."""
    if "MATLAB_sparse" in node.attrs:
        starts = node["jc"][()].astype(np.int64)
        data, rows = (_numbers(node["data"]), node["ir"][()]) if starts[-1] else ([], [])
        shape = int(node.attrs["MATLAB_sparse"]), len(starts) - 1
        return sparse.csc_array((data, np.asarray(rows, np.int64), starts), shape)
    if not hasattr(node, "dtype") or "MATLAB_object_decode" in node.attrs:
        return np.array(None)  # a struct or an object, which the caller refuses
    if node.attrs.get("MATLAB_empty"):
        return np.empty((0, 0))
    if node.dtype == object:  # a cell array, of references
        convert = np.frompyfunc(lambda reference: _from_hdf5(node.file[reference]), 1, 1)
        return convert(node[()].T)
    if node.attrs.get("MATLAB_class") == b"char":
        return np.array(["".join(map(chr, row)) for row in node[()].T])
    return _numbers(node).T


def _numbers(dataset: Any) -> Any:
    values = dataset[()]
    return values["real"] + 1j * values["imag"] if values.dtype.names else values
