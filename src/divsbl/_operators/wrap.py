"""One face for arrays, sparse arrays and linear operators, with the checks that each needs."""

import threading
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from divsbl._operators.base import Operator
from divsbl._operators.norms import FEW_PROBES
from divsbl._typing import Array, Reals


class Dense(Operator):
    """A NumPy array of numbers, called `name` in messages."""

    spread_is_exact = True

    def __init__(self, matrix: Array, name: str = "Phi") -> None:
        self.shape, self.is_complex = (len(matrix), matrix.shape[1]), np.iscomplexobj(matrix)
        self.matrix = np.asarray(matrix, self.dtype)
        _check_finite(name, self.matrix)

    def product(self, x: Array, adjoint: bool) -> Array:
        return np.asarray((x.conj().T @ self.matrix).conj().T if adjoint else self.matrix @ x)

    def column_norms(self) -> Reals:
        return np.asarray(np.hypot.reduce(np.abs(self.matrix), axis=0))

    def spread(self, variances: Reals) -> Reals:
        return np.asarray(np.abs(self.matrix) ** 2 @ variances)

    def toarray(self) -> Array:
        return self.matrix.copy()


class Sparse(Operator):
    """A SciPy sparse array or matrix, in any format."""

    spread_is_exact = True

    def __init__(self, Phi: Any, name: str = "Phi") -> None:
        self.shape, self.is_complex = Phi.shape, Phi.dtype.kind == "c"
        self.matrix = scipy.sparse.csc_array(Phi, dtype=self.dtype, copy=True)
        self.matrix.sum_duplicates()
        _check_finite(name, self.matrix.data)
        self.adjoint = self.matrix.T.conj(copy=False)

    @property
    def is_thin(self) -> bool:
        """Few entries in a typical column, or heavy tails that leave its weight on a few.

        A unit column of n equal entries has a sum of fourth powers of 1 / n. Where that makes n
        under 2.5, products gave errors many times those of the dense copy.
        """
        counts, norms = np.diff(self.matrix.indptr), self.column_norms()
        shares = np.abs(self.matrix.data) / np.repeat(np.where(norms > 0, norms, 1), counts)
        fourth = np.bincount(np.repeat(np.arange(len(counts)), counts), shares**4, len(counts))
        seen = norms > 0
        return bool(np.median(counts[seen]) < 5 or np.median(fourth[seen]) > 1 / 2.5)

    def product(self, x: Array, adjoint: bool) -> Array:
        matrix = self.adjoint if adjoint else self.matrix
        if x.shape[1] > 2 * FEW_PROBES:  # SciPy's loop over rows pays only for long ones
            return np.asarray(matrix @ x)
        return np.stack([matrix @ column for column in x.T]).T

    def column_norms(self) -> Reals:
        starts, norms = self.matrix.indptr, np.zeros(self.shape[1])
        filled = starts[:-1] < starts[1:]
        norms[filled] = np.hypot.reduceat(np.abs(self.matrix.data), starts[:-1][filled])
        return norms

    def spread(self, variances: Reals) -> Reals:
        return np.asarray(abs(self.matrix).power(2) @ variances)

    def gram(self, weights: Reals) -> Array:
        B = self.matrix @ scipy.sparse.diags_array(weights[:, 0])
        return np.asarray((B.T.conj() @ B).toarray())

    def toarray(self) -> Array:
        return np.asarray(self.matrix.toarray())


class Implicit(Operator):
    """Anything with `shape`, `dtype`, `matvec` and `rmatvec`.

    It is called by one thread at a time, since many operators keep buffers between calls. With
    `real` it is given only a real x, so it need be linear only over the reals, and its adjoint
    keeps only the real part.
    """

    def __init__(self, Phi: Any, name: str = "Phi", real: bool = False) -> None:
        self.Phi, self.name, self.real, self.lock = Phi, name, real, threading.Lock()
        self.shape = (int(Phi.shape[0]), int(Phi.shape[1]))
        self.is_complex = np.dtype(getattr(Phi, "dtype", float)).kind == "c"
        self.check_adjoint()

    def __reduce__(self) -> tuple[Any, ...]:
        return Implicit, (self.Phi, self.name, self.real)

    def product(self, x: Array, adjoint: bool) -> Array:
        dtype = float if adjoint and self.real else self.dtype
        out = np.empty((self.shape[adjoint], x.shape[1]), dtype, order="F")
        self.call(x, out, adjoint, 1.0)
        return out

    def apply_scaled(self, x: Array, out: Array, adjoint: bool, weights: Reals) -> None:
        if out.dtype == self.dtype:
            self.call(x, out, adjoint, weights[:, 0])
        else:
            super().apply_scaled(x, out, adjoint, weights)

    def call(self, x: Array, out: Array, adjoint: bool, weights: Reals | float) -> None:
        """As `apply_scaled`. The weights ride on the two copies that a call needs anyway."""
        method = "rmatvec" if adjoint else "matvec"
        name, dtype = f"{self.name}.{method}", float if self.real and not adjoint else self.dtype
        before, after = (1.0, weights) if adjoint else (weights, 1.0)
        with self.lock:
            for column, place in zip(x.T, out.T, strict=True):
                # The operator may write to its argument or keep it, and may reuse what it returns.
                argument = np.multiply(column, before, dtype=dtype)
                value = np.asarray(getattr(self.Phi, method)(argument))
                if value.size != len(out):
                    raise ValueError(f"{name} must return {len(out)} values, not {value.shape}.")
                if value.dtype.kind == "c" and not self.is_complex:
                    raise TypeError(
                        f"{name} returned complex values; give {self.name} dtype=complex."
                    )
                if not np.isfinite(value).all():
                    raise ValueError(f"{name} returned NaN or inf; {self.name} must be finite.")
                value = value.real if adjoint and self.real else value
                np.multiply(value.ravel(), after, out=place)

    def check_adjoint(self) -> None:
        """Check that <Phi u, w> = <u, Phi^H w> for a random u and w, and note how closely."""
        rng, name = np.random.default_rng(0), self.name
        u, w = self.draw(rng, self.shape[1], 1), self.draw(rng, self.shape[0], 1)
        u = u.real if self.real else u
        forward = self.product(u, adjoint=False)
        try:
            backward = self.product(w, adjoint=True)
        except (NotImplementedError, AttributeError) as error:
            raise TypeError(f"{name} has no adjoint. Define rmatvec, as {name}^H @ y.") from error
        self.row_sketch, self.first_response = forward[:, 0], backward
        left, right = complex(np.vdot(w, forward)), complex(np.vdot(backward, u))
        if self.real or not self.is_complex:
            left, right = left.real, right.real
        # Either is about as large as these norms; the margin admits single precision.
        size = np.hypot(scipy.linalg.norm(forward[:, 0]), scipy.linalg.norm(backward[:, 0]))
        gap = abs(left - right) / size if size else 0.0
        self.rounding = float(np.finfo(np.float32).eps) if gap > 1e-11 else 0.0
        if gap > 1e-3 and abs(left.real - right.real) < 1e-6 * size:
            advice = " If x is real, pass real=True." if name == "Phi" else ""
            raise ValueError(f"{name} is linear only over the reals, as a real FFT is.{advice}")
        if gap > 1e-3:
            raise ValueError(
                f"{name}.rmatvec is not the adjoint of {name}.matvec: for random u and w, "
                f"<{name} u, w> is {left:.6g} but <u, {name}^H w> is {right:.6g}. It must be the "
                "conjugate transpose, with the same scaling."
            )

    @cached_property
    def column_sketch(self) -> Array:
        others = self.probe(2, FEW_PROBES - 1, adjoint=True)
        return np.vstack([self.first_response.T, others.T]).T


class Given(Operator):
    """An operator whose column norms are stated, not found. A norm of zero clears its column."""

    def __init__(self, Phi: Operator, norms: Reals) -> None:
        self.Phi, self.norms = Phi, norms
        self.shape, self.is_complex, self.rounding = Phi.shape, Phi.is_complex, Phi.rounding

    def product(self, x: Array, adjoint: bool) -> Array:
        return self.Phi.product(x, adjoint)

    def column_norms(self) -> Reals:
        return self.norms

    def toarray(self) -> Array:
        matrix = self.Phi.toarray()
        matrix[:, self.norms == 0] = 0
        return matrix


def wrap(Phi: Any, name: str = "Phi", real: bool = False) -> Operator:
    """Return an array, a sparse array or anyone's operator as an `Operator`."""
    if isinstance(Phi, Operator):
        return Phi
    if isinstance(Phi, np.ndarray):
        return Dense(Phi, name)
    return Sparse(Phi, name) if scipy.sparse.issparse(Phi) else Implicit(Phi, name, real)


def _check_finite(name: str, values: Array) -> None:
    if not np.isfinite(values).all():
        raise ValueError(f"{name} holds NaN or inf; it must be finite.")
