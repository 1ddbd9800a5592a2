"""What a basis, a whitening and a real x cost, against doing each by hand with NumPy.

Run as `python bench/input_table.py`. The hand-made forms give no `std` for x in a basis.
"""

from timeit import repeat

import numpy as np
from scipy.fft import dct, idct
from scipy.linalg import cholesky, solve_triangular, toeplitz

import divsbl
from divsbl.datasets import heteroscedastic


def pairs(M, N):
    p, z = (heteroscedastic(M, N, nonzeros=N // 8, is_complex=c) for c in (False, True))
    Phi, C = idct(p.Phi, norm="ortho"), p.noise_var * toeplitz(0.5 ** np.arange(M))
    y = z.Phi @ z.x.real + z.y - z.Phi @ z.x

    def whitened():
        both = solve_triangular(cholesky(C, lower=True), np.c_[p.Phi, p.y], lower=True)
        return divsbl.solve(both[:, :-1], both[:, -1], noise_var=1)

    return {
        'basis="dct"': (
            lambda: divsbl.solve(Phi, p.y, basis="dct"),
            lambda: idct(divsbl.solve(dct(Phi, norm="ortho"), p.y).x, norm="ortho"),
        ),
        "(M, M) noise_var": (lambda: divsbl.solve(p.Phi, p.y, noise_var=C), whitened),
        "real=True": (
            lambda: divsbl.solve(z.Phi, y, real=True),
            lambda: divsbl.solve(np.r_[z.Phi.real, z.Phi.imag], np.r_[y.real, y.imag]),
        ),
    }


if __name__ == "__main__":
    print("| Option | Size | ms | Times the hand-made |\n|---|---|---|---|")
    for M, N in (80, 162), (500, 1500):
        for name, calls in pairs(M, N).items():
            ours, by_hand = (min(repeat(call, number=1, repeat=5)) for call in calls)
            print(f"| `{name}` | {M} x {N} | {1e3 * ours:.2f} | {ours / by_hand:.2f} |")
