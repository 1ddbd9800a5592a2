"""The frame and its kernels, against dense matrices built block by block."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import hadamard

from divsbl._images import _blocks
from divsbl._images.frame import Frame, plan

SHAPES = [(70,), (3,), (9, 17), (1, 6, 1), (5, 4, 6), (6, 3, 5)]


def block_rows(shape):
    """For each scale, each block's flat index and its rows (B + 1, N): a mean, then differences."""
    N = np.prod(shape)
    means = dict(zip(np.ndindex(shape), np.eye(N), strict=True))
    for halves, _ in plan(shape):
        corners = np.zeros((1, len(shape)), int)
        for axis, distance in halves:
            corners = np.vstack([corners, corners + distance * np.eye(len(shape), dtype=int)[axis]])
        rows = {
            at: hadamard(len(corners)) @ [means[tuple(at + c)] for c in corners] / len(corners)
            for at in means
            if tuple(at + corners[-1]) in means
        }
        means = {at: block[0] for at, block in rows.items()}
        yield {np.ravel_multi_index(at, shape): block for at, block in rows.items()}


def random_matrices(rng, C, B, inside):
    """Positive definite matrices, (C, n, B, B) and packed, which are zero outside."""
    roots = rng.standard_normal((C, len(inside), B, 2 * B)) * inside[:, None, None]
    full = roots @ roots.mT
    return full, packed(full)


def packed(full):
    rows, columns = np.tril_indices(full.shape[-1])
    return np.ascontiguousarray(full[..., rows, columns].mT, np.float32)


@pytest.mark.parametrize("shape", SHAPES)
def test_analysis_weighing_and_colouring(shape, is_complex, normal):
    rng, x = np.random.default_rng(1), normal(np.prod(shape))
    frame = Frame(shape, x.dtype)
    C, phase = frame.C, np.ones(frame.n)
    if is_complex:
        phase = np.exp(1j * rng.uniform(0, 7, frame.n))
        frame.turn = np.array([phase.real, phase.imag], np.float32)
    planes, unit = frame.to_planes(x, 1), np.array([1, 1j])[:C] if is_complex else np.ones(1)
    weighed, coloured, matrices, signs = 0 * x, 0 * x, [], []

    def parts(values, i):
        return (values / (phase[i] * unit[:, None])).real

    for s, (scale, blocks) in enumerate(zip(frame.scales, block_rows(shape), strict=True)):
        assert list(np.flatnonzero(scale.inside)) == list(blocks)
        full, matrix = random_matrices(rng, C, scale.B, scale.inside)
        matrices.append(matrix)
        signs.append(rng.choice(np.int8([-1, 1]), (C, scale.B, frame.n)))
        details = frame.differences(planes, s) * scale.share**0.5
        for i, rows in blocks.items():
            c, white = parts(rows[1:] @ x, i), parts(unit @ signs[s][..., i], i)
            assert_allclose(details[..., i], c, atol=1e-5)
            root = np.linalg.cholesky(full[:, i])
            weighed += phase[i] * unit @ np.einsum("cab,cb->ca", full[:, i], c) @ rows[1:]
            coloured += phase[i] * unit @ np.einsum("cab,cb->ca", root, white) @ rows[1:]
    signs.append(np.ones(planes.shape, np.int8))
    for rows in blocks.values():
        weighed += 4 * rows[0] * (rows[0] @ x)
        coloured += 2 * rows[0] * unit.sum()

    weights = frame.zeros() + 4 * frame.coarsest
    assert_allclose(frame.to_image(frame.weigh(matrices, weights, planes), 1), weighed, atol=1e-4)
    assert_allclose(frame.to_image(frame.colour(matrices, weights, signs), 1), coloured, atol=1e-4)


@pytest.mark.parametrize("B", [1, 3, 7])
def test_the_arithmetic_of_packed_matrices(B):
    rng, n = np.random.default_rng(B), 2 * _blocks.TILE
    inside = (rng.random(n) < 0.8).astype(np.float32)
    full, matrices = random_matrices(rng, 2, B, np.ones(n))
    details, ridge, field = (rng.random(size, np.float32) for size in [(2, B, n), (2, B), n])

    _blocks.add_outer(details, 0.5, matrices)
    full += 0.5 * np.einsum("can,cbn->cnab", details, details)
    _blocks.regularise(B, 0.9, 0.1, matrices)
    full = np.where(np.eye(B), full + 0.1, 0.9 * full)
    assert_allclose(matrices, packed(full), atol=1e-5)

    _blocks.invert(matrices, ridge, field, inside, 3, matrices)
    inverse = np.linalg.inv(full + np.einsum("ca,n,ab->cnab", ridge, field, np.eye(B)))
    assert_allclose(matrices, 3 * inside * packed(inverse), rtol=1e-4, atol=1e-5)


def test_pooling_reflects_at_the_borders():
    frame = Frame((9, 17), np.dtype(float))
    scale = frame.scales[0]
    planes = np.random.default_rng(0).random((1, frame.n), np.float32)
    expected = planes[0, : frame.N].reshape(9, 17)[:-1, :-1].astype(float)
    for _ in range(2):
        padded = np.pad(expected, [(1, 1), (0, 0)], "edge")
        expected = (0.2 * padded[:-2] + 0.6 * expected + 0.2 * padded[2:]).T
    _blocks.diffuse(scale.neighbours, 0.2, scale.inside, planes)
    assert_allclose(planes[0, scale.inside > 0], expected.ravel(), rtol=1e-5)
