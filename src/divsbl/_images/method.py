"""`basis="edges"`: DivSBL's block prior on the local differences of a signal, image or volume."""

from dataclasses import dataclass, replace

import numpy as np

from divsbl._images.frame import workspace
from divsbl._images.iteration import EdgeIteration
from divsbl._images.probe import Probe
from divsbl._input import checks
from divsbl._result import Result
from divsbl._task import Task
from divsbl.methods.base import Method


@dataclass(eq=False, kw_only=True)
class Edges(Method):
    """docs/images.md describes the model and the options."""

    max_iter: int = 200
    tol: float = 0.03
    shape: tuple[int, ...] = ()

    takes = ("noise_var",)
    estimates = ("variance", "noise")
    unit_columns = False
    zero_model = "edges"

    def __post_init__(self) -> None:
        super().__post_init__()
        M, N = self.design.shape
        self.shape = self.shape or (N,)
        checks.memory(
            f"The workspace of basis='edges' for shape {self.shape}",
            workspace(self.shape, M) * self.design.dtype.itemsize // 8,
            "Solve it in parts, such as a volume slice by slice.",
        )
        self.probe = Probe(self.design.operator, self.design.dtype, np.ones(M, bool))

    def fit(self, task: Task) -> Result:
        y, N = task.y[:, 0], self.design.shape[1]
        if not self.probe.norm:  # Phi is zero, so all of y is noise
            x = np.zeros((N, 1), y.dtype)
            return task.result(x, 0, True, variance=np.zeros(N), noise=1.0, model="edges")
        probe = self.probe.without_masked_rows(y)
        iteration = EdgeIteration(probe, y, self.shape, task.noise_var, self.tol)

        def report() -> Result:
            fit = task.result(
                iteration.x[:, None],
                iteration.n_iter,
                iteration.converged,
                noise=iteration.noise_var,
                model="edges",
            )
            # Its square may be out of range, since Phi keeps the caller's units.
            return replace(fit, std=(iteration.std() * task.scale).reshape(fit.x.shape))

        task.run(iteration, self.max_iter, report)
        return report()
