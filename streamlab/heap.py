"""The C library's heap, where numpy and kernels get their arrays. Only glibc's can be steered."""

import ctypes

_LIBC = ctypes.CDLL(None)
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LARGEST_REUSED_BYTES = 32 << 20


def settle() -> None:
    """Have freed arrays of up to 32 MiB used again, and not given back to the system at once.

    Left alone, glibc starts at 128 KiB and rises towards this limit whenever it frees a larger block. Below it, each
    temporary array is faulted in anew, so a process's speed would depend on what it, or its parent, had done before.
    """
    if hasattr(_LIBC, "mallopt"):
        _LIBC.mallopt(_M_MMAP_THRESHOLD, _LARGEST_REUSED_BYTES)
        _LIBC.mallopt(_M_TRIM_THRESHOLD, 2 * _LARGEST_REUSED_BYTES)


def trim() -> None:
    """Give freed memory back to the system."""
    if hasattr(_LIBC, "malloc_trim"):
        _LIBC.malloc_trim(0)
