"""The experiments of the DivSBL paper, as run by ``divsbl reproduce``."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from divsbl._input import checks

__all__ = ["EXPERIMENTS", "reproduce"]

EXPERIMENTS = ("synthetic", "block-size", "audio", "images")


def reproduce(
    name: str,
    output: str | Path,
    *,
    data: Sequence[str | Path] = (),
    quick: bool = False,
    trials: int | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool = False,
) -> list[Path]:
    """Run one experiment, and write its CSV tables and PNG figures.

    Parameters
    ----------
    name : {"synthetic", "block-size", "audio", "images"}
        The experiment.
    output : str or Path
        The folder to write in, which is made if need be.
    data : sequence of str or Path
        WAV files for "audio", or pictures for "images".
    quick : bool
        Use fewer and smaller problems, for a rough answer in a few seconds.
    trials : int, optional
        The number of random problems for each setting.
    seed : int
        The seed of those problems.
    n_jobs : int, optional
        The number of threads; every core by default. The errors do not depend on it.
    progress : bool
        Show a progress bar.

    Returns
    -------
    list of Path
        The files that were written.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from divsbl.experiments import reproduce
    >>> with TemporaryDirectory() as folder:
    ...     [path.name for path in reproduce("images", folder, quick=True)]
    ['images.csv', 'images-1.png']
    """
    checks.choice("name", name, EXPERIMENTS)
    if data and name not in ("audio", "images"):
        raise ValueError(f"--data is for audio and images; {name} draws its own signals.")
    checks.workers(n_jobs)
    from divsbl.experiments._study import Study

    study = Study(
        folder=Path(output),
        data=[Path(file) for file in ([data] if isinstance(data, str | Path) else data)],
        quick=quick,
        trials=None if trials is None else checks.integer("trials", trials),
        seed=checks.integer("seed", seed, 0),
        n_jobs=n_jobs,
        progress=progress,
    )
    import_module(f"{__name__}._{name.replace('-', '_')}").run(study)
    return study.written
