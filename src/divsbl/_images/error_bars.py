"""Each pixel's variance, from one draw of the posterior's error."""

import numpy as np
import scipy

from divsbl._typing import Array, Reals

# The prior takes faint texture for flat, so a part of the variance is spread over all pixels.
EVEN_PART = 0.22


def pixel_variances(squares: Reals, pattern: Reals, observed: Array, width: float) -> Reals:
    """Scale `pattern` to the draw's `squares`, in a Gaussian window of deviation `width`.

    All three are shaped like the image. Pixels that are `observed` are averaged apart from the
    others, whose error is far larger.
    """
    variances = np.empty(squares.shape)
    for kind in (observed, ~observed):
        if kind.any():
            drawn, expected = (
                scipy.ndimage.gaussian_filter(values * kind, width, truncate=3)[kind]
                for values in (squares, pattern)
            )
            local = pattern[kind] * (drawn / expected)
            variances[kind] = local + EVEN_PART * (local.mean() - local)
    return variances


def hole_variances(image: Array, observed: Array) -> Reals:
    """What a hole may hide: how much the rest of `image` changes over the distance to its rim.

    The prior learns from its own smooth filling that a hole is flat, so the draw leaves this out.
    """
    depth = scipy.ndimage.distance_transform_edt(~observed) - 2  # the draw covers the rim
    lags, changes = [0], [0.0]
    while lags[-1] < depth.max() and (lag := max(2 * lags[-1], 1)) < max(image.shape):
        lines = (np.moveaxis(image, a, 0) for a, size in enumerate(image.shape) if size > lag)
        lags.append(lag)
        changes.append(np.mean([np.mean(np.abs(x[lag:] - x[:-lag]) ** 2) for x in lines]) / 2)
    return np.asarray(np.interp(depth, lags, changes))
