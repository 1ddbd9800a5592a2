"""Print, as Markdown, the default solver beside each field's own tool, on one BLAS thread.

Run ``python -m bench.coherent_table`` from the project's root. MNE's gamma_map and covariance
fitting are told the noise, and divsbl is not. ``--sets N`` compares the credible sets of divsbl
and SuSiE on N problems instead.
"""

import argparse
from time import perf_counter

import numpy as np
import pysusie
from mne.inverse_sparse._gamma_map import _gamma_map_opt  # without the whitening around it
from scipy.linalg import cho_factor, cho_solve
from threadpoolctl import threadpool_limits

import divsbl
from accuracy import coherent
from divsbl.metrics import nmse


def gamma_map(Phi, y):
    x = np.zeros((Phi.shape[1], y.shape[1]))
    rows, active = _gamma_map_opt(y, Phi, 1.0, group_size=3, verbose=False)
    x[active] = rows
    return x


def covariance_fitting(Phi, y, noise=1.0):
    """MacKay's update, until no variance moves by 0.1% of the largest."""
    (M, N), PhiH = Phi.shape, Phi.conj().T
    R = y @ y.conj().T / y.shape[1]
    gamma = np.full(N, R.trace().real / np.linalg.norm(Phi) ** 2)
    for _ in range(1000):
        W = cho_solve(cho_factor(Phi * gamma @ PhiH + noise * np.eye(M)), Phi)
        ratio = np.einsum("ij,ij->j", W.conj(), R @ W).real / np.einsum("ji,ij->j", PhiH, W).real
        if abs(gamma * (ratio - 1)).max() < 1e-3 * gamma.max():
            break
        gamma *= ratio
    return gamma[:, None] * (W.conj().T @ y)


def joint(Phi, y):
    return divsbl.solve(Phi, y, joint=True).x


# The generator, what its error is called and how it is found, our solver, and the peer.
JOBS = {
    "EEG": (
        coherent.eeg,
        ("mm", lambda Phi, x, truth: coherent.millimetres(x, truth)),
        lambda Phi, y: coherent.solve_eeg(Phi, y).x,
        ("MNE's gamma_map", gamma_map),
    ),
    "Fine mapping": (
        coherent.genotypes,
        ("NMSE", lambda X, x, truth: nmse(X @ x, X @ truth)),
        lambda X, y: divsbl.solve(X, y).x,
        ("pysusie", lambda X, y: pysusie.coef_susie(pysusie.susie(X, y))[1:]),
    ),
    "Activity": (
        coherent.activity,
        ("missed", lambda Phi, x, on: coherent.missed(x, on)),
        joint,
        ("covariance fitting in NumPy", covariance_fitting),
    ),
}


def timed(call, *args):
    """The answer, and the least milliseconds of two calls."""
    times = []
    for _ in range(2):
        start = perf_counter()
        answer = call(*args)
        times.append(1e3 * (perf_counter() - start))
    return answer, min(times)


def measure(solver, error, problems):
    rows = []
    for Phi, y, truth in problems:
        x, ms = timed(solver, Phi, y)
        rows.append((error(Phi, x, truth), ms))
    return np.mean(rows, axis=0)


def print_times(seeds):
    print(
        "| Job | Error | ms | Peer | Its error | Its ms | Time ratio |", "|---" * 7 + "|", sep="\n"
    )
    for job, (generate, (unit, error), ours, (name, peer)) in JOBS.items():
        problems = [generate(seed) for seed in seeds]
        (e, ms), (peer_e, peer_ms) = (measure(f, error, problems) for f in (ours, peer))
        cells = f"{e:.3g} | {ms:.1f} | {name} | {peer_e:.3g} | {peer_ms:.1f} | {ms / peer_ms:.2f}"
        print(f"| {job}, {unit} | {cells} |", flush=True)
    print("\n| Bearings, snapshots | solve, ms | locate, ms |", "|---" * 3 + "|", sep="\n")
    for snapshots in (1, 20, 200, 2000):
        problems = [coherent.bearings(seed, snapshots) for seed in seeds]
        on = [timed(joint, Phi, y)[1] for Phi, y, _ in problems]
        off = [timed(divsbl.locate, coherent.steering, p[1], coherent.DEGREES)[1] for p in problems]
        print(f"| {snapshots} | {np.mean(on):.1f} | {np.mean(off):.1f} |")


def print_sets(count):
    finders = {
        "divsbl": lambda X, y: divsbl.solve(X, y).credible_sets(),
        "pysusie": lambda X, y: pysusie.susie(X, y)["sets"]["cs"] or [],
    }
    print("| 95% sets | Sets a problem | Hold an effect | Mean size |", "|---" * 4 + "|", sep="\n")
    for name, find in finders.items():
        problems = map(coherent.genotypes, range(count))
        sets = [(x[found].any(), len(found)) for X, y, x in problems for found in find(X, y)]
        held, size = np.mean(sets, axis=0)
        print(f"| {name} | {len(sets) / count:.2f} | {held:.1%} | {size:.2f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--sets", type=int, metavar="N")
    args = parser.parse_args()
    with threadpool_limits(1):
        print_sets(args.sets) if args.sets else print_times(range(args.seeds))
