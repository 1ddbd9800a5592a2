"""What `solve` returns."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import toeplitz

from divsbl._result.covariance import covariance
from divsbl._typing import Array, Indices

# The fields that gain a last axis of T for T independent problems, as `_state`'s values do.
PER_SIGNAL = ("x", "std", "p_nonzero", "gamma", "noise_var", "n_iter", "converged")


@dataclass(frozen=True)
class Layout:
    """How the solver saw Phi: block i is the caller's ``columns[starts[i]:starts[i + 1]]``."""

    shape: tuple[int, int]
    columns: Indices
    starts: Indices


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result:
    """The answer of `solve`, in the caller's units and column order, all from one iterate.

    A method leaves None what it does not estimate. For T independent problems every field but
    `method` and `blocks` gains a last axis of T.

    Attributes
    ----------
    x : ndarray of shape (N,) or (N, T)
        The estimate: the posterior mean, for a Bayesian method.
    std : ndarray shaped like x, or None
        The posterior standard deviation of each entry.
    p_nonzero : ndarray shaped like x, or None
        The posterior probability that each entry is not zero.
    gamma : ndarray of shape (N,), or None
        The prior variance of each entry.
    noise_var : float or None
        The variance of the noise in each measurement, learned or as stated.
    n_iter : int
        The number of iterations.
    converged : bool
        Whether the method's stopping rule was met.
    method : str
        The name of the method.
    """

    x: Array
    std: Array | None = None
    p_nonzero: Array | None = None
    gamma: Array | None = None
    noise_var: Any = None
    n_iter: Any
    converged: Any
    method: str
    _layout: Layout
    # What B, `covariance` and `init=` need, in the solver's units and order: see `Task.result`.
    _state: dict[str, Any] = field(default_factory=dict)

    @property
    def beta(self) -> Any:
        """The noise precision, ``1 / noise_var``."""
        with np.errstate(divide="ignore", over="ignore"):
            return None if self.noise_var is None else np.reciprocal(self.noise_var)

    @property
    def blocks(self) -> list[Indices]:
        """The columns of Phi in each block, in the order of `B`. Zero columns are in none."""
        return [self._layout.columns[a:b].copy() for a, b in pairwise(self._layout.starts)]

    @property
    def B(self) -> list[Array] | None:
        """One correlation matrix for each of `blocks`, built on demand."""
        if self.gamma is None:
            return None
        if np.ndim(self.n_iter):
            each = [self.signal(t).B or [] for t in range(len(self.n_iter))]
            return [np.stack(matrices, axis=-1) for matrices in zip(*each, strict=True)]
        sizes = np.diff(self._layout.starts).astype(int)
        if "B" in self._state and self._state["scale"]:
            packed = np.split(self._state["B"].copy(), np.cumsum(sizes**2)[:-1])
            return [B.reshape(n, n, order="F") for B, n in zip(packed, sizes, strict=True)]
        ratios = self._state.get("r", np.zeros(len(sizes)))
        return [toeplitz(r ** np.arange(n)) for r, n in zip(ratios, sizes, strict=True)]

    def signal(self, t: int) -> Result:
        """Return the result for column `t` of a y that was solved as independent problems."""
        if not np.ndim(self.n_iter):
            raise ValueError("This result holds one problem; signal() needs a y of shape (M, T).")

        def pick(values: Array) -> Any:
            return values[t].item() if values.ndim == 1 else values[..., t]

        fields = {name: pick(a) for name in PER_SIGNAL if (a := getattr(self, name)) is not None}
        return replace(self, **fields, _state={k: pick(a) for k, a in self._state.items()})

    def covariance(self, Phi: Any, indices: ArrayLike | None = None) -> Array:
        """Build the posterior covariance of ``x[indices]``, whose diagonal is ``std**2``.

        Parameters
        ----------
        Phi : array_like of shape (M, N)
            The matrix that was solved; a result does not keep it.
        indices : array_like of int or bool, or slice, optional
            The K entries wanted; all N by default.

        Returns
        -------
        ndarray of shape (K, K), or (K, K, T) for T independent problems

        Raises
        ------
        ValueError
            If the method has no posterior, or the matrix would take over 8 GiB.

        Examples
        --------
        >>> import numpy as np, divsbl
        >>> rng = np.random.default_rng(0)
        >>> Phi = rng.standard_normal((20, 30))
        >>> fit = divsbl.solve(Phi, Phi[:, 4:8].sum(axis=1) + 0.1 * rng.standard_normal(20))
        >>> np.allclose(fit.covariance(Phi, [4, 5]).diagonal(), fit.std[4:6] ** 2)
        True
        """
        return covariance(self, Phi, indices)

    def __repr__(self) -> str:
        parts = [f"method={self.method!r}", f"x.shape={self.x.shape}"]
        if np.ndim(self.n_iter):
            parts.append(f"converged={np.sum(self.converged)}/{len(self.converged)}")
        else:
            if self.p_nonzero is not None:
                likely = self.p_nonzero.reshape(len(self.x), -1)[:, 0] > 0.5
                parts.append(f"likely_nonzero={likely.sum()}")
            if self.noise_var is not None:
                parts.append(f"noise_var={self.noise_var:.3g}")
            parts += [f"n_iter={self.n_iter}", f"converged={self.converged}"]
        return f"Result({', '.join(parts)})"
