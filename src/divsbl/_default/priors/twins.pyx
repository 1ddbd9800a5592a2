"""Python-callable twins of the priors, for the tests. Only `-Dtwins=true` builds them."""

import numpy as np

from divsbl._core cimport check
from divsbl._default.priors cimport lanes
from divsbl._default.priors.chain cimport Chain, allocate_chain, correlation_grid, smooth
from divsbl._default.priors.lanes cimport K
from divsbl._default.priors.learn cimport Learner, learn_transitions, set_levels, start_learner
from divsbl._kernels.arena cimport Arena, release
from divsbl._kernels.status cimport OK

R_GRID = np.array([correlation_grid(k) for k in range(K)])


def exp2(float x):
    return lanes.exp2(x)


def log2(float x):
    return lanes.log2(x)


cdef floats(float* data, Py_ssize_t size):
    return np.asarray(<float[:size]> data)


def prior_step(z, tau, gamma, first, transition, r, int[::1] starts, bint grouped):
    """Run `smooth` on z (N, C), and return its results by name."""
    cdef Arena arena = Arena(NULL, 0, OK)
    cdef Chain chain
    cdef int N = z.shape[0], C = z.shape[1], n_blocks = starts.shape[0] - 1
    try:
        allocate_chain(&chain, N, C, n_blocks, &starts[0], grouped, &arena)
        check(arena.status)
        floats(chain.z, N * C)[:], floats(chain.tau, N)[:] = z.ravel(), tau
        floats(chain.gamma, K)[:], floats(chain.first, K)[:] = gamma, first
        floats(chain.transition, K * K)[:], floats(chain.r, N)[:] = transition.ravel(), r
        smooth(&chain)
        return {
            "mean": z - floats(chain.shrinkage, N * C).reshape(N, C),
            "variance": floats(chain.variance, N).copy(),
            "p_nonzero": floats(chain.p_nonzero, N).copy(),
            "gamma": floats(chain.mean_gamma, N).copy(),
            "counts": floats(chain.counts, K * K).reshape(K, K).copy(),
            "openings": floats(chain.openings, K).copy(),
            "evidence": floats(chain.evidence, n_blocks * K).reshape(-1, K).copy(),
        }
    finally:
        release(&arena)


def regrid(counts, old, double low, double high):
    """Move `counts` from the `old` levels to new ones. Return levels, counts and transitions."""
    cdef Learner learner
    cdef Chain chain
    chain.grouped = False
    start_learner(&learner, &chain, 1)
    learner.gamma = old
    floats(chain.counts, K * K)[:] = counts.ravel()
    set_levels(&learner, &chain, low, high, 1)
    learn_transitions(&learner, &chain, False)
    return (np.array(learner.gamma), np.reshape(chain.counts, (K, K)),
            np.reshape(chain.transition, (K, K)))
