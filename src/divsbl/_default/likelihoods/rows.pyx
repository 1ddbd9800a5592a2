"""The rows' sites, which every likelihood but white noise keeps in the linear step.

Let Z(z) be the likelihood of a row averaged over its cavity N(z, tau). The site that matches the
posterior's moments follows from the slope g and the curvature -c of log Z:

    y = z + g / c,    noise = (1 - c tau) / c.
"""

from libc.math cimport log

from divsbl._default.linear.step cimport allocate_row_cavities, mean_square
from divsbl._kernels.arena cimport take_doubles
from divsbl._kernels.scalars cimport power

# No site is vaguer than this many times the noise and its cavity, so that single precision still
# resolves the row's leverage. Its mean is matched all the same.
cdef double VAGUEST = 1e4


cdef void allocate_rows(Rows* rows, Linear* linear, Arena* arena) noexcept nogil:
    cdef double M = linear.d.M, size = M * linear.T * linear.d.width
    allocate_row_cavities(linear, arena)
    rows.y, rows.next_y = take_doubles(arena, size), take_doubles(arena, size)
    rows.noise, rows.next_noise = take_doubles(arena, M), take_doubles(arena, M)


cdef void start_rows(Rows* rows, Linear* linear) noexcept nogil:
    """Give the linear step these sites, and each row the cavity that x's sites alone imply."""
    cdef Py_ssize_t M = linear.d.M, i
    cdef double unused, tau = 0
    mean_square(linear, NULL, linear.m, &unused)  # if Phi fails, the first step says so
    for i in range(M * linear.T * linear.d.width):
        rows.y[i] = linear.row_z[i] = linear.target[i]
    for i in range(linear.d.N):
        tau += linear.v[i] / M
    tau = min(tau, 1)  # y has unit power: sites that imply more belong to entries that cancel
    for i in range(M):
        linear.row_tau[i], rows.noise[i] = tau, VAGUEST * tau
    linear.y, linear.row_noise = rows.y, rows.noise


cdef double propose_site(Rows* rows, const Linear* linear, Py_ssize_t i, double curvature,
                         double kept, double tau) noexcept nogil:
    """Set the next site of row i, whose slopes wait in `next_y`, and return its variance.

    `kept` is 1 - curvature tau, which the likelihood can find without cancellation.
    """
    cdef Py_ssize_t M = linear.d.M, width = linear.d.width, t, at
    cdef double noise = VAGUEST * (tau + linear.noise)
    if kept < noise * curvature:
        noise = kept / curvature
    for t in range(linear.T):
        for at in range((i + t * M) * width, (i + t * M + 1) * width):
            rows.next_y[at] = linear.row_z[at] + (tau + noise) * rows.next_y[at]
    rows.next_noise[i] = noise
    return noise


cdef void move_sites(Rows* rows, const Linear* linear, double step) noexcept nogil:
    """Move each site so that its row's posterior moments go a `step` toward the next site's."""
    cdef Py_ssize_t M = linear.d.M, width = linear.d.width, i, t, at
    cdef double old, new
    for i in range(M):
        old = (1 - step) / (linear.row_tau[i] + rows.noise[i])
        new = step / (linear.row_tau[i] + rows.next_noise[i])
        old, new = old / (old + new), new / (old + new)
        rows.noise[i] = old * rows.noise[i] + new * rows.next_noise[i]
        for t in range(linear.T):
            for at in range((i + t * M) * width, (i + t * M + 1) * width):
                rows.y[at] = old * rows.y[at] + new * rows.next_y[at]


cdef double site_log_z(const Linear* linear, Py_ssize_t i, double noise) noexcept nogil:
    """log Z of row i under a site of this variance, without the terms in pi."""
    cdef Py_ssize_t M = linear.d.M, width = linear.d.width, t, at
    cdef double spread = linear.row_tau[i] + noise, total = linear.T * log(spread)
    for t in range(linear.T):
        for at in range((i + t * M) * width, (i + t * M + 1) * width):
            total += power(linear.y[at] - linear.row_z[at]) / spread
    return -0.5 * width * total
