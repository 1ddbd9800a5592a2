"""Smooth one tile of a chain: a filter runs each way, and the two are joined place by place.

Each lane takes its own segment, so no step waits on a sum across lanes, and the work stays in
cache. A segment's filters start RUN_IN places outside it, from what its neighbours believed there
in the last pass. As the iteration settles, the cuts therefore cost nothing.
"""

from libc.string cimport memcpy, memset

from divsbl._default.priors.beliefs cimport WEIGHT, condition, softmax, summarise
from divsbl._default.priors.correlations cimport PAIR, describe_pair, weigh_pair
from divsbl._default.priors.entries cimport SHRINKAGE, Entries, K, Z, limit, pack, unpack
from divsbl._default.priors.filters cimport join, predict, update
from divsbl._default.priors.lanes cimport WIDTH, every, lanes, log2, sum_across, where
from divsbl._default.priors.passes cimport RUN_IN, Chain, ChainSums, R, belief_size


cdef enum:  # the rows of a place
    LINKED = 0       # 1, or 0 where a line starts
    CORRELATION = 1  # of u with the place before
    INSIDE = 2       # 1, or 0 beyond the chain's ends
    DATUM = 3

cdef struct Tile:
    Py_ssize_t index
    Py_ssize_t first   # the first place of its first segment
    lanes* places      # (segment + 2 RUN_IN, DATUM + Z + C)
    lanes* behind      # (segment, belief) from the backward filter, and then the opinions
    lanes* summaries   # (segment + 1, 2 + C) the backward filter's, and the forward one's newest
    lanes* pairs       # (segment, PAIR)
    lanes* results     # (segment, SHRINKAGE + C)
    lanes* belief      # one belief each
    lanes* carried
    lanes* joined
    lanes* posterior


cdef inline void sweep_tile(Chain* chain, Py_ssize_t C, bint nonnegative, Py_ssize_t index,
                            lanes* work) noexcept nogil:
    cdef Py_ssize_t n = chain.segment, size = belief_size(C)
    cdef Tile tile
    tile.index, tile.first = index, index * WIDTH * n
    tile.belief, tile.carried = work, work + size
    tile.joined, tile.posterior, tile.behind = work + 2 * size, work + 3 * size, work + 4 * size
    tile.places = tile.behind + n * size
    tile.summaries = tile.places + (n + 2 * RUN_IN) * (DATUM + Z + C)
    tile.pairs = tile.summaries + (n + 1) * (2 + C)
    tile.results = tile.pairs + n * PAIR
    load_places(chain, C, &tile)
    sweep_backward(chain, C, nonnegative, &tile)
    sweep_forward(chain, C, nonnegative, &tile)
    store_results(chain, C, &tile)
    weigh_correlations(chain, C, &tile)


cdef inline int find_block(const Chain* chain, Py_ssize_t place) noexcept nogil:
    cdef int low = 0, high = chain.n_blocks, middle
    while high - low > 1:
        middle = low + ((high - low) >> 1)
        if chain.start[middle] <= place:
            low = middle
        else:
            high = middle
    return low


cdef inline void load_places(const Chain* chain, Py_ssize_t C, const Tile* tile) noexcept nogil:
    cdef Entries e = chain.entries[0]
    cdef Py_ssize_t steps = chain.segment + 2 * RUN_IN, rows = DATUM + Z + C, w, i, first, j
    cdef Py_ssize_t entry
    cdef int block
    cdef float* lane
    cdef lanes* place
    for w in range(WIDTH):
        first = tile.first + w * chain.segment - RUN_IN
        block, lane = find_block(chain, first), <float*> tile.places + w
        for j in range(first, first + steps):
            if 0 <= j < chain.length:
                block += j == chain.start[block + 1]
                lane[LINKED * WIDTH], lane[CORRELATION * WIDTH] = chain.link[j], chain.r[block]
                entry = max(chain.entry[j], -2 - chain.entry[j]) if chain.entry else j
                pack(&e, C, entry, lane + DATUM * WIDTH)
            else:
                lane[LINKED * WIDTH], lane[CORRELATION * WIDTH] = -2, 0
                pack(&e, C, -1, lane + DATUM * WIDTH)
            lane += rows * WIDTH
    for i in range(steps):
        place = tile.places + i * rows
        place[INSIDE] = where(place[LINKED] > every(-2), every(1))
        place[CORRELATION] *= where(place[LINKED] >= every(0), place[LINKED])
        place[LINKED] = where(place[LINKED] >= every(0), every(1))
        limit(C, place + DATUM)


cdef inline lanes* seam(const Chain* chain, float* seams, const Tile* tile, Py_ssize_t row,
                        int shift) noexcept nogil:
    """One row of the beliefs that the tile's segments, or those `shift` further on, start from."""
    return <lanes*> (seams + row * (chain.n_tiles * WIDTH + 2) + tile.index * WIDTH + 1 + shift)


cdef inline void sweep_backward(const Chain* chain, Py_ssize_t C, bint nonnegative,
                                const Tile* tile) noexcept nogil:
    """Fill `behind` and `summaries`. Step i is at place i of each segment."""
    cdef Py_ssize_t n = chain.segment, size = belief_size(C), i, k
    cdef lanes* belief = tile.belief
    cdef const lanes* place
    cdef float[K * K] reverse
    cdef float[K] flat
    for k in range(K):
        flat[k] = 1
        for i in range(K):
            reverse[k * K + i] = chain.transition[i * K + k]
    for k in range(size):
        belief[k] = seam(chain, chain.seams, tile, size + k, 0)[0]
    for i in range(n + RUN_IN - 1, -1, -1):
        place = tile.places + (i + RUN_IN) * (DATUM + Z + C)
        for k in range(size if i == RUN_IN - 1 else 0):
            seam(chain, chain.next_seams, tile, size + k, -1)[0] = belief[k]
        update(chain.entries, C, nonnegative, place + DATUM, belief, tile.carried,
               tile.summaries + min(i, n) * (2 + C))
        if i:
            belief = tile.behind + (i - 1) * size if i <= n else tile.belief
            predict(C, reverse, flat, place[LINKED], place[CORRELATION], tile.carried, belief)


cdef inline void sweep_forward(const Chain* chain, Py_ssize_t C, bint nonnegative,
                               const Tile* tile) noexcept nogil:
    """Join each belief with the one `behind`. Fill `results`, `pairs` and the tile's sums."""
    cdef Py_ssize_t n = chain.segment, size = belief_size(C), i, k
    cdef lanes* summary = tile.summaries + n * (2 + C)
    cdef ChainSums* sums = chain.tile_sums + tile.index
    cdef const lanes* place
    cdef lanes[K * K] counts
    cdef lanes[K] openings
    cdef lanes score, log2_z = every(0)
    memset(counts, 0, sizeof(counts))
    memset(openings, 0, sizeof(openings))
    for k in range(size):
        tile.belief[k] = seam(chain, chain.seams, tile, k, 0)[0]
    for i in range(-RUN_IN, n):
        place = tile.places + (i + RUN_IN) * (DATUM + Z + C)
        if i > -RUN_IN:
            predict(C, chain.transition, chain.first, place[LINKED], place[CORRELATION],
                    tile.carried, tile.belief)
        for k in range(size if i == n - RUN_IN else 0):
            seam(chain, chain.next_seams, tile, k, 1)[0] = tile.belief[k]
        if i >= 0:
            settle(chain, C, nonnegative, tile, i, place)
            count(tile, place, counts, openings)
            describe_pair(C, nonnegative, place[LINKED], summary, tile.summaries + i * (2 + C),
                          tile.pairs + i * PAIR)
        score = update(chain.entries, C, nonnegative, place + DATUM, tile.belief, tile.carried,
                       summary)
        if i >= 0:
            log2_z += place[INSIDE] * score
    for k in range(K * K):
        sums.counts[k] = sum_across(counts[k]) * chain.transition[k]
    for k in range(K):
        sums.openings[k] = sum_across(openings[k])
    sums.log2_z = sum_across(log2_z)


cdef inline void settle(const Chain* chain, Py_ssize_t C, bint nonnegative, const Tile* tile,
                        Py_ssize_t i, const lanes* place) noexcept nogil:
    """Find the `posterior` at step i, and keep its result or the opinion."""
    cdef lanes* behind = tile.behind + i * belief_size(C)
    cdef lanes[K] agreement
    cdef int k
    join(chain.entries, C, nonnegative, tile.belief, behind, tile.joined, agreement)
    condition(chain.entries, C, nonnegative, True, place + DATUM, tile.joined, tile.posterior)
    for k in range(K):
        tile.posterior[WEIGHT + k] += agreement[k]
    softmax(tile.joined + WEIGHT, tile.posterior + WEIGHT)
    if chain.opinion:
        memcpy(behind, tile.joined, sizeof(lanes) * belief_size(C))
        for k in range(K):
            behind[WEIGHT + k] = log2(behind[WEIGHT + k]) + agreement[k]
    else:
        summarise(chain.entries, C, tile.posterior, tile.results + i * (SHRINKAGE + C))


cdef inline void count(const Tile* tile, const lanes* place, lanes* counts,
                       lanes* openings) noexcept nogil:
    """Add the chance of each step into this place, over that of its transition."""
    cdef lanes[K] odds
    cdef lanes before, opens = place[INSIDE] - place[LINKED]
    cdef Py_ssize_t i, k
    for k in range(K):
        openings[k] += opens * tile.posterior[WEIGHT + k]
        odds[k] = place[LINKED] * tile.posterior[WEIGHT + k] / tile.belief[WEIGHT + k]
    for i in range(K):
        before = tile.carried[WEIGHT + i]
        for k in range(K):
            counts[i * K + k] += before * odds[k]


cdef inline void store_results(const Chain* chain, Py_ssize_t C, const Tile* tile) noexcept nogil:
    cdef Entries e = chain.entries[0]
    cdef Py_ssize_t size = belief_size(C), w, first, i, j, k
    for w in range(WIDTH):
        first = tile.first + w * chain.segment
        for i in range(min(chain.segment, chain.length - first)):
            j = chain.entry[first + i] if chain.entry else first + i
            if j >= 0 and chain.opinion:
                for k in range(size):
                    chain.opinion[j * size + k] = (<float*> (tile.behind + i * size + k))[w]
            elif j >= 0:
                unpack(&e, C, j, <float*> (tile.results + i * (SHRINKAGE + C)) + w)


cdef inline void weigh_correlations(const Chain* chain, Py_ssize_t C,
                                    const Tile* tile) noexcept nogil:
    """Add up the pairs' evidence by block."""
    cdef ChainSums* sums = chain.tile_sums + tile.index
    cdef int block = find_block(chain, tile.first)
    cdef lanes* evidence = <lanes*> sums.head_evidence
    cdef Py_ssize_t w, first, i
    sums.head = block
    memset(evidence, 0, sizeof(float) * R)
    if chain.start[block] == tile.first:
        memset(chain.evidence + <Py_ssize_t> block * R, 0, sizeof(float) * R)
    for w in range(WIDTH):
        first = tile.first + w * chain.segment
        for i in range(min(chain.segment, chain.length - first)):
            if first + i == chain.start[block + 1]:
                block += 1
                evidence = <lanes*> (chain.evidence + <Py_ssize_t> block * R)
                memset(evidence, 0, sizeof(float) * R)
            weigh_pair(C, chain.entries.weight, <float*> (tile.pairs + i * PAIR) + w, evidence)
