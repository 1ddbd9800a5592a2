"""Reading arrays from the command line's files, without unpickling."""

from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from scipy import sparse

from divsbl.cli.matlab import read_variable

# For each suffix: how such a file begins, and a command that writes one.
FORMATS = {
    ".mat": (b"MATLAB", "save('-v7', ...) in MATLAB or Octave"),
    ".npz": (b"PK", "numpy.savez, or scipy.sparse.save_npz for a sparse Phi"),
    ".npy": (b"\x93NUMPY", "numpy.save"),
}


class MissingVariableError(ValueError):
    """A file is sound, but does not hold the variable."""


def read_array(path: Path, name: str, *, is_own_file: bool = True) -> Any:
    """Return the variable `name` of a file.

    A .npy file, or one from `scipy.sparse.save_npz`, holds one array with no name. That array is
    returned only if the file was given for this variable.
    """
    suffix = path.suffix.lower()
    with path.open("rb") as file:
        if suffix not in FORMATS:
            raise ValueError(
                f"{path}: not a .mat, .npz or .npy file; text and other formats are not read. "
                "Save the arrays with numpy.savez, or with save('-v7', ...) in MATLAB or Octave."
            )
        try:
            value, present = (read_variable if suffix == ".mat" else _read_numpy)(file, name)
            if sparse.issparse(value):
                value = sparse.csc_array(value)
                value.check_format()
        except ModuleNotFoundError:
            raise
        except MemoryError:
            raise ValueError(f"{path}: {name} is damaged, or too large for the memory.") from None
        except Exception as error:  # the readers raise a dozen types for a damaged file
            file.seek(0)
            cause = _diagnose(file.read(16), suffix, error)
            raise ValueError(f"{path}: {cause}. Save it again with {FORMATS[suffix][1]}.") from None
    if present is None and not is_own_file:
        raise MissingVariableError(
            f"{path} holds only Phi. Give two files, Phi's and then y's, and a file of its own "
            f"for any other array; {name!r} is missing."
        )
    if value is None:
        held = ", ".join(map(repr, present or ())) or "none"
        raise MissingVariableError(
            f"{path}: no variable {name!r}; it holds {held}. Name variables with --phi and --y, "
            "and a field of one struct as in --phi data.Phi."
        )
    return value


def _read_numpy(file: BinaryIO, name: str) -> tuple[Any, list[str] | None]:
    """Return the array or None, and the file's names, or None if its one array has no name."""
    content = np.load(file, allow_pickle=False)
    if isinstance(content, np.ndarray):
        return content, None
    with content:
        if name not in content and {"format", "shape", "data"} <= set(content):
            file.seek(0)
            return sparse.load_npz(file), None
        return content.get(name), list(content)


def _diagnose(head: bytes, suffix: str, error: Exception) -> str:
    """Say why a file that begins with `head` could not be read."""
    if not head:
        return "the file is empty"
    if head.startswith(b"\x89HDF"):
        return "a plain HDF5 file, as from Octave's save -hdf5"
    signature = FORMATS[suffix][0]
    if not signature.startswith(head[: len(signature)]):
        return f"text or some other format, not a binary {suffix} file"
    if str(error).startswith("Object arrays"):
        return "it holds pickled Python objects, which are never loaded, in place of a plain array"
    return "the file is cut off or damaged"
