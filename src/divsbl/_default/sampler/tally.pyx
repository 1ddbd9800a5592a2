"""Average each move's probabilities and each sweep's conditional moments, not the draws."""

from libc.math cimport exp, sqrt
from libc.string cimport memcpy, memset

from divsbl._default.background cimport earn_p_nonzero
from divsbl._default.inference cimport Problem, first_of, measure_fit, size_at
from divsbl._default.sampler.effects cimport count_in_use, ridge, slot_of
from divsbl._default.sampler.places cimport pair
from divsbl._default.survey.spectrum cimport add_variance
from divsbl._kernels.arena cimport take_doubles
from divsbl._kernels.design cimport Dictionary
from divsbl._kernels.scalars cimport power


cdef void allocate_tally(Tally* t, const Places* p, Arena* arena) noexcept nogil:
    cdef double count = <double> p.atoms * p.n
    t.mean, t.square = take_doubles(arena, count * p.T), take_doubles(arena, count)
    t.variance, t.gamma = take_doubles(arena, count), take_doubles(arena, count)
    t.x, t.x_variance = take_doubles(arena, count * p.T), take_doubles(arena, count)
    t.found, t.within = take_doubles(arena, p.n), take_doubles(arena, p.m)


cdef void clear_tally(Tally* t, const Places* p) noexcept nogil:
    cdef size_t size = sizeof(double) * p.atoms * p.n
    t.sweeps, t.noise, t.free, t.v, t.on, t.spread, t.sparse = 0, 0, 0, 0, 0, 0, 0
    memset(t.mean, 0, size * p.T)
    memset(t.square, 0, size)
    memset(t.variance, 0, size)
    memset(t.gamma, 0, size)
    memset(t.within, 0, sizeof(double) * p.m)
    memset(t.found, 0, sizeof(double) * p.n)


cdef void count_sweep(Tally* t, const Effects* e) noexcept nogil:
    """Add a state whose amplitudes are solved for."""
    cdef const Places* p = &e.places
    cdef Py_ssize_t count = <Py_ssize_t> p.atoms * p.n, signal, j
    cdef double spread = 0, sparse
    if p.ratio:
        spread = lay_background(t, e)
    else:
        memset(t.x, 0, sizeof(double) * count * p.T)
        memset(t.x_variance, 0, sizeof(double) * count)
    sparse = lay_effects(t, e)
    for signal in range(p.T):
        for j in range(count):
            t.mean[j + signal * count] += t.x[j + signal * count]
            t.square[j] += power(t.x[j + signal * count]) * (1.0 / p.T)
    for j in range(count):
        t.variance[j] += max(t.x_variance[j], 0)
    t.sweeps, t.noise, t.on = t.sweeps + 1, t.noise + e.noise, t.on + (p.ratio > 0)
    t.spread, t.sparse = t.spread + spread, t.sparse + e.problem.rows - e.free
    t.free += e.problem.rows - spread - sparse


cdef double lay_background(Tally* t, const Effects* e) noexcept nogil:
    """Fill `x` with its mean, ratio Q, and `x_variance` with what the effects add to its variance.

    Return its degrees of freedom.
    """
    cdef const Places* p = &e.places
    cdef Py_ssize_t n = p.n, count = p.atoms * n, width = e.problem.d.width, a, signal, j, own
    cdef double ratio = p.ratio, unit = e.noise / width * ratio * ratio, dof = 0, factor
    cdef const double* Q
    for a in range(p.atoms):
        own = pair(a % p.scanned, a % p.scanned) * n
        for j in range(n):
            t.x_variance[a * n + j] = unit * (p.own[own + j] - e.S[own + j])
        for signal in range(p.T):  # the atom i phi meets y as phi meets -i y
            Q = e.Q + (a * n + signal * p.length if a < p.scanned else (signal + p.T) * p.length)
            factor = ratio if a < p.scanned else -ratio
            for j in range(n):
                t.x[a * n + j + signal * count] = factor * Q[j]
    for j in range(p.spectrum.rank):
        t.within[j] += e.noise * ratio * power(p.root[j * width])
        dof += 1 - power(p.root[j * width])
    t.v += e.noise * ratio
    return dof


cdef double lay_effects(Tally* t, const Effects* e) noexcept nogil:
    """Add them to `x` and `x_variance`, and return the degrees of freedom that they add."""
    cdef const Places* p = &e.places
    cdef Py_ssize_t count = <Py_ssize_t> p.atoms * p.n, width = e.problem.d.width
    cdef Py_ssize_t k, at, signal, side, place, i
    cdef bint is_drawn = e.problem.nonnegative
    cdef double share, weight, gain, variance, dof = 0, kept, whole
    cdef const double* atom
    for k in range(count_in_use(e)):
        effect = e.each[k // p.atoms]
        place = <Py_ssize_t> effect.position
        share, gain = effect.position - place, 1 - ridge(e, k) * e.variance[k] * width / e.noise
        # The background makes up for part of any error in the amplitude.
        variance = 0 if is_drawn else e.variance[k] - 2 * p.ratio * gain * e.noise / width
        for side in range(2 if share else 1):
            at, weight = k % p.atoms * p.n + place + side, share if side else 1 - share
            for signal in range(p.T):
                t.x[at + signal * count] += weight * (
                    effect.amplitude if is_drawn else e.mean[k + signal * e.ld])
            t.x_variance[at] += weight * weight * variance
            t.gamma[at] += weight * weight * exp(effect.level) / width
        atom, kept, whole = e.A + slot_of(e, k) * p.m, 0, 1e-300
        for i in range(p.m):
            kept, whole = kept + power(p.root[i] * atom[i]), whole + power(atom[i])
        dof += gain * kept / whole / width
    return dof


cdef double scatter(const Tally* t, const Places* p, Py_ssize_t atom) noexcept nogil:
    """The variance of an atom's conditional mean from sweep to sweep."""
    cdef double total = 0
    cdef Py_ssize_t signal
    if t.square[atom] == 0:
        return 0
    for signal in range(p.T):
        total += power(t.mean[atom + signal * p.atoms * p.n] / t.sweeps)
    return max(t.square[atom] / t.sweeps - total / p.T, 0)


cdef double sampling_share(const Tally* t, const Effects* e) noexcept nogil:
    """The share of the posterior variance that only more sweeps can average away."""
    cdef const Places* p = &e.places
    cdef double between = 0, within = 1e-300
    cdef Py_ssize_t atom, i
    for atom in range(<Py_ssize_t> p.atoms * p.n):
        between, within = between + scatter(t, p, atom), within + t.variance[atom] / t.sweeps
    if t.on:
        for i in range(p.spectrum.rank):
            within += t.within[i] / t.sweeps
    return between / (between + within)


cdef void report_tally(Tally* t, const Effects* e, Estimate* out) noexcept nogil:
    """Fill all of `out` but the evidence and the effects' places. Cost: O(MNT)."""
    cdef const Places* p = &e.places
    cdef const Problem* problem = e.problem
    cdef const Dictionary* d = problem.d
    cdef Py_ssize_t N = d.N, count = p.atoms * p.n, atom, signal, j, place
    cdef double complex value
    # One effect as faint as the noise could be anywhere, also where the chain never went.
    cdef double hidden = t.noise / (count * p.seen * sqrt(problem.draws))
    memset(out.mean, 0, sizeof(double) * N * p.T * d.width)
    memset(out.variance, 0, sizeof(double) * N)
    if t.on:
        add_variance(p.spectrum, problem, t.within, t.v, out.variance)
    for j in range(N):
        out.variance[j] /= t.sweeps
        out.gamma[j] = t.v / t.sweeps * power(size_at(problem, j))
    for atom in range(count):
        j = p.column[atom]
        if j < 0:
            continue
        out.variance[j] += power(p.factor[atom]) * (
            (hidden + t.variance[atom]) / t.sweeps + scatter(t, p, atom))
        out.gamma[j] += power(p.factor[atom]) * (hidden + t.gamma[atom]) / t.sweeps
        for signal in range(p.T):
            value = p.factor[atom] * (t.mean[atom + signal * count] / t.sweeps)
            out.mean[(j + signal * N) * d.width] += value.real
            if d.width == 2:
                out.mean[2 * (j + signal * N) + 1] += value.imag
    memcpy(out.site, out.gamma, sizeof(double) * N)
    for place in range(p.n):
        for j in range(first_of(d, place), first_of(d, place + 1)):
            out.p_nonzero[j] = min(t.found[place] / t.sweeps, 1)
    if t.on:
        earn_p_nonzero(problem, t.on / t.sweeps, out)
    out.model = "dense" if t.spread > t.sparse else "few"
    out.noise, out.free = t.noise / t.sweeps, t.free / t.sweeps
    measure_fit(problem, out)
