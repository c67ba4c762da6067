"""Keeping freed memory for the next film, in the processes that are lunglens's own."""

import ctypes
import platform

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # mallopt(3)
FILMS, BATCHES = 2**25, 2**29  # bytes


def reuse_large_blocks(size: int = FILMS) -> None:
    """glibc hands them back at once, and faulting the pages in again costs more than the model."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 2 * size)
        ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, size)
