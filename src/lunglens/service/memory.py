"""Keeping freed memory for the next film."""

import ctypes
import os
import platform

# By mallopt's number: the variable that does the same for the decoders, and the value in bytes.
LIMITS = {-1: ("MALLOC_TRIM_THRESHOLD_", 2**26), -3: ("MALLOC_MMAP_THRESHOLD_", 2**25)}


def reuse_large_blocks() -> None:
    """glibc hands them back at once, and faulting the pages in again costs more than the model."""
    if platform.libc_ver()[0] == "glibc":
        for parameter, (variable, size) in LIMITS.items():
            if variable not in os.environ:
                ctypes.CDLL(None).mallopt(parameter, size)
                os.environ[variable] = str(size)
