"""The command line's files: reading arrays without unpickling, and writing atomically."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO
from uuid import uuid4

import numpy as np
from scipy import io, sparse

# For each suffix: how such a file begins, and a command that writes one.
FORMATS = {
    ".mat": (b"MATLAB", "save('-v7', ...) in MATLAB or Octave"),
    ".npz": (b"PK", "numpy.savez, or scipy.sparse.save_npz for a sparse Phi"),
    ".npy": (b"\x93NUMPY", "numpy.save"),
}


def read_array(path: Path, name: str) -> Any:
    """Return the variable `name` of a file, or the one array of a file that has no names."""
    suffix = path.suffix.lower()
    with path.open("rb") as file:
        if suffix not in FORMATS:
            raise ValueError(
                f"{path}: not a .mat, .npz or .npy file; text and other formats are not read. "
                "Save the arrays with numpy.savez, or with save('-v7', ...) in MATLAB or Octave."
            )
        try:
            value, present = (_read_matlab if suffix == ".mat" else _read_numpy)(file, name)
            if sparse.issparse(value):
                value = sparse.csc_array(value)
                value.check_format()
        except MemoryError:
            raise ValueError(f"{path}: {name} is damaged, or too large for the memory.") from None
        except Exception as error:  # the readers raise a dozen types for a damaged file
            file.seek(0)
            cause = _diagnose(file.read(16), suffix, error)
            raise ValueError(f"{path}: {cause}. Save it again with {FORMATS[suffix][1]}.") from None
    if value is None:
        raise ValueError(
            f"{path}: no variable {name!r}; it holds {', '.join(map(repr, present)) or 'none'}. "
            "Name the variables with --phi, --y and --groups."
        )
    return value


def _read_matlab(file: BinaryIO, name: str) -> tuple[Any, list[str]]:
    variables = io.loadmat(file, variable_names=[name])
    if name not in variables:
        variables = io.loadmat(file)  # reads to the end, and so notices a file that is cut off
    present = [key for key in variables if not key.startswith("__")]
    return variables[name] if name in present else None, present


def _read_numpy(file: BinaryIO, name: str) -> tuple[Any, list[str]]:
    content = np.load(file, allow_pickle=False)
    if isinstance(content, np.ndarray):
        return content, []
    with content:
        if name not in content and {"format", "shape", "data"} <= set(content):
            file.seek(0)
            return sparse.load_npz(file), []
        return content.get(name), list(content)


def _diagnose(head: bytes, suffix: str, error: Exception) -> str:
    """Say why a file that begins with `head` could not be read."""
    if head.startswith((b"MATLAB 7.3", b"\x89HDF")):
        return "a MATLAB v7.3 (HDF5) file, which SciPy cannot read"
    if not head:
        return "the file is empty"
    signature = FORMATS[suffix][0]
    if not signature.startswith(head[: len(signature)]):
        return f"text or some other format, not a binary {suffix} file"
    if str(error).startswith("Object arrays"):
        return "it holds pickled Python objects, which are never loaded, in place of a plain array"
    return "the file is cut off or damaged"


def array_writer(path: Path) -> Callable[[BinaryIO, dict[str, Any]], None]:
    """Return the function that writes named arrays in the format that `path` asks for."""
    if path.suffix.lower() == ".npz":
        return lambda file, arrays: np.savez(file, **arrays)
    if path.suffix.lower() == ".mat":
        return _write_matlab
    raise ValueError(f"{path}: the output's name must end in .mat or .npz.")


def _write_matlab(file: BinaryIO, arrays: dict[str, Any]) -> None:
    try:
        io.savemat(file, arrays, oned_as="column")
    except (io.matlab.MatWriteError, OverflowError):
        raise ValueError("The result is too large for a .mat file. Write an .npz file.") from None


def check_output(path: Path, inputs: Iterable[Path]) -> Path:
    """Return the real place of `path`, unless an input or something unwritable is there."""
    target = Path(os.path.realpath(path))
    if target.exists():
        if any(source.exists() and target.samefile(source) for source in inputs):
            raise ValueError(f"{path}: the output would overwrite an input. Choose another name.")
        if not (target.is_file() and os.access(target, os.W_OK)):
            raise ValueError(f"{path}: not a file that can be written. Choose another name.")
    return target


@contextmanager
def replacing(path: Path, inputs: Iterable[Path] = ()) -> Iterator[BinaryIO]:
    """Yield a new file, which takes the place of `path` only if the body succeeds."""
    target = check_output(path, inputs)
    draft = target.with_name(f".divsbl-{uuid4().hex}.tmp")
    try:
        file = draft.open("xb")
    except OSError as error:
        raise ValueError(f"{path}: cannot write in its folder: {error.strerror}.") from None
    try:
        with file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
