"""Sample under any likelihood, through the Gaussian sites that EP has found for its rows."""

from libc.math cimport INFINITY, log, sqrt
from libc.string cimport memcpy

from divsbl._default.inference cimport GAUSSIAN, Estimate, fill_residual, measure_fit
from divsbl._default.search cimport REFINING
from divsbl._kernels.scalars cimport power


cdef bint is_on_sites(const Search* c) noexcept nogil:
    return (c.trials[c.current].standing == REFINING and c.winner >= 0
            and c.best.likelihood != GAUSSIAN)


cdef void lay_sites(Search* c) noexcept nogil:
    """State the problem as the best fit's linear step saw it: each row with a noise of its own."""
    cdef int i
    c.sites = c.problem
    c.sites.y, c.sites.row_scale, c.sites.noise, c.sites.spare = (
        c.best.row_y, c.row_scale, c.best.noise, 0)
    for i in range(c.problem.d.M):
        c.row_scale[i] = sqrt(c.best.noise / c.best.row_noise[i])
    c.sites.bar -= site_evidence(c)


cdef double site_evidence(const Search* c) noexcept nogil:
    """What the evidence on those scaled rows lacks."""
    cdef double total = c.best.row_evidence
    cdef int i
    for i in range(c.problem.d.M):
        total += c.problem.d.width * c.problem.draws * log(c.row_scale[i])
    return total


cdef void adopt_sites(Search* c) noexcept nogil:
    """Turn an estimate on those sites into one under their likelihood."""
    cdef Estimate* out = &c.trial
    cdef Py_ssize_t M = c.problem.d.M, size = M * c.problem.T
    out.evidence = -INFINITY if has_strayed(c) else out.evidence + site_evidence(c)
    measure_fit(&c.problem, out)
    out.likelihood, out.noise, out.row_reach = c.best.likelihood, c.best.noise, c.best.row_reach
    out.misfit, out.free, out.row_evidence = c.best.misfit, c.best.free, c.best.row_evidence
    memcpy(out.row_noise, c.best.row_noise, sizeof(double) * M)
    memcpy(out.row_y, c.best.row_y, sizeof(double) * size * c.problem.d.width)
    memcpy(out.p_outlier, c.best.p_outlier, sizeof(double) * size)


cdef bint has_strayed(Search* c) noexcept nogil:
    """Whether the trial predicts otherwise than the best fit, beyond the reach of its sites."""
    cdef Py_ssize_t size = <Py_ssize_t> c.problem.d.M * c.problem.T, i
    cdef double shift = 0
    fill_residual(&c.problem, c.best.mean, c.problem.work)
    fill_residual(&c.problem, c.trial.mean, c.trial.error)
    for i in range(size * c.problem.d.width):
        shift += power(c.trial.error[i] - c.problem.work[i])
    return shift > size * c.best.row_reach and c.best.evidence > -INFINITY
