"""A vector of single-precision numbers that reads like one number, and arithmetic on it.

`lanes` is GCC's and Clang's vector type, as wide as the registers that a module is compiled for.
With other compilers it is one float. Operators work lane by lane and take a float on either side.
A constant that single precision would round needs a `<float>` cast.
"""

from libc.stdint cimport int32_t


cdef extern from *:
    """
    #include <math.h>
    #include <stdint.h>
    #if defined(__GNUC__) && defined(__SSE2__)
    #include <immintrin.h>
    #if defined(__AVX512F__)
    #define DIVSBL_WIDTH 16
    #define DIVSBL_NATIVE(name) _mm512_##name##_ps
    #elif defined(__AVX2__)
    #define DIVSBL_WIDTH 8
    #define DIVSBL_NATIVE(name) _mm256_##name##_ps
    #else
    #define DIVSBL_WIDTH 4
    #define DIVSBL_NATIVE(name) _mm_##name##_ps
    #endif
    #elif defined(__GNUC__) && defined(__aarch64__)
    #include <arm_neon.h>
    #define DIVSBL_WIDTH 4
    #define DIVSBL_NATIVE(name) v##name##q_f32
    #endif

    #ifdef DIVSBL_WIDTH
    typedef float divsbl_lanes __attribute__((vector_size(4 * DIVSBL_WIDTH), aligned(4)));
    typedef int32_t divsbl_words __attribute__((vector_size(4 * DIVSBL_WIDTH)));
    #define divsbl_spread(a) ((float) (a) - (divsbl_lanes) {0})
    #define divsbl_max DIVSBL_NATIVE(max)
    #define divsbl_min DIVSBL_NATIVE(min)
    #define divsbl_sqrt DIVSBL_NATIVE(sqrt)
    #define divsbl_bits(a) ((divsbl_words) (a))
    #define divsbl_value(a) ((divsbl_lanes) (a))
    #define divsbl_convert(a) __builtin_convertvector(a, divsbl_lanes)
    #define divsbl_where(test, a) divsbl_value((test) & divsbl_bits(a))
    #else
    #define DIVSBL_WIDTH 1
    typedef float divsbl_lanes;
    typedef int32_t divsbl_words;
    typedef union { float value; int32_t bits; } divsbl_word;
    #define divsbl_spread(a) ((float) (a))
    #define divsbl_max(a, b) ((a) > (b) ? (a) : (b))
    #define divsbl_min(a, b) ((a) < (b) ? (a) : (b))
    #define divsbl_sqrt sqrtf
    #define divsbl_bits(a) ((divsbl_word) {.value = (a)}).bits
    #define divsbl_value(a) ((divsbl_word) {.bits = (a)}).value
    #define divsbl_convert(a) ((float) (a))
    #define divsbl_where(test, a) ((test) ? (a) : 0)
    #endif
    """
    enum: WIDTH "DIVSBL_WIDTH"
    ctypedef float lanes "divsbl_lanes"
    ctypedef int32_t words "divsbl_words"

    lanes every "divsbl_spread"(float a) noexcept nogil  # `a` in every lane
    lanes larger "divsbl_max"(lanes a, lanes b) noexcept nogil
    lanes smaller "divsbl_min"(lanes a, lanes b) noexcept nogil
    lanes root "divsbl_sqrt"(lanes a) noexcept nogil
    lanes where "divsbl_where"(bint test, lanes a) noexcept nogil  # `a`, or zero where `test` fails
    words bits_of "divsbl_bits"(lanes a) noexcept nogil
    lanes from_bits "divsbl_value"(words a) noexcept nogil
    lanes from_integer "divsbl_convert"(words a) noexcept nogil


cdef inline lanes bounded(lanes x, float low, float high) noexcept nogil:
    return smaller(larger(x, every(low)), every(high))


cdef inline lanes inverse(lanes x) noexcept nogil:
    return every(1) / x


cdef inline lanes exp2(lanes x) noexcept nogil:
    """2**x for x < 120, to 4e-6. Under -60 it is zero, so that no product is denormal."""
    cdef lanes y = larger(x, every(-60))
    cdef lanes whole = y + <float> 12582912  # adding 1.5 * 2**23 rounds to the lowest bits
    cdef lanes f = y - (whole - <float> 12582912)
    cdef lanes power = 1 + f * (<float> 0.69312420 + f * (
        <float> 0.24022349 + f * (<float> 0.05590643 + f * <float> 0.00966637)))
    return where(x > every(-60), from_bits(bits_of(power) + (bits_of(whole) << 23)))


cdef inline lanes log2(lanes x) noexcept nogil:
    """log2(x) for a normal x > 0, to 2e-5."""
    cdef words exponent = (bits_of(x) - 0x3f3504f3) >> 23  # leaves a mantissa within sqrt(2) of 1
    cdef lanes f = from_bits(bits_of(x) - (exponent << 23)) - 1
    return from_integer(exponent) + f * (<float> 1.44257801 + f * (<float> -0.72024180 + f * (
        <float> 0.48668617 + f * (<float> -0.39457537 + f * <float> 0.25266030))))


cdef inline float sum_across(lanes x) noexcept nogil:
    cdef float* a = <float*> &x
    cdef float total = 0
    cdef int w
    if WIDTH < 4:
        return a[0]
    for w in range(WIDTH // 4):
        total += (a[4 * w] + a[4 * w + 1]) + (a[4 * w + 2] + a[4 * w + 3])
    return total


cdef inline float max_across(lanes x) noexcept nogil:
    cdef float* a = <float*> &x
    cdef float top = a[0]
    cdef int w
    for w in range(WIDTH):
        top = max(top, a[w])
    return top
