"""Clearing stray patches, such as a dark armpit, from a lung mask.

A mask is held as the bits of one integer, row after row. That finds its connected patches in
microseconds, where loading OpenCV for it would slow every cold start.
"""

from collections.abc import Iterator

import numpy as np

from lunglens.arrays import Flags, Floats

CLEARED = -2.0  # a logit that is well outside the lungs
LEAST_SECOND = 0.1  # of the largest patch; a smaller second one is no lung


def keep_two_lungs(logits: Floats) -> Floats:
    """Keep the two largest patches, with the soft edge around them."""
    stride = logits.shape[1] + 1  # an empty column parts each row from the next
    inside = _to_bits(logits > 0)
    first, second, *_ = [*sorted(_patches(inside, stride), key=int.bit_count, reverse=True), 0, 0]
    lungs = first | second if second.bit_count() >= LEAST_SECOND * first.bit_count() else first
    edge = _grown(_grown(lungs, stride), stride) & ~inside
    return np.where(_to_flags(lungs | edge, logits.shape), logits, np.minimum(logits, CLEARED))


def _patches(mask: int, stride: int) -> Iterator[int]:
    while mask:
        patch = mask & -mask  # the first cell
        while (larger := _grown(patch, stride) & mask) != patch:
            patch = larger
        yield patch
        mask ^= patch


def _grown(cells: int, stride: int) -> int:
    return cells | cells << 1 | cells >> 1 | cells << stride | cells >> stride


def _to_bits(flags: Flags) -> int:
    return int.from_bytes(np.packbits(np.column_stack((flags, np.zeros(len(flags), bool)))).data)


def _to_flags(bits: int, shape: tuple[int, ...]) -> Flags:
    rows, stride = shape[0], shape[1] + 1
    length = (rows * stride + 7) // 8
    packed = np.frombuffer((bits % 256**length).to_bytes(length), np.uint8)
    return np.unpackbits(packed, count=rows * stride).reshape(rows, stride)[:, :-1].view(bool)
