"""What `solve` returns."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from divsbl._input import checks
from divsbl._input.frame import Frame
from divsbl._result.covariance import (
    check_indices,
    fill_covariance,
    picking,
    rebuild_design,
    rescale,
)
from divsbl._result.credible import credible_sets
from divsbl._result.migration import migrate
from divsbl._result.state import Layout, State, Trial
from divsbl._typing import Array, Indices

# The fields that gain a last axis of T for T independent problems.
PER_SIGNAL = (
    "x", "std", "p_nonzero", "gamma", "coefficients", "noise_var", "p_outlier",
    "penalty", "epsilon", "sparsity", "n_iter", "converged", "model", "_coefficient_std",
)  # fmt: skip


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result:
    """The answer of `solve`, in the caller's units and column order, all from one iterate.

    A method leaves None what it does not estimate. For T independent problems every field gains a
    last axis of T, but for `method`, `blocks` and a stated array of `noise_var`. With a `basis` of
    K vectors, `x`, `std` and `covariance` describe x, and the rest describes the K coefficients.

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
    coefficients : ndarray of shape (K,) or (K, T), or None
        The c of ``x = basis @ c``, where there is a basis.
    noise_var : float, ndarray or None
        The variance of the noise in each measurement, learned or as stated.
    p_outlier : ndarray shaped like y, or None
        The probability that each measurement is a gross error, under the robust likelihood.
    penalty, epsilon, sparsity : number or None
        The value of the method's option of that name, as stated or as the method chose it.
    n_iter : int
        The number of iterations.
    converged : bool
        Whether the method's stopping rule was met.
    method : str
        The name of the method.
    model : str
        What produced the answer, in a word: "runs", "few", "dense" and so on for the default
        method, and its name for any other.
    """

    x: Array
    std: Array | None = None
    p_nonzero: Array | None = None
    gamma: Array | None = None
    coefficients: Array | None = None
    noise_var: Any = None
    p_outlier: Array | None = None
    penalty: Any = None
    epsilon: Any = None
    sparsity: Any = None
    n_iter: Any
    converged: Any
    method: str
    model: Any
    _layout: Layout
    _state: State | tuple[State, ...]  # one for each independent problem
    _frame: Frame | None = None  # how the problem was restated; `_layout` describes the new one
    _coefficient_std: Array | None = None

    def __setstate__(self, fields: dict[str, Any]) -> None:
        vars(self).update(migrate(fields) if isinstance(fields["_state"], dict) else fields)

    @property
    def beta(self) -> Any:
        """The noise precision, ``1 / noise_var``, or the pseudo-inverse of a covariance."""
        if np.ndim(self.noise_var) == 2:
            return np.linalg.pinv(self.noise_var, hermitian=True)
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
        starts, state = self._layout.starts, self._state
        entries = np.square(np.diff(starts), dtype=float).sum() * np.size(self.n_iter)
        checks.memory("B", entries * self.x.itemsize, "Use shorter blocks, or signal(t).B.")
        if isinstance(state, State):
            return state.correlations(starts)
        each = [one.correlations(starts) for one in state]
        return [np.stack(matrices, axis=-1) for matrices in zip(*each, strict=True)]

    @property
    def trials(self) -> list[Trial] | list[list[Trial]]:
        """Each fit that the default solver finished, the winner first; one list for each problem.

        A trial has a `model`, a `likelihood` and a `scale`, which are words; its `log_evidence`,
        log p(y) in nats, which is -inf where the iteration found no fixed point; and its `score`,
        which corrects that for the bias of its method, and by which the trials are compared. A
        trial that predicts clearly worse than another can lose with the higher score.
        """
        if isinstance(self._state, State):
            return list(self._state.trials)
        return [list(state.trials) for state in self._state]

    def signal(self, t: int) -> Result:
        """Return the result for column `t` of a y that was solved as independent problems."""
        if isinstance(self._state, State):
            raise ValueError("This result holds one problem; signal() needs a y of shape (M, T).")

        def pick(values: Array) -> Any:
            return values[t].item() if values.ndim == 1 else values[..., t]

        fields = {name: getattr(self, name) for name in PER_SIGNAL}
        if self._frame is not None and self._frame.noise_var is not None:
            del fields["noise_var"]  # it serves all the signals
        fields = {name: pick(values) for name, values in fields.items() if values is not None}
        return replace(self, **fields, _state=self._state[t])

    def credible_sets(self, level: float = 0.95) -> list[Indices]:
        """For each effect in x, find the fewest columns that hold it with probability `level`.

        Among near-parallel columns the data may show that an effect exists, but not which column
        it is. Its set then has several. Elsewhere each entry, or each of `groups`, that is nonzero
        with that probability is a set of its own. A dense background has none.

        Parameters
        ----------
        level : float
            The probability, between 0 and 1.

        Returns
        -------
        list of ndarray of int
            The sorted columns of each set, in the order of their first columns.

        Examples
        --------
        >>> import numpy as np, divsbl
        >>> rng = np.random.default_rng(0)
        >>> Phi = rng.standard_normal((40, 60))
        >>> fit = divsbl.solve(Phi, Phi[:, 4:6].sum(axis=1) + 0.1 * rng.standard_normal(40))
        >>> [columns.tolist() for columns in fit.credible_sets()]
        [[4], [5]]
        """
        if not 0 < checks.number("level", level) < 1:
            raise ValueError(f"level must be a probability between 0 and 1, not {level}.")
        if self.p_nonzero is None:
            raise ValueError(f"Credible sets need p_nonzero, which {self._source} does not give.")
        if not isinstance(self._state, State):
            raise ValueError("This result holds several problems: use signal(t).credible_sets().")
        p_nonzero = self.p_nonzero.reshape(len(self.p_nonzero), -1)[:, 0]
        return credible_sets(p_nonzero, self._state.effects, self._layout, level)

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
        if self.std is None:
            raise ValueError(f"{self._source} has no posterior; a Bayesian method has one.")
        states = [self._state] if isinstance(self._state, State) else self._state
        if any(state.variances is None for state in states):
            raise ValueError(f"{self._source} gives no covariance, only std.")
        wanted = check_indices(indices, len(self.x))
        shape = (len(wanted), len(wanted), *np.shape(self.n_iter))
        size = math.prod(shape) * self.x.itemsize
        checks.memory(f"A covariance of shape {shape}", size, "Pass fewer indices, or use std.")
        frame, layout = self._frame, self._layout
        basis = None if frame is None else frame.basis
        if basis is not None:
            size = len(wanted) * max(basis.shape) * self.x.itemsize
            checks.memory("The basis at those indices", size, "Pass fewer indices, or use std.")
        design = rebuild_design(Phi, frame, layout, states, self.x.dtype, len(wanted))
        pick = picking(wanted, len(self.x), basis)
        solved = self.std if self._coefficient_std is None else self._coefficient_std
        out = np.zeros((*shape[:2], len(states)), design.dtype, order="F")
        for t, state in enumerate(states):
            std = solved.reshape(len(solved), -1)[:, t]
            fill_covariance(out[..., t], state, design, layout, pick, std)
            rescale(out[..., t], self.std.reshape(len(self.x), -1)[wanted, t])
        return out.reshape(shape, order="F")

    @property
    def _source(self) -> str:
        """The option that a message should blame for a missing estimate."""
        return "basis='edges'" if np.all(self.model == "edges") else f"method={self.method!r}"

    def __repr__(self) -> str:
        parts = [f"method={self.method!r}", f"x.shape={self.x.shape}"]
        if np.ndim(self.n_iter):
            parts.append(f"converged={np.sum(self.converged)}/{len(self.converged)}")
        else:
            if self.p_nonzero is not None:
                likely = self.p_nonzero.reshape(len(self.p_nonzero), -1)[:, 0] > 0.5
                parts.append(f"likely_nonzero={likely.sum()}")
            if self.noise_var is not None and not np.ndim(self.noise_var):
                parts.append(f"noise_var={self.noise_var:.3g}")
            parts += [f"n_iter={self.n_iter}", f"converged={self.converged}"]
        return f"Result({', '.join(parts)})"
