"""Print how each method's time grows with ten times the columns: python bench/width_table.py."""

import numpy as np
from methods_table import measure, variants
from threadpoolctl import threadpool_limits

from divsbl.datasets import Problem

M, WIDTHS, SEEDS = 50, (2_000, 20_000), 3


def problem(N, seed):
    """One run of three entries, which 50 rows can find at either width."""
    rng, x = np.random.default_rng(seed), np.zeros(N)
    Phi, x[800:803] = rng.standard_normal((M, N)), 1 + 0.3 * rng.standard_normal(3)
    y = Phi @ x + 0.05 * rng.standard_normal(M)
    return Problem(Phi=Phi, y=y, x=x, L=4, noise_var=0.05**2)


def main():
    sets = [[problem(N, seed) for seed in range(SEEDS)] for N in WIDTHS]
    print("| Method |", " | ".join(f"N = {N}: NMSE | ms" for N in WIDTHS), "| Ratio |")
    print("|---|" + "--:|" * 5)
    with threadpool_limits(1):
        for label, options in variants():
            if options["method"] != "em-authors":
                narrow, wide = cells = [measure(problems, options) for problems in sets]
                row = " | ".join(f"{error:.1g} | {ms:.0f}" for error, ms in cells)
                print(f"| {label} | {row} | {wide[1] / narrow[1]:.1f} |", flush=True)


if __name__ == "__main__":
    main()
