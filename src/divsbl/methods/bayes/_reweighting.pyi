from divsbl._core import Design, Gaussian, Iteration
from divsbl._typing import Array, Reals

class Reweighting(Iteration):
    noise: float
    ceiling: float
    def __init__(self, design: Design, y: Array, tol: float) -> None: ...
    @property
    def longest_stride(self) -> float: ...
    @property
    def posterior(self) -> Gaussian: ...
    @property
    def gamma(self) -> Reals: ...

class PatternCoupled(Reweighting):
    hasty: bool
    def __init__(self, design: Design, y: Array, tol: float, coupling: float) -> None: ...

class Burst(Reweighting): ...

class Blockwise(Reweighting):
    def __init__(
        self,
        design: Design,
        y: Array,
        tol: float,
        *,
        bound: bool,
        correlated: bool,
        learn_noise: bool,
        prune: float,
    ) -> None: ...
