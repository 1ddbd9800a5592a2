"""The loops over the blocks of one scale of an undecimated Haar frame, in single precision.

An image is C flat planes: one if it is real, two if complex. Block i holds the B + 1 pixels
i + corners. A Hadamard transform turns them into their mean and B differences. Of the n blocks,
a multiple of TILE, those that cross a border have zero in `inside`.

    image     (C, at least n + corners[B])
    details   (C, B, n)
    matrices  (C, K, n)   symmetric B x B; (a, b), b <= a, is plane a (a + 1) / 2 + b
    turn      (2, n)      cosine and sine of the angle at which a complex block's first part lies

Each loop works on a tile of blocks that stays in the first cache, with the blocks innermost, so
that one vectorised form serves any number of axes.
"""

import numpy as np

from libc.math cimport sqrtf
from libc.string cimport memset

from divsbl._kernels.scalars cimport cloned


cdef enum:
    T = 128  # blocks in a tile
    MOST_CORNERS = 8  # of a block in a volume
    MOST_ENTRIES = 28  # of its packed matrix

TILE = T


cdef struct Grid:
    Py_ssize_t n
    int C, B
    const Py_ssize_t* corners
    const float* turn  # NULL leaves the parts as they are; `weigh` needs one for a complex image


cdef inline int entry(int a, int b) noexcept nogil:
    return a * (a + 1) // 2 + b if b <= a else b * (b + 1) // 2 + a


cdef inline void hadamard(int size, int width, float* rows) noexcept nogil:
    """Transform the columns of `rows` (size, width) in place, with no scaling."""
    cdef int stage, half, a, t
    cdef float first, second
    for stage in range(3):
        half = 1 << stage
        for a in range(size):
            if half < size and not a & half:
                for t in range(width):
                    first, second = rows[a * width + t], rows[(a + half) * width + t]
                    rows[a * width + t] = first + second
                    rows[(a + half) * width + t] = first - second


cdef inline void rotate(int B, int width, const float* turn, Py_ssize_t n, float sign,
                        float* rows) noexcept nogil:
    """Multiply the differences in `rows` (2, MOST_CORNERS, width) by exp(1j sign angle)."""
    cdef int a, t
    cdef float re, im, cosine, sine
    for a in range(1, B + 1):
        for t in range(width):
            re, im = rows[a * width + t], rows[(MOST_CORNERS + a) * width + t]
            cosine, sine = turn[t], sign * turn[n + t]
            rows[a * width + t] = cosine * re - sine * im
            rows[(MOST_CORNERS + a) * width + t] = cosine * im + sine * re


cdef inline void scatter(const Grid* g, Py_ssize_t i, const float* tile, float scale,
                         float* image, Py_ssize_t length) noexcept nogil:
    """Add `scale` times `tile` (C, MOST_CORNERS, T) to the corners of blocks i to i + T."""
    cdef int c, a, t
    cdef float* pixels
    for a in range(g.B + 1):
        for c in range(g.C):
            pixels = image + c * length + i + g.corners[a]
            for t in range(T):
                pixels[t] += scale * tile[(c * MOST_CORNERS + a) * T + t]


cdef inline void add_product(float* out, const float* a, const float* b,
                             float sign) noexcept nogil:
    cdef int t
    for t in range(T):
        out[t] += sign * a[t] * b[t]


cdef inline void copy(float* out, const float* a) noexcept nogil:
    cdef int t
    for t in range(T):
        out[t] = a[t]


cdef inline void clear(float* out) noexcept nogil:
    cdef int t
    for t in range(T):
        out[t] = 0


cdef cloned average_tiles(const Grid* g, const float* image, float* out,
                          Py_ssize_t length) noexcept nogil:
    cdef float[T] total
    cdef float scale = <float> 1 / (g.B + 1)
    cdef Py_ssize_t i, j, c, a, t
    for c in range(g.C):
        for j in range(g.n // T):
            i = j * T
            clear(total)
            for a in range(g.B + 1):
                for t in range(T):
                    total[t] += scale * image[c * length + i + g.corners[a] + t]
            copy(out + c * length + i, total)
    return 0


cdef cloned analyse_tiles(const Grid* g, const float* image, Py_ssize_t length,
                          const float* inside, float gain, float* details) noexcept nogil:
    cdef float[2 * MOST_CORNERS * T] tile
    cdef Py_ssize_t i, j, c, a, t
    for j in range(g.n // T):
        i = j * T
        for c in range(g.C):
            for a in range(g.B + 1):
                copy(tile + (c * MOST_CORNERS + a) * T, image + c * length + i + g.corners[a])
            hadamard(g.B + 1, T, tile + c * MOST_CORNERS * T)
        if g.turn:
            rotate(g.B, T, g.turn + i, g.n, -1, tile)
        for c in range(g.C):
            for a in range(g.B):
                for t in range(T):
                    details[(c * g.B + a) * g.n + i + t] = (
                        gain / (g.B + 1) * inside[i + t] * tile[(c * MOST_CORNERS + a + 1) * T + t])
    return 0


cdef inline void weigh_tile(const Grid* g, int C, int B, Py_ssize_t i, const float* matrices,
                            const float* image, const float* means, bint is_coarsest,
                            Py_ssize_t length, float* tile) noexcept nogil:
    """Transform, multiply and transform back. With constant C and B that stays in registers."""
    cdef float[2 * MOST_CORNERS] given, weighed
    cdef float scale = <float> 1 / ((B + 1) * (B + 1))
    cdef int K = B * (B + 1) // 2, c, a, b
    cdef Py_ssize_t t
    for t in range(T):
        for c in range(C):
            for a in range(B + 1):
                given[c * MOST_CORNERS + a] = image[c * length + i + g.corners[a] + t]
            hadamard(B + 1, 1, given + c * MOST_CORNERS)
        if C == 2:
            rotate(B, 1, g.turn + i + t, g.n, -1, given)
        for c in range(C):
            weighed[c * MOST_CORNERS] = means[c * length + i + t] * (
                given[c * MOST_CORNERS] if is_coarsest else B + 1)
            for a in range(B):
                weighed[c * MOST_CORNERS + a + 1] = 0
                for b in range(B):
                    weighed[c * MOST_CORNERS + a + 1] += (
                        matrices[(c * K + entry(a, b)) * g.n + i + t]
                        * given[c * MOST_CORNERS + b + 1])
        if C == 2:
            rotate(B, 1, g.turn + i + t, g.n, 1, weighed)
        for c in range(C):
            hadamard(B + 1, 1, weighed + c * MOST_CORNERS)
            for a in range(B + 1):
                tile[(c * MOST_CORNERS + a) * T + t] = scale * weighed[c * MOST_CORNERS + a]


cdef cloned weigh_tiles(const Grid* g, const float* matrices, const float* image,
                        const float* means, bint is_coarsest, float* out,
                        Py_ssize_t length) noexcept nogil:
    cdef float[2 * MOST_CORNERS * T] tile
    cdef Py_ssize_t i, j
    for j in range(g.n // T):
        i = j * T
        if g.C == 1 and g.B == 3:
            weigh_tile(g, 1, 3, i, matrices, image, means, is_coarsest, length, tile)
        elif g.C == 2 and g.B == 3:
            weigh_tile(g, 2, 3, i, matrices, image, means, is_coarsest, length, tile)
        elif g.C == 1 and g.B == 7:
            weigh_tile(g, 1, 7, i, matrices, image, means, is_coarsest, length, tile)
        elif g.C == 2 and g.B == 7:
            weigh_tile(g, 2, 7, i, matrices, image, means, is_coarsest, length, tile)
        else:
            weigh_tile(g, g.C, g.B, i, matrices, image, means, is_coarsest, length, tile)
        scatter(g, i, tile, 1, out, length)
    return 0


cdef cloned colour_tiles(const Grid* g, const float* matrices, const signed char* signs,
                         const float* means, float* out, Py_ssize_t length) noexcept nogil:
    cdef float[2 * MOST_CORNERS * T] white, coloured
    cdef float[MOST_ENTRIES * T] root
    cdef float[T] scale
    cdef int B = g.B, K = B * (B + 1) // 2, c, a, b, k, t
    cdef Py_ssize_t i, j
    for j in range(g.n // T):
        i = j * T
        for c in range(g.C):
            for a in range(B):
                for t in range(T):
                    white[(c * MOST_CORNERS + a + 1) * T + t] = signs[(c * B + a) * g.n + i + t]
        if g.turn:  # so that the draw does not jump where the angle does, by pi
            rotate(B, T, g.turn + i, g.n, -1, white)
        for c in range(g.C):
            for k in range(K):
                copy(root + k * T, matrices + (c * K + k) * g.n + i)
            copy(coloured + c * MOST_CORNERS * T, means + c * length + i)
            for a in range(B):
                clear(coloured + (c * MOST_CORNERS + a + 1) * T)
            for k in range(B):  # column k of the Cholesky factor
                for t in range(T):
                    scale[t] = root[entry(k, k) * T + t]
                    scale[t] = 1 / sqrtf(scale[t]) if scale[t] > 0 else 0
                for a in range(k, B):
                    for t in range(T):
                        root[entry(a, k) * T + t] *= scale[t]
                    add_product(coloured + (c * MOST_CORNERS + a + 1) * T, root + entry(a, k) * T,
                                white + (c * MOST_CORNERS + k + 1) * T, 1)
                    for b in range(k + 1, a + 1):
                        add_product(root + entry(a, b) * T, root + entry(a, k) * T,
                                    root + entry(b, k) * T, -1)
        if g.turn:
            rotate(B, T, g.turn + i, g.n, 1, coloured)
        for c in range(g.C):
            hadamard(B + 1, T, coloured + c * MOST_CORNERS * T)
        scatter(g, i, coloured, <float> 1 / (B + 1), out, length)
    return 0


cdef cloned invert_tiles(Py_ssize_t n, int B, const float* matrices, const float* ridge,
                         const float* field, const float* inside, float gain,
                         float* out) noexcept nogil:
    """Sweep each pivot in turn, which leaves minus the inverse."""
    cdef float[MOST_ENTRIES * T] A
    cdef float[MOST_CORNERS * T] column
    cdef float[T] pivot
    cdef int K = B * (B + 1) // 2, a, b, k, t
    cdef Py_ssize_t i, j
    for j in range(n // T):
        i = j * T
        for k in range(K):
            copy(A + k * T, matrices + k * n + i)
        for a in range(B):
            for t in range(T):
                A[entry(a, a) * T + t] += ridge[a] * field[i + t] + (1 - inside[i + t])
        for k in range(B):
            for t in range(T):
                pivot[t] = 1 / A[entry(k, k) * T + t]
            for a in range(B):
                for t in range(T):
                    column[a * T + t] = A[entry(a, k) * T + t] * pivot[t]
            for a in range(B):
                for b in range(a + 1):
                    if a != k and b != k:
                        add_product(A + entry(a, b) * T, column + a * T, A + entry(b, k) * T, -1)
            for a in range(B):
                copy(A + entry(a, k) * T, column + a * T)
            for t in range(T):
                A[entry(k, k) * T + t] = -pivot[t]
        for k in range(K):
            for t in range(T):
                out[k * n + i + t] = -gain * inside[i + t] * A[k * T + t]
    return 0


cdef cloned add_outer_planes(Py_ssize_t n, int B, const float* details, float gain,
                             float* matrices) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef int a, b
    for j in range(n // T):
        i = j * T
        for a in range(B):
            for b in range(a + 1):
                add_product(matrices + entry(a, b) * n + i, details + a * n + i,
                            details + b * n + i, gain)
    return 0


cdef cloned scale_and_add(Py_ssize_t n, float factor, float term, float* plane) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        plane[i] = factor * plane[i] + term
    return 0


cdef cloned diffuse_plane(Py_ssize_t n, Py_ssize_t step, float rate, const float* inside,
                          float* flow, float* plane) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n - step):
        flow[i] = rate * inside[i] * inside[i + step] * (plane[i + step] - plane[i])
    for i in range(n - step):
        plane[i] += flow[i]
    for i in range(n - step):
        plane[i + step] -= flow[i]
    return 0


cdef Grid grid(Py_ssize_t n, Py_ssize_t C, const Py_ssize_t[::1] corners, const float[:, ::1] turn):
    cdef Grid g
    g.n, g.C, g.B, g.corners = n, C, corners.shape[0] - 1, &corners[0]
    g.turn = NULL if turn is None else &turn[0, 0]
    return g


def average(Py_ssize_t n, corners, const float[:, ::1] image, float[:, ::1] out):
    """Write the mean of each of the n blocks to `out`, which is shaped like `image`."""
    cdef Grid g = grid(n, image.shape[0], corners, None)
    with nogil:
        average_tiles(&g, &image[0, 0], &out[0, 0], image.shape[1])


def analyse(corners, turn, const float[::1] inside, const float[:, ::1] image, float gain,
            float[:, :, ::1] details):
    """Write `gain` times each block's differences to `details`, or zeros if it is not `inside`."""
    cdef Grid g = grid(details.shape[2], image.shape[0], corners, turn)
    with nogil:
        analyse_tiles(&g, &image[0, 0], image.shape[1], &inside[0], gain, &details[0, 0, 0])


def weigh(corners, turn, const float[:, :, ::1] matrices, const float[:, ::1] image,
          const float[:, ::1] means, bint is_coarsest, float[:, ::1] out):
    """out = the synthesis of `means`, and of `matrices` times the differences of `image`.

    At the coarsest scale, `means` holds weights for the means of `image`. Cost: O(C n B^2).
    """
    cdef Grid g = grid(matrices.shape[2], image.shape[0], corners, turn)
    with nogil:
        memset(&out[0, 0], 0, out.shape[0] * out.shape[1] * sizeof(float))
        weigh_tiles(&g, &matrices[0, 0, 0], &image[0, 0], &means[0, 0], is_coarsest, &out[0, 0],
                    out.shape[1])


def colour(corners, turn, const float[:, :, ::1] matrices, const signed char[:, :, ::1] signs,
           const float[:, ::1] means, float[:, ::1] out):
    """out = the synthesis of `means`, and of the Cholesky factors of `matrices` times `signs`."""
    cdef Grid g = grid(matrices.shape[2], out.shape[0], corners, turn)
    with nogil:
        memset(&out[0, 0], 0, out.shape[0] * out.shape[1] * sizeof(float))
        colour_tiles(&g, &matrices[0, 0, 0], &signs[0, 0, 0], &means[0, 0], &out[0, 0],
                     out.shape[1])


def invert(const float[:, :, ::1] matrices, const float[:, ::1] ridge, const float[::1] field,
           const float[::1] inside, float gain, float[:, :, ::1] out):
    """out = gain (matrices + field diag(ridge))^-1 `inside`, and zero elsewhere.

    `ridge` is (C, B) and `field` (n,). `out` may be `matrices`. Cost: O(C n B^3).
    """
    cdef Py_ssize_t c
    with nogil:
        for c in range(matrices.shape[0]):
            invert_tiles(matrices.shape[2], ridge.shape[1], &matrices[c, 0, 0], &ridge[c, 0],
                         &field[0], &inside[0], gain, &out[c, 0, 0])


def add_outer(const float[:, :, ::1] details, float gain, float[:, :, ::1] matrices):
    """matrices += gain details details^T, block by block."""
    cdef Py_ssize_t c
    with nogil:
        for c in range(details.shape[0]):
            add_outer_planes(details.shape[2], details.shape[1], &details[c, 0, 0], gain,
                             &matrices[c, 0, 0])


def regularise(int B, float factor, float floor, float[:, :, ::1] matrices):
    """Multiply the entries off the diagonal by `factor`, and add `floor` to those on it."""
    cdef int c, a, b
    with nogil:
        for c in range(matrices.shape[0]):
            for a in range(B):
                for b in range(a + 1):
                    scale_and_add(matrices.shape[2], 1 if a == b else factor,
                                  floor if a == b else 0, &matrices[c, entry(a, b), 0])


def diffuse(const Py_ssize_t[::1] steps, float rate, const float[::1] inside, float[:, ::1] planes):
    """Filter `planes` in place by (rate, 1 - 2 rate, rate) at each of `steps` in turn.

    Nothing flows to or from a block that is not `inside`, so the borders reflect.
    """
    cdef float[::1] flow = np.empty(planes.shape[1], np.float32)
    cdef Py_ssize_t k, s
    with nogil:
        for k in range(planes.shape[0]):
            for s in range(steps.shape[0]):
                diffuse_plane(planes.shape[1], steps[s], rate, &inside[0], &flow[0], &planes[k, 0])
