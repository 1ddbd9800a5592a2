"""One face for sparse arrays and linear operators, with the checks that each needs."""

import threading
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import scipy

from divsbl._typing import Array, Reals

FEW_PROBES = 8  # enough to see that all the columns have one norm
MANY_PROBES = 128  # enough to give each its own, to 6%


class Operator(ABC):
    """What the solver needs of a Phi that it does not hold as a matrix."""

    shape: tuple[int, int]
    is_complex: bool
    is_thin: bool = False  # most columns touch so few rows that each has a tau of its own
    rounding: float = 0.0  # the relative error of a product, if it is worse than a double's

    @abstractmethod
    def product(self, x: Array, adjoint: bool) -> Array:
        """Phi @ x or Phi^H @ x, for a 2-D x that is complex only if Phi is."""

    @abstractmethod
    def column_norms(self) -> Reals: ...

    @abstractmethod
    def toarray(self) -> Array: ...

    def apply(self, x: Array, adjoint: bool = False) -> Array:
        """Phi @ x or Phi^H @ x for any 2-D x. A real operator may drop imaginary parts."""
        if self.is_complex or not np.iscomplexobj(x):
            return self.product(x, adjoint)
        parts = self.product(np.hstack([x.real, x.imag]), adjoint)
        return parts[:, : x.shape[1]] + 1j * parts[:, x.shape[1] :]

    def draw(self, rng: np.random.Generator, rows: int, columns: int) -> Array:
        """Standard normal probes of Phi's own type."""
        parts = rng.standard_normal((columns, rows * (1 + self.is_complex)))
        return (parts.view(complex) / np.sqrt(2) if self.is_complex else parts).T


class Sparse(Operator):
    """A SciPy sparse array or matrix, in any format."""

    def __init__(self, Phi: Any) -> None:
        self.shape, self.is_complex = Phi.shape, Phi.dtype.kind == "c"
        dtype = complex if self.is_complex else float
        self.matrix = scipy.sparse.csc_array(Phi, dtype=dtype, copy=True)
        self.matrix.sum_duplicates()
        if not np.isfinite(self.matrix.data).all():
            raise ValueError("Phi holds NaN or inf; it must be finite.")
        self.is_thin = bool(np.median(np.diff(self.matrix.indptr)) < 5)
        self.adjoint = self.matrix.T.conj(copy=False)

    def product(self, x: Array, adjoint: bool) -> Array:
        matrix = self.adjoint if adjoint else self.matrix
        return np.stack([matrix @ column for column in x.T]).T

    def column_norms(self) -> Reals:
        starts, norms = self.matrix.indptr, np.zeros(self.shape[1])
        filled = starts[:-1] < starts[1:]
        norms[filled] = np.hypot.reduceat(np.abs(self.matrix.data), starts[:-1][filled])
        return norms

    def toarray(self) -> Array:
        return np.asarray(self.matrix.toarray())


class Implicit(Operator):
    """Anything with `shape`, `dtype`, `matvec` and `rmatvec`.

    It is called by one thread at a time, since many operators keep buffers between calls.
    """

    def __init__(self, Phi: Any) -> None:
        self.Phi, self.lock = Phi, threading.Lock()
        self.shape = (int(Phi.shape[0]), int(Phi.shape[1]))
        self.is_complex = np.dtype(getattr(Phi, "dtype", float)).kind == "c"
        self.check_adjoint()

    def __reduce__(self) -> tuple[Any, ...]:
        return Implicit, (self.Phi,)

    def product(self, x: Array, adjoint: bool) -> Array:
        name, rows = ("rmatvec", self.shape[1]) if adjoint else ("matvec", self.shape[0])
        out = np.empty((rows, x.shape[1]), complex if self.is_complex else float, order="F")
        with self.lock:
            for k, column in enumerate(x.T):
                # A copy, because the operator may write to its argument or keep it.
                value = np.asarray(getattr(self.Phi, name)(column.astype(out.dtype)))
                if value.size != rows:
                    raise ValueError(f"Phi.{name} must return {rows} values, not {value.shape}.")
                if np.iscomplexobj(value) and not self.is_complex:
                    raise TypeError(f"Phi.{name} returned complex values; give Phi dtype=complex.")
                out[:, k] = value.ravel()
        if not np.isfinite(out).all():
            raise ValueError(f"Phi.{name} returned NaN or inf; Phi must be finite.")
        return out

    def check_adjoint(self) -> None:
        """Check that <Phi u, w> = <u, Phi^H w> for a random u and w, and note how closely."""
        rng = np.random.default_rng(0)
        u, w = self.draw(rng, self.shape[1], 1), self.draw(rng, self.shape[0], 1)
        forward = self.product(u, adjoint=False)
        try:
            backward = self.product(w, adjoint=True)
        except (NotImplementedError, AttributeError) as error:
            raise TypeError("Phi has no adjoint. Define rmatvec, as Phi^H @ y.") from error
        left, right = np.vdot(w, forward).item(), np.vdot(backward, u).item()
        # Either is about as large as these norms; the margin admits single precision.
        size = np.hypot.reduce(np.abs(np.r_[forward, backward]))
        gap = abs(left - right) / size if size else 0.0
        self.rounding = float(np.finfo(np.float32).eps) if gap > 1e-11 else 0.0
        if gap > 1e-3 and abs(left.real - right.real) < 1e-6 * size:
            raise ValueError(
                "Phi is linear only over the reals, as a real FFT is. Wrap it in a real operator "
                "that stacks the real and imaginary parts of its output, and stack y likewise."
            )
        if gap > 1e-3:
            raise ValueError(
                f"Phi.rmatvec is not the adjoint of Phi.matvec: for random u and w, <Phi u, w> is "
                f"{left:.6g} but <u, Phi^H w> is {right:.6g}. It must be the conjugate transpose, "
                "with the same scaling."
            )

    def column_norms(self) -> Reals:
        """Estimate the norms from |Phi^H w|^2, whose mean for white w is their square.

        The estimates scatter as chi-squared. If they scatter no more, the columns share one norm.
        """
        rng, N = np.random.default_rng(1), self.shape[1]
        squares, unit, count = np.zeros(N), np.ones(N), 0
        while count < MANY_PROBES:
            response = np.abs(self.product(self.draw(rng, self.shape[0], 1), adjoint=True))[:, 0]
            if count == 0:  # each column's own unit keeps its square in range
                unit = np.where(response > 0, response, 1.0)
            count += 1
            squares += (response / unit) ** 2
            if count == FEW_PROBES:
                relative = squares * (unit / unit.max()) ** 2
                if _is_chi_squared(relative, count * (1 + self.is_complex)):
                    return np.full(N, unit.max() * np.sqrt(relative.mean() / count))
        norms = np.asarray(unit * np.sqrt(squares / count))
        if norms.min() < 1e-5 * norms.max():
            norms[self.wobble(rng) > 0.01 * norms] = 0
        return norms

    def wobble(self, rng: np.random.Generator) -> Reals:
        """How far each entry of Phi^H w is from linear in w.

        A transform leaves rounding where a column is zero. That tells it from one in small units.
        """
        w = self.draw(rng, self.shape[0], 4)
        errors = self.product(w, adjoint=True) - self.product(0.7 * w, adjoint=True) / 0.7
        return np.asarray(np.abs(errors).max(axis=1))

    def toarray(self) -> Array:
        """Apply the operator, or its adjoint if that takes fewer calls, to the unit vectors."""
        M, N = self.shape
        if N <= M:
            return self.product(np.eye(N), adjoint=False)
        return self.product(np.eye(M), adjoint=True).conj().T


class Given(Operator):
    """An array or an `Operator` whose columns are to be taken as they are: all count as unit."""

    def __init__(self, Phi: Array | Operator) -> None:
        self.shape = Phi.shape
        if isinstance(Phi, Operator):
            self.is_complex, self.rounding = Phi.is_complex, Phi.rounding
        else:
            self.is_complex = np.iscomplexobj(Phi)
            Phi = np.asarray(Phi, complex if self.is_complex else float)
            if not np.isfinite(Phi).all():
                raise ValueError("Phi holds NaN or inf; it must be finite.")
        self.Phi = Phi

    def product(self, x: Array, adjoint: bool) -> Array:
        if isinstance(self.Phi, Operator):
            return self.Phi.product(x, adjoint)
        return np.asarray((x.conj().T @ self.Phi).conj().T if adjoint else self.Phi @ x)

    def column_norms(self) -> Reals:
        return np.ones(self.shape[1])

    def toarray(self) -> Array:
        return self.Phi.toarray() if isinstance(self.Phi, Operator) else self.Phi


def _is_chi_squared(values: Reals, degrees: int) -> bool:
    """Whether `values` could be one multiple of chi-squared, by their variance and extremes."""
    if not values.any():
        return True
    scaled, rare = values * (degrees / values.mean()), 0.01 / len(values)
    return bool(
        scaled.var() < 2 * degrees * (1.05 + 5 / np.sqrt(len(values)))
        and scipy.special.chdtri(degrees, 1 - rare) < scaled.min()
        and scaled.max() < scipy.special.chdtri(degrees, rare)
    )


def wrap(Phi: Any) -> Operator:
    """Wrap a sparse array or an operator."""
    return Sparse(Phi) if scipy.sparse.issparse(Phi) else Implicit(Phi)
