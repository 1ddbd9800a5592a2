from collections.abc import Callable

from divsbl._core import Design, Iteration
from divsbl._typing import Array, Reals

ROUTES: dict[str, int]
MAX_ITER: int
TOL: float

class EpIteration(Iteration):
    def __init__(
        self,
        design: Design,
        y: Array,
        *,
        route: str,
        noise: float | None,
        tol: float,
        multiply: Callable[[Array, Array, bool], None] | None = None,
        coherence: Reals | None = None,
        rounding: float = 0,
    ) -> None: ...
    def warm(self, mean: Array, variance: Reals | float, noise: float) -> bool: ...
    def moments(self) -> tuple[Reals, Reals, Reals]: ...
    @property
    def is_incoherent(self) -> bool: ...
    @property
    def mu(self) -> Array: ...
    @property
    def v(self) -> Reals: ...
    @property
    def noise(self) -> float: ...
    @property
    def r(self) -> Reals: ...
    @property
    def levels(self) -> Reals: ...
    @property
    def counts(self) -> Array: ...
