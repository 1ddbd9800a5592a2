"""When a sparse array or an operator is made dense. Both limits count entries, zeros included."""

# Up to here factoring the matrix takes no longer than a solve by products, and is exact.
CHEAP = 2**20
# Up to here the matrix (256 MiB if real) is worth making where products serve poorly: where the
# columns are coherent or touch few rows, for a covariance, and to centre a regression's features.
# A tall Phi past it may still have a Gram matrix within it.
AFFORDABLE = 2**25
