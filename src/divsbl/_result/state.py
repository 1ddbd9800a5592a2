"""What a result keeps beside its fields, for `B`, `covariance`, `credible_sets` and `init=`."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import toeplitz

from divsbl._typing import Array, Indices, Reals


@dataclass(eq=False)
class Layout:
    """How the solver saw Phi: block i is the caller's ``columns[starts[i]:starts[i + 1]]``."""

    shape: tuple[int, int]
    columns: Indices
    starts: Indices
    grouped: bool = False  # the blocks are the caller's `groups`
    norms: Reals | None = None  # of those columns, as the solver took them


class Trial(NamedTuple):
    """One fit that the default solver tried. See `Result.trials`."""

    model: str
    likelihood: str
    scale: str
    log_evidence: float
    score: float


@dataclass(eq=False, kw_only=True)
class State:
    """One problem's prior, in the solver's units and order. Arrays are copied as they come in.

    A method that learns more than this, and wants it back from `init=`, saves a subclass.
    """

    r: Array | None = None  # one AR(1) coefficient for each block
    B: Array | None = None  # or each block's whole matrix, column-major, one after another
    # The variances (N,) of a diagonal Gaussian prior whose posterior has about the right
    # correlations. Without them the prior is G B G, with G^2 = `gamma`.
    prior_var: Reals | None = None
    # (M,) each row's noise variance in that Gaussian model, if they are not all `noise`.
    row_noise: Reals | None = None
    # (effects, N), dense or sparse: the probability that each effect exists and lies in each
    # column. That of a group stands in each of its columns.
    effects: Any = None
    trials: tuple[Trial, ...] = ()

    # `Task.result` fills these.
    gamma: Reals | None = None
    noise: float = 0.0
    scale: float = 0.0  # the RMS of the caller's y

    def __post_init__(self) -> None:
        fields = vars(self)
        for name, value in fields.items():
            if type(value) is np.ndarray:
                fields[name] = value.copy()

    @property
    def variances(self) -> Reals | None:
        """The diagonal of the Gaussian prior that `covariance` uses, if there is one."""
        return self.gamma if self.prior_var is None else self.prior_var

    @property
    def is_correlated(self) -> bool:
        """Whether that prior has `correlations` too."""
        return self.prior_var is None and not (self.r is None and self.B is None)

    def correlations(self, starts: Indices) -> list[Array]:
        """One correlation matrix for each block."""
        sizes = np.diff(starts).astype(int)
        if self.B is not None:
            packed = np.split(self.B.copy(), np.cumsum(sizes**2)[:-1])
            return [B.reshape(n, n, order="F") for B, n in zip(packed, sizes, strict=True)]
        ratios = np.zeros(len(sizes)) if self.r is None else self.r
        return [toeplitz(r ** np.arange(n)) for r, n in zip(ratios, sizes, strict=True)]
