import numpy as np, divsbl

Phi = np.random.default_rng(0).standard_normal((40, 100))
fit = divsbl.solve(Phi, Phi[:, 20:26] @ [1, 2, 3, 3, 2, 1])  # nothing to tune
print(fit.x[18:28].round(3), fit.std.max(), fit.noise_var)
