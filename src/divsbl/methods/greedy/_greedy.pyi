from divsbl._core import Design, Iteration
from divsbl._typing import Array

class Pursuit(Iteration):
    most_variance: float
    doubt: float
    def __init__(
        self, design: Design, y: Array, limit: float, noise: float, tol: float
    ) -> None: ...
    @property
    def misfit(self) -> float: ...
    @property
    def spent(self) -> float: ...
    def solution(self) -> Array: ...

class BlockPursuit(Pursuit): ...

class StructuredPursuit(Pursuit):
    counts_runs: bool
