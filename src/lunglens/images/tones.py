"""Bringing deep pixel values down to 8-bit grey."""

import numpy as np

from lunglens.arrays import Array, Pixels
from lunglens.errors import UnreadableError

SAMPLED_SIDE = 256  # the range is judged on about this many rows and columns


def sample(values: Array) -> Array:
    """Take an even grid of an image's values."""
    step = max(min(values.shape) // SAMPLED_SIDE, 1)
    return values[::step, ::step].ravel()


def reduce(values: Array, factor: int) -> Array:
    """Average whole numbers of up to 16 bits in squares; those at the edges may be smaller."""
    if factor == 1:
        return values
    sums = _sum_rows(_sum_rows(values, factor).T, factor).T
    rows, columns = (_sum_rows(np.ones((side, 1), np.int32), factor) for side in values.shape)
    counts = rows * columns.T
    return np.asarray((sums + counts // 2) // counts, values.dtype, order="C")


def _sum_rows(values: Array, factor: int) -> Array:
    sums: Array = values[::factor].astype(np.int32 if factor <= 128 else np.int64)
    for offset in range(1, factor):
        part = values[offset::factor]
        sums[: len(part)] += part
    return sums


def used_range(values: Array) -> tuple[float, float]:
    """Find the range that the film uses, whatever its container could hold.

    Values far outside the bulk, such as a marker burned in at 65535 on 12-bit data, are left out.
    """
    if not np.isfinite(values).all():
        raise UnreadableError("the image holds values that are not numbers")
    if values.size == 0:
        return 0.0, 0.0
    low, high = np.percentile(values, [2, 98])
    reach = high - low
    kept = values[(values >= low - reach) & (values <= high + reach)]
    return float(kept.min()), float(kept.max())


def stretch(values: Array, low: float, high: float) -> Pixels:
    """Map `low` to black and `high` to white."""
    scaled = (values.astype(np.float32) - low) * (255 / (high - low or 1))
    return np.asarray(scaled.clip(0, 255).round(), np.uint8)


def to_grey(values: Array) -> Pixels:
    """Turn rows x columns of any number type into 8-bit grey."""
    if values.dtype == np.uint8:
        return values
    return stretch(np.nan_to_num(values), *used_range(sample(values)))
