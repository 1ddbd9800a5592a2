import numpy as np

import divsbl

rng = np.random.default_rng(0)
Phi, x = rng.standard_normal((60, 150)), np.zeros(150)
x[40:52] = rng.standard_normal(12)
y = Phi @ x + 0.1 * rng.standard_normal(60)

fit = divsbl.solve(Phi, y)
support = np.flatnonzero(fit.p_nonzero > 0.95)
print(fit, fit.x[support], fit.std[support], fit.covariance(Phi, support))

import divsbl
from divsbl.datasets import heteroscedastic
from divsbl.metrics import corr, nmse

problem = heteroscedastic(M=80, N=162, snr=25, seed=1)  # has Phi, y, x, L and noise_var
fit = divsbl.solve(problem.Phi, problem.y, problem.L)
print(nmse(fit.x, problem.x), corr(fit.x, problem.x))

from sklearn.model_selection import GridSearchCV

from divsbl.sklearn import DivSBLRegressor

X, y = problem.Phi, problem.y + 3
model = GridSearchCV(DivSBLRegressor(), {"L": [4, 16]}, cv=3).fit(X, y).best_estimator_
mean, std = model.predict(X[:5], return_std=True)
print(model.intercept_, model.coef_.shape, model.result_)

from matplotlib.figure import Figure

history = []
fit = divsbl.solve(problem.Phi, problem.y, problem.L, callback=history.append)

top, middle, bottom = Figure(figsize=(8, 8), layout="constrained").subplots(3)
divsbl.plot.estimate(fit, problem.x, ax=top)  # x ± 2 std over P(nonzero); the truth is optional
divsbl.plot.variances(fit, ax=middle)  # the learned variances against the preset blocks
divsbl.plot.convergence(history, problem.x, ax=bottom)
