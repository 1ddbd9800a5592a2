"""Columns that are mere rounding error, such as a sine sampled at its zeros.

Scaled to unit norm, such a column fits a little noise and gets a huge coefficient. Its norm alone
cannot condemn it, since it may be a real effect in small units. So y decides: the faint columns
stay only if, together, they clearly raise the evidence.
"""

import numpy as np

from libc.stdlib cimport qsort
from libc.string cimport memcpy

from divsbl._core cimport Design, Gaussian, address
from divsbl._kernels.blas cimport energy
from divsbl._kernels.vectors cimport ascending
from divsbl.methods._survey cimport infer_any

# A column is faint under this share of the median norm, which single-precision rounding can reach.
cdef double FAINT = 1e-5
# What the faint columns must take off `deviance`: five standard deviations, since one that is
# wrongly kept can cost any error, and for each column about twice what it gains by chance.
cdef double CLEAR = 25, CHANCE = 2


def faint_columns(Design design):
    """Return a mask (N,) of the columns that may be rounding."""
    cdef double[::1] work = np.empty(design.d.N)
    return design.norms < faint_norm(&design.d, &work[0])


def are_rounding(Gaussian posterior, y):
    """Whether the fit in `posterior`, which this overwrites, can do without the faint columns."""
    cdef Posterior* p = posterior.p
    cdef double[::1] work = np.empty(p.d.N)
    cdef const void* data = address(y, posterior.owner.design.typenum, <Py_ssize_t> p.d.M * p.T)
    cdef bint dropped
    with nogil:
        dropped = drop_rounding(p, data, &work[0])
    return dropped


cdef double faint_norm(const Dictionary* d, double* work) noexcept nogil:
    """The norm under which a column is faint, or 0 if none is. `work` is (N,)."""
    cdef double least = d.norm[0], most = least
    cdef int j
    for j in range(d.N):
        least, most = min(least, d.norm[j]), max(most, d.norm[j])
    if least >= FAINT * most:
        return 0
    memcpy(work, d.norm, sizeof(double) * d.N)
    qsort(work, d.N, sizeof(double), ascending)
    return FAINT * work[d.N // 2] if least < FAINT * work[d.N // 2] else 0


cdef bint drop_rounding(Posterior* p, const void* y, double* work) noexcept nogil:
    """Give the faint columns no variance unless y needs them, and say whether it did so.

    `p` comes and goes with its posterior up to date. `work` is (N,).
    """
    cdef double* deviation = p.Sigma0.deviation
    cdef double faint = faint_norm(p.d, work), noise = p.noise, allowed
    cdef int j
    if not faint:
        return False
    allowed = deviance(p) + CLEAR
    memcpy(work, deviation, sizeof(double) * p.d.N)
    for j in range(p.d.N):
        if p.d.norm[j] < faint:
            deviation[j], allowed = 0, allowed + CHANCE * p.T
    infer_any(p, y, noise)
    if deviance(p) < allowed:
        return True
    memcpy(deviation, work, sizeof(double) * p.d.N)
    infer_any(p, y, noise)
    return False


cdef double deviance(const Posterior* p) noexcept nogil:
    """-2 log evidence, but for the terms in the noise alone."""
    cdef double size = energy(<Py_ssize_t> p.d.N * p.T * p.d.width, <double*> p.white)
    return p.d.width * (p.T * (p.log_det + p.misfit / p.noise) + size)
