"""Single-precision arithmetic on one value per level, in forms that a compiler vectorises.

libm's exp and log are calls, and a sum in loop order is a chain of dependent additions. Either
would keep a loop over the levels from becoming a few vector instructions.
"""

from libc.stdint cimport int32_t


cdef enum:
    K = 16  # levels of variance, and values of r: one AVX-512 register, or two of AVX2

cdef union Bits:
    float value
    int32_t bits


cdef inline float larger(float a, float b) noexcept nogil:
    return a if a > b else b


cdef inline float smaller(float a, float b) noexcept nogil:
    return a if a < b else b


cdef inline float exp2(float x) noexcept nogil:
    """2**x for x < 120, to 4e-6. Under -60 it is zero, so that no product is denormal."""
    cdef Bits whole, scale
    cdef float f, bounded = larger(x, -60)
    whole.value = bounded + <float> 12582912  # adding 1.5 * 2**23 rounds to the lowest bits
    f = bounded - (whole.value - <float> 12582912)
    scale.bits = ((whole.bits & 511) + 127 & 255) << 23 if x > -60 else 0
    return scale.value * (1 + f * <float> 0.69312420 + f * f * (
        <float> 0.24022349 + f * <float> 0.05590643 + f * f * <float> 0.00966637))


cdef inline float log2(float x) noexcept nogil:
    """log2(x) for a normal x > 0, to 2e-5."""
    cdef Bits split
    cdef int32_t exponent
    cdef float f, square
    split.value = x
    exponent = (split.bits - 0x3f3504f3) >> 23  # leaves a mantissa within sqrt(2) of one
    split.bits -= exponent * 0x800000
    f = split.value - 1
    square = f * f
    return exponent + f * (<float> 1.44257801 + f * <float> -0.72024180 + square * (
        <float> 0.48668617 + f * <float> -0.39457537 + square * <float> 0.25266030))


cdef inline float total(const float* a) noexcept nogil:
    cdef float[4] quarter
    cdef int k
    for k in range(4):
        quarter[k] = (a[k] + a[k + 4]) + (a[k + 8] + a[k + 12])
    return (quarter[0] + quarter[2]) + (quarter[1] + quarter[3])


cdef inline float largest(const float* a) noexcept nogil:
    cdef float top = a[0]
    cdef int k
    for k in range(K):
        top = larger(a[k], top)
    return top


cdef inline void mix(const float* matrix, const float* values, float* out) noexcept nogil:
    """out = values @ matrix, for a row-major (K, K) matrix."""
    cdef float even, odd
    cdef Py_ssize_t i, k
    for k in range(K):
        even = odd = 0
        for i in range(K // 2):
            even += values[2 * i] * matrix[2 * i * K + k]
            odd += values[2 * i + 1] * matrix[(2 * i + 1) * K + k]
        out[k] = even + odd


cdef inline float softmax(const float* prior, const float* log_likelihood,
                          float* out) noexcept nogil:
    """out = prior * 2**log_likelihood, over its sum, whose log2 is returned. `prior` is positive."""
    cdef float[K] weight
    cdef float top = largest(log_likelihood), scale
    cdef int k
    for k in range(K):
        weight[k] = prior[k] * exp2(log_likelihood[k] - top)
    scale = 1 / total(weight)
    for k in range(K):
        out[k] = weight[k] * scale
    return top - log2(scale)
