"""Python-callable twins of the priors, for the tests. Only `-Dtwins=true` builds them."""

import numpy as np

from libc.string cimport memset

from divsbl._core cimport check
from divsbl._default.priors.correlations cimport R_GRID as GRID
from divsbl._default.priors.engine cimport (
    Engine, allocate_chain, allocate_engine, allocate_mixture, run_chain, run_mixture, start_chain
)
from divsbl._default.priors.entries cimport Entries, K, bind_entries
from divsbl._default.priors.lanes cimport every, exp2 as lane_exp2, log2 as lane_log2, max_across
from divsbl._default.priors.learn cimport Habits, Levels, learn_transitions, set_levels
from divsbl._default.priors.passes cimport Chain, Mixture, R
from divsbl._default.priors.prior cimport Cavity, Moments
from divsbl._kernels.arena cimport Arena, release
from divsbl._kernels.status cimport OK

LEVELS = K
R_GRID = np.array([GRID[k] for k in range(R)])


def exp2(float x):
    return max_across(lane_exp2(every(x)))


def log2(float x):
    return max_across(lane_log2(every(x)))


cdef floats(float* data, Py_ssize_t size):
    return np.asarray(<float[:size]> data)


def prior_step(z, const double[::1] tau, const double[::1] gamma, first, transition=None, link=None,
               const int[::1] starts=None, *, r=1, weight=1, nonnegative=False, passes=1,
               threads=1):
    """Run a chain on z (N, C), or a mixture if there is no `transition`. Return all results."""
    cdef Arena arena = Arena(NULL, 0, OK)
    cdef Engine engine
    cdef Entries entries
    cdef Chain chain
    cdef Mixture mixture
    cdef Py_ssize_t N = z.shape[0], C = z.shape[1]
    cdef double[:, ::1] data = z.T.copy(), out = np.empty((3 + C, N))
    cdef Cavity cavity = Cavity(&data[0, 0], &tau[0], 1, 0, weight)
    cdef Moments moments = Moments(&out[3, 0], &out[0, 0], &out[1, 0], &out[2, 0], 0)
    memset(&chain, 0, sizeof(chain))
    entries.N, entries.T, entries.C, entries.width, entries.nonnegative = N, C, C, 1, nonnegative
    bind_entries(&entries, &cavity, &gamma[0], &moments)
    results = dict(zip(["variance", "p_nonzero", "gamma"], np.asarray(out)))
    results["mean"] = np.asarray(out[3:]).T
    try:
        allocate_engine(&engine, C, N, threads, &arena)
        if transition is None:
            allocate_mixture(&mixture, &entries, &arena)
            check(arena.status)
            floats(mixture.usual, K)[:], mixture.n_opinions = first, 0
            run_mixture(&engine, &mixture)
            return results | {"occupancy": np.array(mixture.sums.occupancy),
                              "log2_z": mixture.sums.log2_z}
        allocate_chain(&chain, &entries, N, starts.shape[0] - 1, &arena)
        check(arena.status)
        start_chain(&chain)
        chain.start = &starts[0]
        np.asarray(<double[:chain.n_blocks]> chain.r)[:] = r
        floats(chain.first, K)[:], floats(chain.link, N)[:] = first, link
        floats(chain.transition, K * K)[:] = transition.ravel()
        for _ in range(passes):
            run_chain(&engine, &chain)
        return results | {
            "counts": np.reshape(chain.sums.counts, (K, K)),
            "openings": np.array(chain.sums.openings),
            "evidence": floats(chain.evidence, chain.n_blocks * R).reshape(-1, R).copy(),
            "log2_z": chain.sums.log2_z,
        }
    finally:
        release(&arena)


def regrid(counts, old, double low, double high):
    """Move `counts` from the `old` levels to new ones. Return levels, counts and transitions."""
    cdef Levels levels
    cdef Habits habits
    cdef Chain chain
    memset(&chain, 0, sizeof(chain))
    habits.on = habits.off = 0.1
    floats(habits.landing, K * K)[:] = 1.0 / K
    levels.gamma = old
    floats(chain.sums.counts, K * K)[:] = counts.ravel()
    set_levels(&levels, low, high)
    learn_transitions(&levels, &habits, &chain)
    return (np.array(levels.gamma), np.reshape(chain.sums.counts, (K, K)),
            np.reshape(chain.transition, (K, K)))
