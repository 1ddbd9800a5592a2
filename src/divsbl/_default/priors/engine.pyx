"""Run a chain or a mixture, with the widest kernels that this processor has and on several threads.

A chain costs O(length C K^2) and a mixture O(N C K). Their work arrays do not grow with N.
"""

from importlib import import_module

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.string cimport memset

from divsbl._default.priors.beliefs cimport MEANS, VARIANCE
from divsbl._default.priors.entries cimport K
from divsbl._default.priors.passes cimport (
    MIXTURE_TILE, ChainSums, Kernel, Kernels, MixtureSums, R, belief_size, work_size
)
from divsbl._default.priors.threads cimport Share, run_share
from divsbl._kernels.arena cimport take, take_doubles


cdef extern from *:
    """
    #ifdef DIVSBL_X86_KERNELS
    #define DIVSBL_HAS_AVX2 (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    #define DIVSBL_HAS_AVX512 (DIVSBL_HAS_AVX2 && __builtin_cpu_supports("avx512f"))
    #else
    #define DIVSBL_HAS_AVX2 0
    #define DIVSBL_HAS_AVX512 0
    #endif
    """
    bint HAS_AVX2 "DIVSBL_HAS_AVX2"
    bint HAS_AVX512 "DIVSBL_HAS_AVX512"

cdef enum:
    MOST_LANES = 16        # segments are cut for this many, so that all processors cut alike
    LONGEST_SEGMENT = 128  # a tile's beliefs then fit a second-level cache
    WORTH_A_THREAD = 16384  # entries times channels

INSTRUCTION_SETS = ["baseline", "avx2", "avx512"][:3 if HAS_AVX512 else 2 if HAS_AVX2 else 1]
cdef const Kernels* kernels


def use_instruction_set(name):
    """Pick the kernels for all later solves. None may be under way."""
    global kernels
    module = import_module(f"divsbl._default.priors.kernels_{name}")
    kernels = <const Kernels*> PyCapsule_GetPointer(module.KERNELS, NULL)


use_instruction_set(INSTRUCTION_SETS[len(INSTRUCTION_SETS) - 1])


cdef Py_ssize_t pieces(Py_ssize_t total, Py_ssize_t size) noexcept nogil:
    return (total + size - 1) // size


cdef float* take_floats(Arena* arena, double count) noexcept nogil:
    return <float*> take(arena, count, sizeof(float))


cdef void allocate_engine(Engine* engine, Py_ssize_t C, Py_ssize_t length, int threads,
                          Arena* arena) noexcept nogil:
    """Make room for chains of up to `length` places."""
    cdef Py_ssize_t segment = min(pieces(length, MOST_LANES), LONGEST_SEGMENT)
    engine.threads = max(min(threads, length * C // WORTH_A_THREAD), 1)
    engine.work_size = kernels.width * work_size(C, segment)
    engine.work = take_floats(arena, <double> engine.threads * engine.work_size)


cdef Py_ssize_t seam_length(const Chain* chain) noexcept nogil:
    return chain.n_tiles * kernels.width + 2


cdef void allocate_chain(Chain* chain, const Entries* entries, Py_ssize_t length, int n_blocks,
                         Arena* arena) noexcept nogil:
    """Set up a zeroed `chain`. The caller then sets `start` and fills `link`."""
    chain.entries, chain.length, chain.n_blocks = entries, length, n_blocks
    chain.segment = pieces(length, MOST_LANES * pieces(length, MOST_LANES * LONGEST_SEGMENT))
    chain.n_tiles = pieces(length, kernels.width * chain.segment)
    chain.link, chain.r = take_floats(arena, length), take_doubles(arena, n_blocks)
    chain.evidence = take_floats(arena, <double> n_blocks * R)
    chain.seams = take_floats(arena, 2.0 * belief_size(entries.C) * seam_length(chain))
    chain.next_seams = take_floats(arena, 2.0 * belief_size(entries.C) * seam_length(chain))
    chain.tile_sums = <ChainSums*> take(arena, chain.n_tiles, sizeof(ChainSums))


cdef void allocate_mixture(Mixture* mixture, const Entries* entries, Arena* arena) noexcept nogil:
    mixture.entries = entries
    mixture.tile_sums = <MixtureSums*> take(arena, pieces(entries.N, MIXTURE_TILE),
                                            sizeof(MixtureSums))


cdef void start_chain(Chain* chain) noexcept nogil:
    """Forget r and the last pass. The seams take even weights, and u ~ N(0, 1)."""
    cdef Py_ssize_t size = belief_size(chain.entries.C), n = seam_length(chain), row, i
    cdef float value
    memset(chain.r, 0, sizeof(double) * chain.n_blocks)
    memset(&chain.sums, 0, sizeof(ChainSums))
    for row in range(2 * size):
        value = 1.0 / K if row % size < VARIANCE else row % size < MEANS
        for i in range(row * n, (row + 1) * n):
            chain.seams[i] = chain.next_seams[i] = value


cdef void run_tiles(const Engine* engine, Kernel kernel, void* job, Py_ssize_t n) noexcept nogil:
    cdef Share share = Share(kernel, job, 0, n, min(engine.threads, n), engine.work,
                             engine.work_size)
    run_share(&share)


cdef void add(Py_ssize_t n, const float* terms, float* totals) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        totals[i] += terms[i]


cdef void run_chain(const Engine* engine, Chain* chain) noexcept nogil:
    """Fill the results of `chain` from its prior and its entries."""
    cdef const ChainSums* part
    cdef Py_ssize_t tile
    run_tiles(engine, kernels.chain, chain, chain.n_tiles)
    chain.seams, chain.next_seams = chain.next_seams, chain.seams
    memset(&chain.sums, 0, sizeof(ChainSums))
    for tile in range(chain.n_tiles):
        part = chain.tile_sums + tile
        add(K * K, part.counts, chain.sums.counts)
        add(K, part.openings, chain.sums.openings)
        add(R, part.head_evidence, chain.evidence + <Py_ssize_t> part.head * R)
        chain.sums.log2_z += part.log2_z


cdef void run_mixture(const Engine* engine, Mixture* mixture) noexcept nogil:
    """Write the posterior of the entries of `mixture`, and fill its sums."""
    cdef Py_ssize_t n_tiles = pieces(mixture.entries.N, MIXTURE_TILE), n = mixture.n_opinions, tile
    cdef const MixtureSums* part
    run_tiles(engine, kernels.mixture, mixture, n_tiles)
    memset(&mixture.sums, 0, sizeof(MixtureSums))
    for tile in range(n_tiles):
        part = mixture.tile_sums + tile
        add(K, part.occupancy, mixture.sums.occupancy)
        add(n, part.slope, mixture.sums.slope)
        add(n * n, part.curvature, mixture.sums.curvature)
        mixture.sums.log2_z += part.log2_z


cdef void learn_correlations(Chain* chain, double step) noexcept nogil:
    kernels.learn_correlations(chain, step)
