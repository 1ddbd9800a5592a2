"""The linear step when all sites share one variance v: one product each way, and nothing to solve.

With g = v / (v + tau), and the z and r of the step before, two kinds of Phi have a rule:

    orthogonal rows       r = y - Phi m                  z = m + Phi^H r    tau = mean |r|^2 - v
    independent entries   x = m + g (z - m)
                          r = y - Phi x + (N / M) g r    z = x + Phi^H r    tau = mean |r|^2

They are vector and plain approximate message passing. Both run away on other matrices, so three
products test Phi first, and each step checks that r has not grown.
"""

from libc.math cimport INFINITY, fabs, log, sqrt
from libc.string cimport memcpy, memset

from divsbl._default.linear.probed cimport sign
from divsbl._kernels.arena cimport take_doubles
from divsbl._kernels.blas cimport energy
from divsbl._kernels.scalars cimport power
from divsbl._kernels.status cimport OK

cdef double FEWEST_STEPS = 25    # a usual solve takes 10 to 15, and a smaller Phi loses accuracy
cdef double MOST_STEPS = 120     # past which the other steps, which converge faster, take over
cdef double NARROWEST = 1.2      # N / M; nearer to square, tau and the noise are hard to tell apart
cdef double GROWTH = 1.3         # of the power of r over its least, which chance does not explain
cdef int PATIENCE = 4            # stalls
cdef double LEAST_SHARE = 0.02   # of the power of r that is put down to noise
cdef double FEWEST_FREE = 30     # degrees of freedom, for the noise and for tau to be known by
# Under this power of r the support has been found, and only digits are left to gain. Single
# precision would soon run out of those, at about 1e-13.
cdef double FAINT = 1e-8


cdef bint can_share(const Dictionary* d, int T) noexcept nogil:
    return d.N >= NARROWEST * d.M and affordable_steps(d, T) >= FEWEST_STEPS


cdef double affordable_steps(const Dictionary* d, int T) noexcept nogil:
    """How many shared steps take as long as a solve by exact ones.

    For each column, factoring costs M^2, and a shared step what the prior does for each signal.
    """
    return min(power(<double> d.M) * d.width / (400 * (1 + T * d.width)), MOST_STEPS)


cdef void allocate_shared(Shared* s, const Dictionary* d, int T, Arena* arena) noexcept nogil:
    cdef double size = <double> d.M * d.width * T
    s.d, s.T = d, T
    s.r, s.residual = take_doubles(arena, size), take_doubles(arena, size)


cdef void start_shared(Shared* s) noexcept nogil:
    """Begin a solve. What the test of Phi found is kept."""
    s.n_steps = s.n_stalls = 0
    s.power = s.least = s.movement = INFINITY


cdef Status solve_shared(Shared* s, const Products* exact, const Products* fast, const double* y,
                         const double* m, double v, double* z, double* columns,
                         double* rows) noexcept nogil:
    """Set `outcome`, and if that is DONE update z (N, T) for the sites N(m, v).

    `columns` (N, T) and `rows` (M, T) are overwritten.
    """
    cdef Py_ssize_t M = s.d.M * s.d.width * s.T, N = s.d.N * s.d.width * s.T, i
    cdef const Products* Phi = fast if s.power > FAINT else exact
    cdef double ratio = <double> N / M, g, memory = 0, new, movement = 0
    cdef Status status = test_matrix(s, fast, columns, rows) if s.rule == UNTESTED else OK
    s.outcome = DECLINED
    if status or s.rule == NEITHER or s.n_steps > affordable_steps(s.d, s.T):
        return status
    if s.power < FAINT and s.d.Phi == NULL:  # probing gains digits without a pass of the prior each
        return OK

    if s.rule == INDEPENDENT and s.n_steps:
        g = v / (v + s.tau)
        memory = ratio * g
        for i in range(N):
            columns[i] = m[i] + g * (z[i] - m[i])
    else:
        memcpy(columns, m, sizeof(double) * N)
    if s.n_steps == 0:
        memset(s.r, 0, sizeof(double) * M)
        memset(rows, 0, sizeof(double) * M)
    if s.n_steps or energy(N, m) > 0:
        status = Phi.apply(Phi.context, False, s.T, columns, rows)
    for i in range(M):
        new = y[i] - rows[i] + memory * s.r[i]
        movement, s.r[i] = movement + power(new - s.r[i]), new
    s.outcome = watch(s, energy(M, s.r) * s.d.width / M, movement)
    if status or s.outcome != DONE:
        return status

    status = Phi.apply(Phi.context, True, s.T, s.r, z)
    g = ratio / s.eigenvalue if s.rule == ORTHOGONAL else 1
    for i in range(N):
        z[i] = columns[i] + g * z[i]
    split_power(s, v)
    return status


cdef Outcome watch(Shared* s, double new_power, double movement) noexcept nogil:
    """Under either rule r shrinks to a floor, and then its steps do. Is that still so?

    In theory each squared step is at most 1 - noise / power of the last. Half that fall is asked
    for, which a few near-parallel columns that the test of Phi missed do not give.
    """
    s.n_stalls += (s.n_steps > 0 and new_power > 0.95 * s.least
                   and movement > (1 - 0.5 * s.noise / s.power) * s.movement)
    s.n_steps, s.power = s.n_steps + 1, new_power
    s.least, s.movement = min(s.least, new_power), min(s.movement, movement)
    if 0 < new_power < GROWTH * s.least and s.n_stalls < PATIENCE:
        return DONE
    return DECLINED if new_power < FAINT else RAN_AWAY


cdef void split_power(Shared* s, double v) noexcept nogil:
    """Set v, tau and the noise. The sites' errors cannot explain more than all of `power`."""
    cdef double ratio = <double> s.d.N / s.d.M, most = (1 - LEAST_SHARE) / ratio, g
    if s.rule == ORTHOGONAL:
        s.v = min(v, most * s.power)
        s.tau, s.noise = s.power - s.v, s.power - ratio * s.v
    else:
        g = min(v / (v + (s.tau if s.n_steps > 1 else s.power)), most)
        s.v, s.tau, s.noise = s.power * g / (1 - g), s.power, s.power * (1 - ratio * g)


cdef double shared_log_det(const Shared* s) noexcept nogil:
    """log det C + N log(1 - g), as it is for a large Phi of the rule's kind."""
    cdef double g = s.v / (s.v + s.tau)
    return s.d.M * log(s.power) + s.d.N * (log(1 - g) if s.rule == ORTHOGONAL else -g)


cdef bint is_enough(const Shared* s) noexcept nogil:
    """Whether a solve that has settled here would gain nothing from a variance for each site."""
    return s.power < FAINT or s.d.M * s.d.width * s.noise > FEWEST_FREE * s.power


cdef bint may_settle(const Shared* s, double noise) noexcept nogil:
    """Whether the other steps would have settled here too, with this `noise`.

    These steps cannot be told the noise, so theirs must agree with it, but for chance and a prior
    that does not quite fit. And much of y unexplained, with next to no noise, marks the limit of
    recovery, which a variance for each site often passes.
    """
    cdef double chance = s.power / sqrt(<double> s.d.M)
    if s.power > 0.15 and s.noise < 4 * chance:
        return False
    return max(s.power, noise) < FAINT or fabs(noise - s.noise) < 0.08 * s.power + 2 * chance


cdef Status test_matrix(Shared* s, const Products* Phi, double* u, double* w) noexcept nogil:
    """Set `rule`, from random signs u on a run of columns. u (N,) and w (M,) are work.

    Phi^H Phi must leak u evenly over all the other columns, so that one tau fits them all. Seen
    from Phi u, the eigenvalues of Phi Phi^H must all be N / M, or else have the mean N / M + 1 and
    the variance N / M of Marchenko and Pastur's law.
    """
    cdef Py_ssize_t M = s.d.M * s.d.width, N = s.d.N * s.d.width, length = N // 32, j
    cdef double ratio = <double> N / M, chance = 1 / sqrt(<double> M), second = 0, fourth = 0
    cdef double size, mean, variance
    cdef Status status
    memset(u, 0, sizeof(double) * N)
    for j in range(N // 2, N // 2 + length):
        u[j] = sign(j)
    status = Phi.apply(Phi.context, False, 1, u, w)
    if status == OK:
        status = Phi.apply(Phi.context, True, 1, w, u)
    if status:
        return status
    size = energy(M, w)
    mean = energy(N, u) / size
    status = Phi.apply(Phi.context, False, 1, u, w)
    variance = energy(M, w) / size - mean * mean
    memset(u + N // 2, 0, sizeof(double) * length)
    for j in range(N):
        second, fourth = second + u[j] * u[j], fourth + power(u[j] * u[j])

    s.rule, s.eigenvalue = NEITHER, mean
    if not fourth * (N - length) < (3.5 + 20 / sqrt(<double> N)) * second * second:
        return status
    if fabs(mean / ratio - 1) < 0.02 + chance and variance < 0.02 * ratio:
        s.rule = ORTHOGONAL
    elif (fabs(mean / (ratio + 1) - 1) < 0.02 + 3 * chance
          and fabs(variance / ratio - 1) < 0.05 + 4 * chance):
        s.rule = INDEPENDENT
    return status
