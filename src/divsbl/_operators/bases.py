"""The named bases, for an x of any shape: x = basis @ c, with both flat and in C order."""

import math
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import scipy

from divsbl._errors import needs_extra
from divsbl._operators.base import Operator
from divsbl._typing import Array, Reals

DEFAULT_WAVELET = "sym4"


class Band(NamedTuple):
    """The coefficients ``c[start : start + prod(shape)]`` of one level and orientation."""

    start: int
    shape: tuple[int, ...]
    parent: int  # the band of the same orientation one level coarser, or -1


class Basis(Operator):
    """A real, square transform along every axis of an array of shape `sides`."""

    spread_is_exact = True

    def __init__(self, sides: tuple[int, ...]) -> None:
        self.sides, self.is_complex = sides, False
        self.shape = (math.prod(sides), math.prod(sides))


class Dct(Basis):
    """The orthonormal cosines of the DCT-II."""

    def product(self, x: Array, adjoint: bool) -> Array:
        transform = scipy.fft.dctn if adjoint else scipy.fft.idctn
        arrays, axes = x.T.reshape(-1, *self.sides), range(1, len(self.sides) + 1)
        return np.asarray(transform(arrays, axes=axes, norm="ortho").reshape(-1, len(x)).T)

    def spread(self, variances: Reals) -> Reals:
        """Exact, because a squared cosine is a constant plus the cosine of twice the frequency."""
        v = variances.reshape(*self.sides, -1)
        for axis, n in enumerate(self.sides):
            v = np.moveaxis(v, axis, -1)
            # sum_k v_k cos(2 pi k (i + 1/2) / n) over k > 0, as an FFT
            turned = v * np.exp(-1j * np.pi * np.arange(n) / n)
            waves = scipy.fft.fft(turned).real - v[..., :1]
            v = np.moveaxis((v.sum(axis=-1, keepdims=True) + waves) / n, -1, axis)
        return np.maximum(v.reshape(variances.shape), 0)


class Wavelet(Basis):
    """A periodic wavelet transform, which is orthonormal if its filters are.

    Each level splits the last approximation in two along every axis that is still long enough.
    An odd sample left over joins the approximation as it is, so any length is exact.
    """

    def __init__(self, sides: tuple[int, ...], name: str) -> None:
        super().__init__(sides)
        with needs_extra("wavelet"):
            import pywt
        name = DEFAULT_WAVELET if name == "wavelet" else name
        if name not in pywt.wavelist(kind="discrete"):
            raise ValueError(
                "basis must be 'edges', 'dct', 'wavelet', the name of a discrete wavelet in "
                f"PyWavelets such as 'haar' or 'db4', or a matrix or operator; not {name!r}."
            )
        wavelet = pywt.Wavelet(name)
        depths = [max(pywt.dwt_max_level(n, wavelet), 1) if n > 1 else 0 for n in sides]

        # From the finest level down: the matrix that makes each axis from its two halves.
        self.levels: list[dict[int, Any]] = []
        # The bands lie in one array of shape `sides`, each coarser level in the first corner.
        self.corners: list[tuple[slice, ...]] = []
        tiles: list[dict[tuple[int, ...], tuple[slice, ...]]] = []
        for level in range(max(depths)):
            axes = [axis for axis, depth in enumerate(depths) if level < depth]
            self.levels.append({axis: _synthesis(sides[axis], wavelet) for axis in axes})
            self.corners.append(tuple(slice(n) for n in sides))
            half = tuple((n + 1) // 2 if axis in axes else n for axis, n in enumerate(sides))
            kinds = product(*((0, 1) if axis in axes else (0,) for axis in range(len(sides))))
            parts = [(slice(h), slice(h, n)) for h, n in zip(half, sides, strict=True)]
            tiles.append({kind: _pick(parts, kind) for kind in kinds if any(kind)})
            sides = half
        tiles.append({(0,) * len(sides): tuple(slice(n) for n in sides)})

        self.tiles: list[tuple[int, tuple[slice, ...]]] = []  # each band's level and place
        bands: list[Band] = []
        start, parents = 0, dict[tuple[int, ...], int]()
        for level in reversed(range(len(tiles))):
            for kind, tile in tiles[level].items():
                shape = tuple(part.stop - (part.start or 0) for part in tile)
                bands.append(Band(start, shape, parents.get(kind, -1)))
                self.tiles.append((level, tile))
                start, parents[kind] = start + math.prod(shape), len(bands) - 1
        self.bands = tuple(bands)

    def product(self, x: Array, adjoint: bool) -> Array:
        count = x.shape[1]
        levels = list(zip(self.corners, self.levels, strict=True))
        if adjoint:
            array = np.array(x, float, order="C").reshape(*self.sides, count)
            for corner, matrices in levels:
                array[corner] = _along_axes({k: S.T for k, S in matrices.items()}, array[corner])
            return np.concatenate([array[tile].reshape(-1, count) for _, tile in self.tiles])
        array = np.empty((*self.sides, count))
        for band, (_, tile) in zip(self.bands, self.tiles, strict=True):
            array[tile] = _unflatten(x, band)
        for corner, matrices in reversed(levels):
            array[corner] = _along_axes(matrices, array[corner])
        return array.reshape(-1, count)

    def spread(self, variances: Reals) -> Reals:
        """Exact: a band's functions are products of one function along each axis."""
        total = np.zeros((*self.sides, variances.shape[1]))
        # For each axis, the functions of the level at hand: its approximations, then its details.
        functions = [scipy.sparse.eye_array(n, format="csc") for n in self.sides]
        for level, matrices in enumerate([*self.levels, {}]):
            for axis, S in matrices.items():
                functions[axis] = functions[axis][:, : S.shape[0]] @ S
            for band, (depth, tile) in zip(self.bands, self.tiles, strict=True):
                if depth == level:
                    squares = map(_squared_columns, functions, tile)
                    total += _along_axes(dict(enumerate(squares)), _unflatten(variances, band))
        return total.reshape(variances.shape)


def named_basis(name: str, sides: tuple[int, ...]) -> Basis:
    return Dct(sides) if name == "dct" else Wavelet(sides, name)


def _synthesis(n: int, wavelet: Any) -> Any:
    """The sparse (n, n) matrix that makes a signal from its approximation and its detail."""
    pairs, taps = n // 2, wavelet.rec_len
    rows = (2 * np.arange(pairs)[:, None] + np.arange(taps) - taps // 2 + 1) % (2 * pairs)
    odd = np.arange(2 * pairs, n)
    values = np.tile(wavelet.rec_lo, pairs), np.ones(len(odd)), np.tile(wavelet.rec_hi, pairs)
    counts = np.repeat([0, taps, 1, taps], [1, pairs, len(odd), pairs])
    places = np.concatenate([rows.ravel(), odd, rows.ravel()])
    return scipy.sparse.csc_array((np.concatenate(values), places, counts.cumsum()), (n, n))


def _squared_columns(F: Any, part: slice) -> Any:
    """``F[:, part] ** 2`` for a CSC array with no duplicates, without the sort that SciPy does."""
    starts = F.indptr[part.start : part.stop + 1]
    entries = slice(starts[0], starts[-1])
    arrays = F.data[entries] ** 2, F.indices[entries], starts - starts[0]
    return scipy.sparse.csc_array(arrays, (F.shape[0], len(starts) - 1))


def _pick(parts: list[tuple[slice, slice]], kind: tuple[int, ...]) -> tuple[slice, ...]:
    return tuple(halves[which] for halves, which in zip(parts, kind, strict=True))


def _unflatten(c: Array, band: Band) -> Array:
    return c[band.start : band.start + math.prod(band.shape)].reshape(band.shape + c.shape[1:])


def _along_axes(matrices: dict[int, Any], array: Array) -> Array:
    """Apply each sparse matrix along its axis."""
    for axis, matrix in matrices.items():
        front = np.moveaxis(array, axis, 0)
        flat = matrix @ front.reshape(len(front), -1)
        array = np.moveaxis(flat.reshape(-1, *front.shape[1:]), 0, axis)
    return array
