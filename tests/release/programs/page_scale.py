import numpy as np

import divsbl
from divsbl.datasets import heteroscedastic
from divsbl.metrics import nmse

many = heteroscedastic(snr=25, signals=64)
fits = divsbl.solve(many.Phi, many.y, n_jobs=2)  # progress=True adds a bar
print(nmse(fits.x, many.x, axis=0).mean(), fits.signal(3))

fit = None
for frame in many.y.T[:3]:
    fit = divsbl.solve(many.Phi, frame, init=fit)

from scipy.fft import dct, idct
from scipy.sparse.linalg import LinearOperator

N, rng = 2**14, np.random.default_rng(0)
rows = rng.permutation(N)[: N // 3]
Phi = LinearOperator(
    (len(rows), N),
    matvec=lambda x: dct(x, norm="ortho")[rows],
    rmatvec=lambda y: idct(np.bincount(rows, y, N), norm="ortho"),
)
x = np.zeros(N)
x[5000:6000] = rng.standard_normal(1000)
print(nmse(divsbl.solve(Phi, Phi @ x + 0.01 * rng.standard_normal(len(rows))).x, x))
