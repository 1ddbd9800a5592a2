import divsbl
from divsbl.datasets import heteroscedastic

p = heteroscedastic(seed=0)
divsbl.solve(p.Phi, p.y, method="pc-sbl")  # finds its own noise level
divsbl.solve(p.Phi, p.y, L=6, method="group-lasso", penalty=5.0)  # the textbook problem
