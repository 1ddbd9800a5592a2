"""Report each kind's mean error beside its stored reference, and fail if one is over 5% worse."""

import argparse
import json
import pkgutil
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

HERE = Path(__file__).parent
EXACT = 1e-9  # errors under this differ only by rounding
WORSE = 1.05


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m accuracy", description=__doc__)
    parser.add_argument("names", nargs="*", help="modules or kinds; all by default")
    parser.add_argument("--update", action="store_true", help="store these errors as the reference")
    parser.add_argument("--first-seed", type=int, default=0, help="tune on seeds from 100 up")
    args = parser.parse_args()
    if args.update and args.first_seed:
        parser.error("the reference belongs to the first seed 0")

    ratios = []
    print(f"{'kind':32}{'error':>10}{'reference':>11}{'ratio':>7}")
    for module in [m.name for m in pkgutil.iter_modules([HERE]) if m.name != "__main__"]:
        path = HERE / "reference" / f"{module}.json"
        stored = json.loads(path.read_text()) if path.exists() else {}
        kinds = import_module(f"accuracy.{module}").KINDS
        for name, kind in kinds.items():
            if args.names and not {module, name} & set(args.names):
                continue
            seeds = range(args.first_seed, args.first_seed + kind.seeds)
            error = float(np.maximum(np.mean([kind.error(seed) for seed in seeds]), EXACT))
            if args.update:
                stored[name] = float(f"{error:.4g}")
            reference = stored.get(name, np.nan)
            ratios.append(error / reference)
            mark = "" if ratios[-1] <= WORSE else "  worse" if name in stored else "  new"
            print(f"{name:32}{error:10.3g}{reference:11.3g}{ratios[-1]:7.2f}{mark}", flush=True)
        if args.update:
            kept = {name: stored[name] for name in kinds if name in stored}
            path.write_text(json.dumps(kept, indent=1) + "\n")
    if not ratios:
        parser.error(f"no module or kind is called {' or '.join(args.names)}")
    print(f"{'geometric mean':53}{np.exp(np.mean(np.log(ratios))):7.3f}")
    return int(args.first_seed == 0 and not np.all(np.array(ratios) <= WORSE))


if __name__ == "__main__":
    with threadpool_limits(1):
        sys.exit(main())
