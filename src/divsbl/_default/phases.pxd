"""Find real data in a complex type, whose missing part would be taken for noise that is zero.

Such a signal is two real ones that are copies, so it counts as half a draw.
"""

from divsbl._default.inference cimport BINARY, Problem
from divsbl._kernels.blas cimport energy, gemm
from divsbl._kernels.scalars cimport power, zdouble
from divsbl._kernels.status cimport OK, Status


cdef inline Status find_one_phase(Problem* problem, double* along) noexcept nogil:
    """Set `is_real` if each signal has one phase, in y and in Phi^H y, which overwrites `along`."""
    cdef int M = problem.d.M, N = problem.d.N, T = problem.T
    cdef Status status = OK
    problem.is_real = (problem.d.width == 2 and problem.likelihood != BINARY
                       and has_one_phase(M, T, <const zdouble*> problem.y))
    if not problem.is_real:
        return OK
    if problem.Phi:
        status = problem.Phi.apply(problem.Phi.context, True, T, problem.y, along)
    else:
        gemm(c"C", c"N", N, T, M, 1, <const zdouble*> problem.d.Phi, M, <const zdouble*> problem.y,
             M, 0, <zdouble*> along, N)
    problem.is_real = status == OK and has_one_phase(N, T, <const zdouble*> along)
    return status


cdef inline bint has_one_phase(Py_ssize_t n, int T, const zdouble* A) noexcept nogil:
    """Whether each column of A (n, T) lies on a line through 0, to single precision's rounding."""
    cdef zdouble squares
    cdef Py_ssize_t t, i
    for t in range(T):
        squares = 0
        for i in range(t * n, (t + 1) * n):
            squares += A[i] * A[i]
        if power(squares) < (1 - 1e-10) * power(energy(n, A + t * n)):
            return False
    return True
