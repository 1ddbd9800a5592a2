"""Many signals at once: batches, workers, a Dask cluster and BLAS's threads."""
