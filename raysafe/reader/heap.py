"""Keep the C allocator from handing each window's memory back to the system."""

from functools import cache

_BLOCK_BYTES = 30 << 20  # glibc adapts only to blocks under 32 MiB.


@cache
def keep_freed_memory() -> None:
    """Once glibc has seen a block freed, it keeps up to twice that size for reuse (mallopt(3)).

    Otherwise every window faults its pages in anew, which is up to a quarter of a task's work.
    The block is never touched, so it costs nothing, under any allocator.
    """
    bytes(_BLOCK_BYTES)
