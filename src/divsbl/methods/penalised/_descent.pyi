from typing import Literal

from divsbl._core import Design, Iteration
from divsbl._typing import Array, Reals

RULES: dict[str, int]

class Descent(Iteration):
    def __init__(
        self,
        design: Design,
        y: Array,
        weights: Reals | None = None,
        *,
        grouped: bool = False,
        nonnegative: bool = False,
        rule: Literal["l1", "lp", "scad"] = "l1",
        shape: float = 0,
        reach: float = 1,
    ) -> None: ...
    def aim(self, level: float, tol: float) -> None: ...
    @property
    def x(self) -> Array: ...
    @property
    def work(self) -> float: ...
    @property
    def misfit(self) -> float: ...
