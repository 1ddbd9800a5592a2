"""Writing files, so that a failure leaves the old one and no input is overwritten."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO
from uuid import uuid4

import numpy as np
from scipy import io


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
