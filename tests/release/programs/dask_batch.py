"""A batch on Dask: the usual call, inside joblib's Dask backend.

This starts two workers on this machine. For a real cluster, give `Client` its scheduler's address.
"""

import joblib
import numpy as np
from distributed import Client, LocalCluster

import divsbl

if __name__ == "__main__":
    problem = divsbl.datasets.heteroscedastic(snr=25, signals=100)

    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # any free port
        ) as cluster,
        Client(cluster),
        joblib.parallel_config(backend="dask"),
    ):
        fit = divsbl.solve(problem.Phi, problem.y)

    local = divsbl.solve(problem.Phi, problem.y)
    print(f"Mean NMSE: {divsbl.metrics.nmse(fit.x, problem.x, axis=0).mean():.4f}")
    print(f"Largest difference from a local solve: {np.abs(fit.x - local.x).max():g}")
