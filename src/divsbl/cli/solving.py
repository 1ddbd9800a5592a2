"""``divsbl solve``: from files to the arguments of `divsbl.solve`, and its result to a file."""

import argparse
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from divsbl import Result, solve
from divsbl.cli.files import array_writer, replacing
from divsbl.cli.reading import MissingVariableError, read_array

# The flags that go to `solve` as they are, and those that may name an array.
PLAIN = (
    "L", "method", "joint", "max_iter", "tol", "n_jobs", "progress",
    "likelihood", "shape", "ordered", "nonnegative", "real",
)  # fmt: skip
ARRAYS = ("groups", "noise_var", "scale", "basis")


def run(args: argparse.Namespace) -> None:
    """Solve the problem that the parsed command line names, and write the result."""
    write = array_writer(args.output)
    named = {name: text for name in ARRAYS if (text := getattr(args, name)) is not None}
    y_file = args.y_input or args.input

    with replacing(args.output, [args.input, y_file, *map(Path, named.values())]) as file:
        Phi = _numeric(args.input, args.phi)
        y = _numeric(y_file, args.y, is_own_file=args.y_input is not None)
        # A row is one signal, unless Phi has one row too.
        y = y if Phi.shape[:1] == (1,) and y.shape != (1, 1) else _vector(y)
        options = {name: value for name in PLAIN if (value := getattr(args, name)) is not None}
        options |= {name: _argument(name, text, args.input) for name, text in named.items()}
        fit = solve(Phi, y, **options | dict(args.option))
        write(file, _arrays(fit))
    print(f"Wrote {args.output}: {fit}")


def _argument(name: str, text: str, first_file: Path) -> Any:
    """The value of one of `ARRAYS`: a number or word of `solve`'s, or else the array so named."""
    if text in {"scale": ("columns", "same"), "basis": ("edges", "dct", "wavelet")}.get(name, ()):
        return text
    if name == "noise_var":
        with suppress(ValueError):
            return float(text)
    is_own_file = text.lower().endswith((".npy", ".npz"))
    path, variable = (Path(text), name) if is_own_file else (first_file, text)
    if name == "groups":
        labels = read_array(path, variable, is_own_file=is_own_file)
        return [np.squeeze(label).tolist() for label in np.ravel(labels)]  # cells hold arrays
    try:
        array = _numeric(path, variable, is_own_file=is_own_file)
    except MissingVariableError:
        if name == "basis" and not is_own_file:
            return text  # the name of a wavelet, or `solve` says what would do
        raise
    if name == "basis":
        return array
    array = _vector(array)
    return array.item() if name == "noise_var" and array.size == 1 else array


def _numeric(path: Path, name: str, *, is_own_file: bool = True) -> Any:
    value = read_array(path, name, is_own_file=is_own_file)
    if value.dtype.kind not in "biufc":
        raise ValueError(
            f"{path}: {name} is text, a struct, a cell array or an object. Save it as a plain "
            f"numeric array, or name a struct's field as in {name}.field."
        )
    return value


def _vector(value: Any) -> Any:
    """Flatten a row or a column, which is all that MATLAB has for a vector."""
    if value.ndim != 2 or 1 not in value.shape:
        return value
    return (value.toarray() if hasattr(value, "toarray") else value).ravel()


def _arrays(fit: Result) -> dict[str, Any]:
    """Whichever public fields the method has filled."""
    names = [field.name for field in fields(fit) if not field.name.startswith("_")]
    return {name: value for name in (*names, "beta") if (value := getattr(fit, name)) is not None}
