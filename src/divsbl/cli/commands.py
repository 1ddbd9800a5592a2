"""The ``divsbl`` command. Each subcommand imports what it needs, so that --help is quick."""

import argparse
import re
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from divsbl import __version__
from divsbl.experiments import EXPERIMENTS
from divsbl.methods import METHODS

# The failures that a user can cause and mend. They get one line, and no traceback.
USER_ERRORS = (ValueError, TypeError, MemoryError, FloatingPointError, ModuleNotFoundError)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line `argv`, by default the process's own, and return its exit status."""
    args = _parser().parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: _say("warning", message)
            args.run(args)
    except OSError as error:
        _say("error", f"{error.filename}: {error.strerror}." if error.filename else error)
        return 1
    except USER_ERRORS as error:
        _say("error", error)
        return 1
    except KeyboardInterrupt:
        _say("error", "interrupted.")
        return 130
    return 0


def _say(kind: str, message: object) -> None:
    print(f"divsbl: {kind}:", *str(message).splitlines(), file=sys.stderr)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="divsbl",
        description="Recover a block-sparse x from y = Phi x + noise.",
        epilog="With no command, runs the demo.",
    )
    parser.add_argument("--version", action="version", version=f"divsbl {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")

    def command(name: str, run: Any, summary: str) -> argparse.ArgumentParser:
        subparser = commands.add_parser(name, help=summary, description=summary)
        subparser.set_defaults(run=run)
        return subparser

    parser.set_defaults(run=_demo, output=Path("divsbl-demo.png"))
    command("demo", _demo, "compress a real ECG, recover it and draw the result").add_argument(
        "-o",
        "--output",
        type=Path,
        default=parser.get_default("output"),
        help="the PNG file to write (default: %(default)s)",
    )
    _solve_arguments(command("solve", _solve, "solve a problem in .mat, .npz or .npy files"))
    _reproduce_arguments(command("reproduce", _reproduce, "run one of the paper's experiments"))
    return parser


def _solve_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "An ARRAY is a variable of the first file, or a .npy or .npz file of its own."
    add = parser.add_argument
    add("input", type=Path, help="a .mat or .npz file with Phi and y, or a file with Phi")
    add("y_input", type=Path, nargs="?", help="the file with y, if it is another")
    add("-o", "--output", type=Path, required=True, help="the .mat or .npz file to write")
    add("--phi", default="Phi", metavar="NAME", help="the matrix's variable (default: Phi)")
    add("--y", default="y", metavar="NAME", help="the measurements' variable (default: y)")
    add("--groups", metavar="ARRAY", help="a label for each column")
    add("-L", "--L", type=int, help="the preset block length")
    add(
        "--method",
        default="ep",
        choices=METHODS,
        metavar="NAME",
        help="one of %(choices)s (default: %(default)s)",
    )
    add(
        "--noise-var",
        metavar="VAR",
        help="the noise variance, or an ARRAY of variances or a covariance (default: learned)",
    )
    add("--likelihood", metavar="NAME", help="gaussian, robust or binary (default: chosen from y)")
    add("--scale", help="the expected size of each entry: columns, same or an ARRAY")
    add("--shape", type=_shape, metavar="AxB", help="x is an array of this shape, in C order")
    add("--basis", help="edges, dct, wavelet, a PyWavelets name, or an ARRAY with x = basis @ c")
    switch = partial(add, action="store_const", const=True)
    switch("--unordered", dest="ordered", const=False, help="the columns' order means nothing")
    switch("--nonnegative", help="x has no negative entry")
    switch("--real", help="x is real, though Phi or y is complex")
    add("--joint", action="store_true", help="let the columns of y share their variances")
    add("--max-iter", type=int, metavar="N", help="the most iterations")
    add("--tol", type=float, help="the stopping tolerance")
    add(
        "--option",
        type=_option,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="one of the method's own options; may be repeated",
    )
    _running_arguments(parser, "threads that share the columns of y; -1 for every core")


def _reproduce_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("name", choices=EXPERIMENTS, help="the experiment")
    add("-o", "--output", type=Path, required=True, metavar="DIR", help="the folder to write in")
    add("--quick", action="store_true", help="a rough run of a few seconds")
    add("--trials", type=int, metavar="N", help="random problems for each setting")
    add("--seed", type=int, default=0, help="the seed of those problems (default: 0)")
    add(
        "--data",
        type=Path,
        nargs="+",
        action="extend",
        default=[],
        metavar="FILE",
        help="your own WAV files for audio, or pictures for images",
    )
    _running_arguments(parser, "threads that share the trials (default: every core)")


def _running_arguments(parser: argparse.ArgumentParser, jobs_help: str) -> None:
    parser.add_argument("-j", "--n-jobs", type=int, metavar="N", help=jobs_help)
    parser.add_argument(
        "--progress",
        action=argparse.BooleanOptionalAction,
        default=sys.stderr.isatty(),
        help="show a progress bar, as is done on a terminal",
    )


def _shape(text: str) -> tuple[int, ...]:
    try:
        return tuple(int(side) for side in re.split("[xX,]", text.strip("()[] ,")))
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected sides as in 32x48, not {text!r}") from None


def _option(text: str) -> tuple[str, Any]:
    """Parse KEY=VALUE, where the value is a number, true, false or a word."""
    key, equals, value = (part.strip() for part in text.partition("="))
    if not (key and equals):
        raise argparse.ArgumentTypeError(f"expected KEY=VALUE, not {text!r}")
    key = key.replace("-", "_")
    if key in ("Phi", "y"):
        raise argparse.ArgumentTypeError(f"name the variable {key} with --{key.lower()}")
    for number in (int, float):
        with suppress(ValueError):
            return key, number(value)
    return key, {"true": True, "false": False}.get(value.lower(), value)


def _demo(args: argparse.Namespace) -> None:
    from divsbl.cli.demo import run

    run(args.output)


def _reproduce(args: argparse.Namespace) -> None:
    from divsbl.experiments import reproduce

    shared = ("data", "quick", "trials", "seed", "n_jobs", "progress")
    for path in reproduce(args.name, args.output, **{key: getattr(args, key) for key in shared}):
        print(f"Wrote {path}")


def _solve(args: argparse.Namespace) -> None:
    from divsbl.cli.solving import run

    run(args)
