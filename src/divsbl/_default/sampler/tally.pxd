"""Averages over the chain's sweeps."""

from divsbl._default.inference cimport Estimate
from divsbl._default.sampler.effects cimport Effects
from divsbl._default.sampler.places cimport Places
from divsbl._kernels.arena cimport Arena


cdef struct Tally:
    int sweeps
    # Sums over the sweeps, for each of the atoms * n atoms.
    double* mean       # (atoms * n, T) of its amplitude, effects and background together
    double* square     # of mean**2, averaged over the signals
    double* variance   # but for what a background alone would have
    double* gamma      # of the effects
    double* within     # (rank,) the variance of a background alone, in each direction of Phi
    double v           # and its prior variance
    double noise, free
    double on          # the sweeps that had a background,
    double spread      # its degrees of freedom, and the effects'
    double sparse
    double* found      # (n,) the probability of an effect at each place
    double* x          # (atoms * n, T) work
    double* x_variance  # (atoms * n,) work


cdef void allocate_tally(Tally* t, const Places* p, Arena* arena) noexcept nogil
cdef void clear_tally(Tally* t, const Places* p) noexcept nogil
cdef void count_sweep(Tally* t, const Effects* e) noexcept nogil
cdef double sampling_share(const Tally* t, const Effects* e) noexcept nogil
cdef void report_tally(Tally* t, const Effects* e, Estimate* out) noexcept nogil
