"""What the experiments share: running trials on every core, and writing tables and figures."""

import csv
import io
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from time import thread_time
from typing import Any, TypeAlias

import numpy as np

from divsbl import ConvergenceWarning, solve
from divsbl._parallel.progress import progress_bar
from divsbl._parallel.workers import Tick, count_workers, spread
from divsbl._typing import Array
from divsbl.cli.files import check_output, replacing
from divsbl.datasets import Problem
from divsbl.metrics import corr, nmse

Row: TypeAlias = dict[str, Any]

# The methods that are compared, and what tables and figures call them.
NAMES = {
    "ep": "divsbl's own (not the paper's)",
    "em-authors": "DivSBL, authors' settings",
    "bsbl": "BSBL",
    "pc-sbl": "PC-SBL",
    "sbl": "SBL",
    "group-lasso": "Group Lasso",
    "group-bpdn": "Group BPDN",
    "struct-omp": "StructOMP",
}


@dataclass(frozen=True)
class Trial:
    """One method on one problem. Trials with equal `labels` make one row of a table."""

    labels: Row
    draw: Callable[[], Problem]
    options: dict[str, Any]


@dataclass(frozen=True)
class Outcome:
    """A trial's labels, its estimate, and its scores."""

    labels: Row
    x: Array
    scores: dict[str, float]


def contest(
    labels: Row, draw: Callable[[], Problem], methods: Iterable[str] = NAMES, prune: float = 1e-2
) -> list[Trial]:
    """A trial for each method, at its defaults. Only "em-authors" is given a threshold."""
    return [
        Trial(
            labels | {"method": method, "name": NAMES[method]},
            draw,
            {"method": method} | ({"prune": prune} if method == "em-authors" else {}),
        )
        for method in methods
    ]


def summarise(outcomes: Iterable[Outcome], **relabel: Any) -> list[Row]:
    """One row for each set of labels, with the scores' means and the metrics' spreads."""
    groups = defaultdict(list)
    for outcome in outcomes:
        groups[tuple((outcome.labels | relabel).items())].append(outcome.scores)
    rows = []
    for labels, group in groups.items():
        row = dict(labels, trials=len(group))
        for score in group[0]:
            values = [scores[score] for scores in group]
            row[score] = float(np.mean(values))
            if score in ("nmse", "corr"):
                row[f"{score}_std"] = float(np.std(values, ddof=1)) if len(group) > 1 else None
        rows.append(row)
    return rows


def select(rows: Iterable[Row], **labels: Any) -> list[Row]:
    """The rows that have all of these labels."""
    return [row for row in rows if labels.items() <= row.items()]


@dataclass
class Study:
    """The arguments of `reproduce`, and the files written so far."""

    folder: Path
    data: list[Path]
    quick: bool
    trials: int | None
    seed: int
    n_jobs: int | None
    progress: bool
    written: list[Path] = field(default_factory=list)

    def seeds(self, full: int, quick: int = 1) -> list[int]:
        """A seed for each trial: `full` of them or `quick`, unless the user gave a count."""
        count = self.trials or (quick if self.quick else full)
        return [int(s) for s in np.random.SeedSequence(self.seed).generate_state(count)]

    def load(self, read: Callable[[Path], Array]) -> dict[str, Array]:
        """Read the user's files. Each goes by its name, or by its path if two names are equal."""
        is_unique = len({path.name for path in self.data}) == len(self.data)
        return {_printable(path.name if is_unique else str(path)): read(path) for path in self.data}

    def prepare(self, *names: str) -> None:
        """Make the folder, and refuse before any work if one of these files cannot be written."""
        if self.folder.is_file():
            raise ValueError(
                f"{self.folder}: a file, where a folder is needed. Choose another name."
            )
        self.folder.mkdir(parents=True, exist_ok=True)
        for name in names:
            check_output(self.folder / name, self.data)

    def run(self, trials: list[Trial]) -> list[Outcome]:
        """Run the trials in parallel, and return their outcomes in order."""
        outcomes: dict[int, Outcome] = {}
        with (
            progress_bar(self.progress, "trial", len(trials)) as advance,
            warnings.catch_warnings(),
        ):
            warnings.simplefilter("ignore", ConvergenceWarning)  # the tables have a column for it

            def collect(numbered: tuple[int, Outcome]) -> None:
                outcomes.update([numbered])
                if advance:
                    advance(1)

            spread(_attempt, enumerate(trials), collect, count_workers(self.n_jobs, len(trials)))
        return [outcomes[i] for i in range(len(trials))]

    def save_table(self, name: str, rows: list[Row]) -> None:
        """Write `rows` as a CSV file."""
        text = io.StringIO()
        writer = csv.DictWriter(text, list(rows[0]))
        writer.writeheader()
        writer.writerows({key: _cell(value) for key, value in row.items()} for row in rows)
        with replacing(self.folder / name, self.data) as file:
            file.write(text.getvalue().encode())
        self.written.append(self.folder / name)

    def save_figure(self, name: str, figure: Any) -> None:
        """Write `figure` as a PNG file."""
        with replacing(self.folder / name, self.data) as file:
            figure.savefig(file, format="png", dpi=100)
        self.written.append(self.folder / name)


def _attempt(numbered: tuple[int, Trial], tick: Tick) -> tuple[int, Outcome]:
    index, trial = numbered
    problem, fits = trial.draw(), []
    options: dict[str, Any] = {"L": problem.L} | trial.options
    start = thread_time()
    for y in problem.y.reshape(len(problem.y), -1).T:  # singly, so that Ctrl-C is heard between
        tick(0)
        fits.append(solve(problem.Phi, y, **options))
    seconds = thread_time() - start
    x = np.column_stack([fit.x for fit in fits]).reshape(problem.x.shape)
    scores = {
        "nmse": nmse(x, problem.x),
        "corr": corr(x, problem.x),
        "seconds": seconds,
        "converged": float(np.mean([fit.converged for fit in fits])),
    }
    return index, Outcome(trial.labels, x, scores)


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else "?" for c in text)


def _cell(value: Any) -> Any:
    """Round a number, and keep a spreadsheet from taking a file's name for a formula."""
    if isinstance(value, str) and value.lstrip().startswith(tuple("=+-@")):
        return f"'{value}"
    return f"{value:.6g}" if isinstance(value, float) else value
