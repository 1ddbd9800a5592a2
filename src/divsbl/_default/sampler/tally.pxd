"""Averages over the chain's sweeps."""

from divsbl._default.sampler.effects cimport MOST_EFFECTS, Effects
from divsbl._default.sampler.places cimport Places
from divsbl._default.inference cimport Estimate
from divsbl._kernels.arena cimport Arena


cdef enum:
    TRACKS = 48

cdef struct Tally:
    int sweeps
    # Sums over the sweeps, for each of the atoms * n atoms.
    double* mean       # (atoms * n, T) of its amplitude
    double* square     # of mean**2, averaged over the signals
    double* variance
    double* gamma
    double noise, free
    double* found      # (n,) the probability of each place
    # The chain's effects have no names. A track gathers those that look for the same places.
    int n_tracks
    double* tracks     # (n, TRACKS) like `found`
    int n_spreads
    double* spreads    # (n, MOST_EFFECTS) each effect's part of `found` in this sweep
    double* effects    # (N, TRACKS) the tracks by column, for the report


cdef void allocate_tally(Tally* t, const Places* p, int N, Arena* arena) noexcept nogil
cdef void clear_tally(Tally* t, const Places* p) noexcept nogil
cdef void count_places(Tally* t, int n, const double* chance, double share) noexcept nogil
cdef void count_sweep(Tally* t, const Effects* e) noexcept nogil
cdef double sampling_share(const Tally* t, const Places* p) noexcept nogil
cdef void report_tally(Tally* t, Effects* e, Estimate* out) noexcept nogil
