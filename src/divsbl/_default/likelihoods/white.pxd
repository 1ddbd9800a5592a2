from divsbl._default.inference cimport Problem
from divsbl._default.likelihoods.likelihood cimport Likelihood


cdef struct White:
    const Problem* problem


cdef Likelihood white_likelihood(White* state) noexcept nogil
