"""Choose the method, and settle the options of `solve` that bear on each other."""

from typing import Any

from divsbl._input import checks
from divsbl._input.frame import Frame
from divsbl._operators.bases import Wavelet
from divsbl.methods import METHODS, Method

LIKELIHOODS = ("gaussian", "robust", "binary")


def choose_method(method: str, basis: Any) -> tuple[type[Method], str]:
    """The solver's class, and the option by which messages name it."""
    kind = METHODS[checks.choice("method", method, METHODS)]
    if not (isinstance(basis, str) and basis == "edges"):
        return kind, f"method={method!r}"
    if method != "ep":
        raise TypeError(f"method={method!r} does not take basis='edges'; the default method does.")
    from divsbl._images.method import Edges

    return Edges, "basis='edges'"


def check_pairs(
    options: dict[str, Any], L: Any, groups: Any, basis: Any, is_coloured: bool
) -> None:
    """Refuse the options that contradict each other, whatever the method."""
    if groups is not None and L is not None:
        raise ValueError(f"Give L or groups, not both; L is {L!r}.")
    if "shape" in options and "ordered" in options:
        raise ValueError("Give shape, which says what is beside what, or ordered=False; not both.")
    if groups is not None and "ordered" in options:
        raise ValueError(
            "Give groups or ordered=False, not both. The order of groups already means nothing."
        )
    if "nonnegative" in options and basis is not None:
        raise ValueError("nonnegative=True cannot hold x = basis @ c above zero; give only one.")
    if "likelihood" in options:
        checks.choice("likelihood", options["likelihood"], LIKELIHOODS)
    if is_coloured and options.get("likelihood") == "binary":
        raise ValueError(
            "likelihood='binary' takes one noise_var. Divide each row of Phi by its deviation."
        )


def restate_options(
    options: dict[str, Any],
    kind: type[Method],
    frame: Frame,
    sides: tuple[int, ...] | None,
    has_order: bool,
) -> None:
    """Change the method's `options` to describe the plain problem of `frame`."""
    if frame.noise_var is not None and kind.has_option("noise_var"):
        options["noise_var"] = 1.0
    for name in options.keys() & {"noise_var", "initial_noise_var"}:
        options[name] = checks.number(name, options[name]) / frame.parts
    if "weights" in options:
        options["weights"] = frame.plain_rows("weights", options["weights"])
    if frame.mixes_rows and kind.has_option("likelihood"):
        if options.get("likelihood") == "robust":
            raise ValueError(
                "likelihood='robust' needs independent noise, since whitening spreads each outlier "
                "over all the rows. Give noise_var as (M,) variances."
            )
        options["likelihood"] = "gaussian"
    if frame.basis is not None and has_order:
        if isinstance(frame.basis, Wavelet):
            if kind.has_option("bands"):
                options["bands"] = frame.basis.bands
        elif sides is not None and kind.has_option("shape"):
            options["shape"] = sides
