from divsbl._core import Design, Gaussian, Iteration
from divsbl._typing import Array, Reals
from divsbl.methods._survey import Survey

CORRELATIONS: dict[str, int]
ASCENTS: dict[str, int]
MAX_ITER: int
TOL: float

class EmIteration(Iteration):
    noise: float
    def __init__(
        self,
        design: Design,
        y: Array,
        survey: Survey,
        *,
        correlation: str,
        ascent: str,
        dense: bool,
        authors: bool,
        noise: float | None,
        prune: float | None,
        tol: float,
    ) -> None: ...
    @property
    def posterior(self) -> Gaussian: ...
    @property
    def prune_unit(self) -> Reals: ...
    @property
    def tol_unit(self) -> Reals: ...
    @property
    def nu(self) -> Reals: ...
    @property
    def B(self) -> Array | None: ...
