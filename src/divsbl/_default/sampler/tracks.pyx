"""The chain's effects have no names. A track gathers those that look for the same places."""

from libc.string cimport memcpy, memset

from divsbl._default.sampler.places cimport gram_column, trace
from divsbl._kernels.arena cimport take, take_doubles
from divsbl._kernels.blas cimport dot, energy
from divsbl._kernels.scalars cimport power
from divsbl._kernels.vectors cimport sum_of

# The least squared cosine between a track and an effect that joins it. An effect that could be
# anywhere has 1 / n with one that is sure of its place.
cdef double ALIKE = 0.02
cdef double TRACE = 1e-3  # a place with less probability has no say in which track is joined
cdef double PURE = 0.25   # a squared cosine; fine mapping drops sets at the same correlation, 0.5
cdef double FLEETING = 0.05  # a track with less probability than this is not reported


cdef void allocate_tracks(Tracks* t, const Effects* e, Arena* arena) noexcept nogil:
    cdef double n = e.places.n
    t.most = min(e.ld, MOST_ATOMS_IN_USE) // e.places.atoms + SPARE_TRACKS
    t.each, t.kept = take_doubles(arena, n * t.most), take_doubles(arena, n * t.most)
    t.spare = take_doubles(arena, n * t.most)
    t.draws = <int*> take(arena, <double> t.most * SWEEPS, sizeof(int))
    t.unclaimed = <int*> take(arena, <double> t.most * SWEEPS, sizeof(int))
    t.places, t.work = <int*> take(arena, n, sizeof(int)), take_doubles(arena, n)


cdef void follow(Tracks* t, Py_ssize_t n, const double* spread, int sweep) noexcept nogil:
    """Add an effect whose places have the probabilities `spread` (n,) to the track that it overlaps
    most, of those that have none in this sweep, or else to a new one.
    """
    cdef double own = energy(n, spread), most = 0, overlap
    cdef int likely = 0, chosen = -1, i, j
    for j in range(n):
        t.places[likely] = j
        likely += spread[j] > TRACE
    for i in range(t.count):
        overlap = 0
        for j in range(likely):
            overlap += spread[t.places[j]] * t.each[t.places[j] + i * n]
        if overlap > most and t.sweep[i] != sweep and power(overlap) > ALIKE * own * t.energy[i]:
            chosen, most = i, overlap
    if chosen < 0:
        if t.count == t.most or likely == 0:
            return
        chosen, t.count = t.count, t.count + 1
        memset(t.each + chosen * n, 0, sizeof(double) * n)
    for j in range(n):
        t.each[j + chosen * n] += spread[j]
    t.energy[chosen], t.sweep[chosen] = energy(n, t.each + chosen * n), sweep


cdef void note_places(Tracks* t, const Effects* e, int sweep) noexcept nogil:
    cdef int* places = t.draws + sweep * t.most
    cdef int i
    for i in range(e.count):
        places[i] = <int> (e.each[i].position + 0.5)
    places[e.count] = -1


cdef double claim_draws(Tracks* t, const double* track, const double* is_alike,
                        int sweeps) noexcept nogil:
    """The share of the sweeps that have an effect left for this track, which it takes from them."""
    cdef int claimed = 0, sweep
    cdef int* place
    cdef int* chosen
    for sweep in range(sweeps):
        place, chosen = t.unclaimed + sweep * t.most, NULL
        while place[0] >= 0:
            if is_alike[place[0]] and (chosen == NULL or track[place[0]] > track[chosen[0]]):
                chosen = place
            place += 1
        if chosen:
            place -= 1
            chosen[0] = place[0]
            place[0], claimed = -1, claimed + 1
    return <double> claimed / sweeps


cdef int keep_tracks(Tracks* t, Places* p, int sweeps) noexcept nogil:
    """Fill `kept` with probabilities, and return how many tracks it holds.

    Each keeps only the places that are like its likeliest: a set of unrelated ones says nothing.
    An effect that moved far among such places has left several tracks, which are joined. A
    track's total is the share of the sweeps that have an effect left for it.
    """
    cdef Py_ssize_t n = p.n, count = 0, i, later, j
    cdef double* track
    cdef double* other
    cdef double share
    memcpy(t.unclaimed, t.draws, sizeof(int) * t.most * sweeps)
    for j in range(n * t.count):
        t.kept[j] = t.each[j] / sweeps
    for i in range(t.count):
        track = t.kept + i * n
        bring_heaviest_forward(n, t.count - i, track)
        if sum_of(n, track) < FLEETING:
            break
        mark_alike(p, track, t.work)
        for later in range(i + 1, t.count):
            other = t.kept + later * n
            if dot(n, track, t.work) + dot(n, other, t.work) < 1 + FLEETING:
                for j in range(n):
                    track[j], other[j] = track[j] + t.work[j] * other[j], (1 - t.work[j]) * other[j]
        share = claim_draws(t, track, t.work, sweeps) / dot(n, track, t.work)
        for j in range(n):
            t.kept[j + count * n] = share * track[j] * t.work[j]
        count += 1
    return count


cdef void bring_heaviest_forward(Py_ssize_t n, Py_ssize_t count, double* tracks) noexcept nogil:
    cdef double most = 0, total
    cdef Py_ssize_t heaviest = 0, i
    for i in range(count):
        total = sum_of(n, tracks + i * n)
        if total > most:
            most, heaviest = total, i
    for i in range(n):
        tracks[i], tracks[i + heaviest * n] = tracks[i + heaviest * n], tracks[i]


cdef void mark_alike(Places* p, const double* track, double* is_alike) noexcept nogil:
    """Fill `is_alike` (n,) with 1 for the places that are like a track's likeliest, or else 0."""
    cdef const double* column
    cdef Py_ssize_t n = p.n, top = 0, a, b, j
    for j in range(n):
        top = j if track[j] > track[top] else top
    memset(is_alike, 0, sizeof(double) * n)
    for a in range(p.atoms):
        column = gram_column(p, top, a)
        for b in range(p.scanned):
            for j in range(n):
                is_alike[j] += power(column[b * n + j])
    for j in range(n):
        is_alike[j] = p.scanned * is_alike[j] >= PURE * trace(p, p.own, j) * trace(p, p.own, top)
