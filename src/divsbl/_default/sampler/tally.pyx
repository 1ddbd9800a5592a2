"""Average each move's probabilities and each sweep's conditional moments, not the draws."""

from libc.math cimport exp, sqrt
from libc.string cimport memcpy, memset

from divsbl._default.sampler.effects cimport RANK
from divsbl._default.sampler.places cimport gram_column, trace
from divsbl._default.inference cimport hold_out
from divsbl._kernels.arena cimport take_doubles
from divsbl._kernels.blas cimport energy, gemm
from divsbl._kernels.design cimport Dictionary
from divsbl._kernels.scalars cimport power

# The least squared cosine between a track and an effect that joins it. An effect that could be
# anywhere has 1 / n with one that is sure of its place.
cdef double ALIKE = 0.02
cdef double PURE = 0.25  # a squared cosine; fine mapping drops sets at the same correlation, 0.5


cdef void allocate_tally(Tally* t, const Places* p, int N, Arena* arena) noexcept nogil:
    cdef double count = <double> p.atoms * p.n
    t.mean, t.square = take_doubles(arena, count * p.T), take_doubles(arena, count)
    t.variance, t.gamma = take_doubles(arena, count), take_doubles(arena, count)
    t.found, t.spreads = take_doubles(arena, p.n), take_doubles(arena, <double> p.n * MOST_EFFECTS)
    t.tracks = take_doubles(arena, <double> p.n * TRACKS)
    t.effects = take_doubles(arena, <double> N * TRACKS)


cdef void clear_tally(Tally* t, const Places* p) noexcept nogil:
    cdef size_t size = sizeof(double) * p.atoms * p.n
    t.sweeps, t.n_spreads, t.n_tracks, t.noise, t.free = 0, 0, 0, 0, 0
    memset(t.mean, 0, size * p.T)
    memset(t.square, 0, size)
    memset(t.variance, 0, size)
    memset(t.gamma, 0, size)
    memset(t.found, 0, sizeof(double) * p.n)


cdef void count_places(Tally* t, int n, const double* chance, double share) noexcept nogil:
    """Add an effect of this sweep, which lies `share` past place j with chance[j]."""
    cdef double* spread = t.spreads + <Py_ssize_t> t.n_spreads * n
    cdef int j
    spread[0] = (1 - share) * chance[0]
    for j in range(1, n):
        spread[j] = (1 - share) * chance[j] + share * chance[j - 1]
    for j in range(n):
        t.found[j] += spread[j]
    t.n_spreads += 1


cdef void follow_tracks(Tally* t, Py_ssize_t n) noexcept nogil:
    """Pair this sweep's effects with tracks, the largest overlap first. The rest start new ones."""
    cdef double[MOST_EFFECTS][TRACKS] overlap
    cdef int[MOST_EFFECTS] track
    cdef int k = t.n_spreads, i, j, best_i, best_j
    cdef double own
    if k and t.n_tracks:
        gemm(c"C", c"N", t.n_tracks, k, n, 1, t.tracks, n, t.spreads, n, 0, &overlap[0][0], TRACKS)
    for i in range(k):
        track[i] = -1
    for _ in range(min(k, t.n_tracks)):
        best_i = best_j = 0
        for i in range(k):
            for j in range(t.n_tracks):
                if overlap[i][j] > overlap[best_i][best_j]:
                    best_i, best_j = i, j
        own = energy(n, t.spreads + best_i * n) * energy(n, t.tracks + best_j * n)
        if power(overlap[best_i][best_j]) > ALIKE * own:
            track[best_i] = best_j
            for i in range(k):
                overlap[i][best_j] = 0
        memset(overlap[best_i], 0, sizeof(double) * TRACKS)
    for i in range(k):
        if track[i] < 0 and t.n_tracks < TRACKS:
            track[i], t.n_tracks = t.n_tracks, t.n_tracks + 1
            memset(t.tracks + track[i] * n, 0, sizeof(double) * n)
        for j in range(n if track[i] >= 0 else 0):
            t.tracks[j + track[i] * n] += t.spreads[j + i * n]
    t.n_spreads = 0


cdef void purify(Places* p, double* track, double* likeness) noexcept nogil:
    """Keep only the places that are like a track's likeliest: a set of unrelated ones says nothing.

    `likeness` (n,) is work.
    """
    cdef const double* column
    cdef Py_ssize_t n = p.n, top = 0, a, b, j
    for j in range(n):
        top = j if track[j] > track[top] else top
    memset(likeness, 0, sizeof(double) * n)
    for a in range(p.atoms):
        column = gram_column(p, top, a)
        for b in range(p.scanned):
            for j in range(n):
                likeness[j] += power(column[b * n + j])
    for j in range(n):
        if p.scanned * likeness[j] < PURE * trace(p, p.own, j) * trace(p, p.own, top):
            track[j] = 0


cdef void count_sweep(Tally* t, const Effects* e) noexcept nogil:
    """Add the amplitudes of effects that are solved for."""
    cdef const Places* p = &e.places
    cdef Py_ssize_t count = <Py_ssize_t> p.atoms * p.n, k, at, signal, side, place
    cdef bint is_drawn = e.problem.nonnegative
    cdef double share, weight, value
    t.sweeps, t.noise, t.free = t.sweeps + 1, t.noise + e.noise, t.free + e.free
    follow_tracks(t, p.n)
    for k in range(e.count * p.atoms):
        effect = e.each[k // p.atoms]
        place = <Py_ssize_t> effect.position
        share = effect.position - place
        for side in range(2 if share else 1):
            at, weight = k % p.atoms * p.n + place + side, share if side else 1 - share
            for signal in range(p.T):
                value = weight * (effect.amplitude if is_drawn else e.mean[k + signal * RANK])
                t.mean[at + signal * count] += value
                t.square[at] += value * value / p.T
            t.variance[at] += 0 if is_drawn else weight * weight * e.variance[k]
            t.gamma[at] += weight * weight * exp(effect.level) / e.problem.d.width


cdef double scatter(const Tally* t, const Places* p, Py_ssize_t atom) noexcept nogil:
    """The variance of an atom's conditional mean from sweep to sweep."""
    cdef double total = 0
    cdef Py_ssize_t signal
    if t.square[atom] == 0:
        return 0
    for signal in range(p.T):
        total += power(t.mean[atom + signal * p.atoms * p.n] / t.sweeps)
    return max(t.square[atom] / t.sweeps - total / p.T, 0)


cdef double sampling_share(const Tally* t, const Places* p) noexcept nogil:
    """The share of the posterior variance that only more sweeps can average away."""
    cdef double between = 0, within = 1e-300
    cdef Py_ssize_t atom
    for atom in range(<Py_ssize_t> p.atoms * p.n):
        between, within = between + scatter(t, p, atom), within + t.variance[atom] / t.sweeps
    return between / (between + within)


cdef void report_tally(Tally* t, Effects* e, Estimate* out) noexcept nogil:
    """Fill all of `out` but the evidence. Cost: O(MNT)."""
    cdef const Places* p = &e.places
    cdef const Dictionary* d = e.problem.d
    cdef int count = p.atoms * p.n
    cdef Py_ssize_t N = d.N, atom, signal, i, j, place, first, size
    cdef double complex value
    # One effect as faint as the noise could be anywhere, also where the chain never went.
    cdef double hidden = t.noise / (t.sweeps * count * sqrt(e.problem.draws))
    memset(out.mean, 0, sizeof(double) * N * p.T * d.width)
    memset(out.variance, 0, sizeof(double) * N)
    memset(out.gamma, 0, sizeof(double) * N)
    for atom in range(count):
        j = p.column[atom]
        if j < 0:
            continue
        out.variance[j] += power(p.factor[atom]) * (
            hidden + t.variance[atom] / t.sweeps + scatter(t, p, atom))
        out.gamma[j] += power(p.factor[atom]) * (hidden + t.gamma[atom] / t.sweeps)
        for signal in range(p.T if t.square[atom] else 0):
            value = p.factor[atom] * (t.mean[atom + signal * count] / t.sweeps)
            out.mean[(j + signal * N) * d.width] += value.real
            if d.width == 2:
                out.mean[2 * (j + signal * N) + 1] += value.imag
    memcpy(out.site, out.gamma, sizeof(double) * N)
    for i in range(t.n_tracks):
        purify(&e.places, t.tracks + i * p.n, t.spreads)
    for place in range(p.n):
        first, size = p.column[place], d.start[place + 1] - d.start[place] if d.grouped else 1
        for j in range(first, first + size):
            out.p_nonzero[j] = min(t.found[place] / t.sweeps, 1)
            for i in range(t.n_tracks):
                t.effects[j + i * N] = t.tracks[place + i * p.n] / t.sweeps
    memcpy(e.work, p.y, sizeof(double) * p.m * p.T)
    gemm(c"N", c"N", p.m, p.T, count, -1.0 / t.sweeps, p.A, p.m, t.mean, count, 1, e.work, p.m)
    out.misfit = energy(<Py_ssize_t> p.m * p.T, e.work) / p.T
    out.noise, out.free = t.noise / t.sweeps, t.free / t.sweeps
    hold_out(e.problem, e.work, out)
    out.effects, out.n_effects = t.effects, t.n_tracks
