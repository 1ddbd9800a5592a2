"""The vector kernels, compiled once for each instruction set. `engine` picks one."""

from cpython.pycapsule cimport PyCapsule_New

from divsbl._default.priors.correlations cimport learn_correlations
from divsbl._default.priors.lanes cimport WIDTH, lanes
from divsbl._default.priors.passes cimport Chain, Kernels, Mixture
from divsbl._default.priors.pooling cimport pool_tile
from divsbl._default.priors.sweeps cimport sweep_tile


cdef void chain_kernel(void* job, Py_ssize_t tile, float* work) noexcept nogil:
    cdef Chain* chain = <Chain*> job
    if chain.entries.C == 1 and not chain.entries.nonnegative:  # the usual case gets its own code
        sweep_tile(chain, 1, False, tile, <lanes*> work)
    else:
        sweep_tile(chain, chain.entries.C, chain.entries.nonnegative, tile, <lanes*> work)


cdef void mixture_kernel(void* job, Py_ssize_t tile, float* work) noexcept nogil:
    cdef Mixture* mixture = <Mixture*> job
    pool_tile(mixture, mixture.entries.C, mixture.entries.nonnegative, tile, <lanes*> work)


cdef Kernels kernels = Kernels(WIDTH, chain_kernel, mixture_kernel, learn_correlations)
KERNELS = PyCapsule_New(&kernels, NULL, NULL)
