from collections.abc import Callable, Sequence
from typing import TypedDict, type_check_only

from divsbl._core import Design, Iteration
from divsbl._typing import Array, Indices, Reals

ROUTES: dict[str, int]
MAX_ITER: int
TOL: float

@type_check_only
class Estimate(TypedDict):
    model: str
    mean: Array
    variance: Reals
    p_nonzero: Reals
    gamma: Reals
    site: Reals
    r: Reals
    learned: Reals
    noise: float
    error: Array
    row_noise: Reals | None
    p_outlier: Reals | None
    effects: Reals | None
    aliases: Indices | None
    trials: list[tuple[str, str, str, float, float]]
    winner: int
    numbers: float
    evidence: float
    is_coherent: bool

def prepare(design: Design) -> None: ...
def leaves_outliers(y: Array, error: Array) -> bool: ...

class Solver(Iteration):
    def __init__(
        self,
        design: Design,
        y: Array,
        *,
        route: str,
        noise: float | None,
        tol: float,
        draws: float = 0,
        scale: str | Reals | None = None,
        ordered: bool = True,
        nonnegative: bool = False,
        bands: Sequence[tuple[int, ...]] = (),
        threads: int = 1,
        likelihood: str | None = None,
        weights: Reals | None = None,
        multiply: Callable[[Array, Array, bool], None] | None = None,
        coherence: Reals | None = None,
        rounding: float = 0,
    ) -> None: ...
    def restart(self, y: Array, noise: float | None) -> None: ...
    def warm(
        self,
        mean: Array,
        variance: Reals | float,
        noise: float,
        model: str | None = None,
        r: Reals | None = None,
        learned: Reals | None = None,
        growth: float = 1,
    ) -> None: ...
    def estimate(self) -> Estimate: ...
