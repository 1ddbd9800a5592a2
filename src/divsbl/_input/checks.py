"""Checks of single arguments. Each message names the argument, what came and what would work."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

from divsbl._core import MEMORY_LIMIT
from divsbl._errors import TooLargeError
from divsbl._typing import Array


def integer(name: str, value: Any, minimum: int = 1) -> int:
    """Return `value` as an int of at least `minimum`."""
    if not isinstance(value, (int, Integral)) or isinstance(value, bool):
        raise TypeError(f"{name} must be an integer of at least {minimum}, not {value!r}.")
    if int(value) < minimum:
        raise ValueError(f"{name} must be at least {minimum}, not {value}.")
    return int(value)


def number(name: str, value: Any, *, positive: bool = False) -> float:
    """Return `value` as a finite float that is not negative, or is `positive`."""
    wanted = f"a finite number {'above 0' if positive else 'of at least 0'}"
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if not isinstance(value, (float, Real)) or isinstance(value, bool):
        raise TypeError(f"{name} must be {wanted}, not {value!r}.")
    if not math.isfinite(value) or value < 0 or (positive and value == 0):
        raise ValueError(f"{name} must be {wanted}, not {value}.")
    return float(value)


def workers(n_jobs: Any) -> None:
    """Refuse an `n_jobs` that joblib has no meaning for."""
    if n_jobs is not None and integer("n_jobs", n_jobs, -(2**31)) == 0:
        raise ValueError("n_jobs must be a count of workers, or -1 for every core; not 0.")


def flag(name: str, value: Any) -> bool:
    """Return `value` as a bool."""
    if value is True or value is False:
        return value
    if not isinstance(value, np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def choice(name: str, value: Any, valid: Collection[str]) -> str:
    """Return `value` if it is one of the `valid` strings."""
    if not isinstance(value, str) or value not in valid:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, valid))}; not {value!r}.")
    return value


def numbers(name: str, value: Any) -> Array:
    """Return `value` as an array of any numeric dtype, without a copy where possible."""
    if type(value) is np.ndarray and value.dtype.kind in "biufc":
        return value
    if hasattr(value, "toarray"):
        value = value.toarray()
    rows = value if isinstance(value, list | tuple) else [value]
    if any(map(np.ma.is_masked, rows)):
        raise ValueError(f"{name} has masked entries. Drop or fill them first.")
    try:
        array = np.asarray(value)
        if array.dtype == object and array.ndim:  # as from pandas' nullable types
            array = array.astype(complex)
            array = array if array.imag.any() and np.isfinite(array).all() else array.real
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"{name} must be a rectangular array of numbers, with none missing: {error}"
        ) from None
    if array.dtype.kind not in "biufc":
        came = f"dtype {array.dtype}" if array.ndim else repr(value)
        raise TypeError(f"{name} must be an array of real or complex numbers, not {came}.")
    return array


def finite(name: str, value: Any) -> Array:
    """Return `value` as an array of numbers with no NaN or inf."""
    array = numbers(name, value)
    if not np.isfinite(array).all():
        raise ValueError(f"{name} holds NaN or inf; it must be finite.")
    return array


def memory(what: str, size: float, way_out: str) -> None:
    """Refuse to make `what` if its `size`, in bytes, is over the limit."""
    if size > MEMORY_LIMIT:
        raise TooLargeError(
            f"{what} would take {size / 2**30:.3g} GiB, over the limit of "
            f"{MEMORY_LIMIT >> 30} GiB. {way_out}"
        )
