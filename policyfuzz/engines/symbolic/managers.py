"""Start OxiDD so that it cannot end the process: it aborts where it cannot get the memory that it asks for."""

from __future__ import annotations

import mmap
import os

from oxidd.bdd import BDDManager

FEWEST_NODES = 1 << 16
MOST_NODES = 1 << 24
MOST_BITS = 12_000  # OxiDD recurses once for each level, and each bit has up to two
_STACK_BYTES = 64 << 20  # ample for that depth; OxiDD's own default is 1 GiB
_BYTES_PER_NODE = 56  # with its tables, which double as they grow
_THREAD_BYTES = 160 << 20  # the C library's heaps for OxiDD's two threads, and the stack of the second


def new_manager(nodes: int) -> tuple[BDDManager, int]:
    """A manager and its capacity, which is less than `nodes` if the process may not have that much memory."""
    stack = os.environ.setdefault("OXIDD_STACK_SIZE", str(_STACK_BYTES))
    if not stack.isdecimal():  # OxiDD would panic
        stack = os.environ["OXIDD_STACK_SIZE"] = str(_STACK_BYTES)
    while not _could_allocate(int(stack) + _THREAD_BYTES + nodes * _BYTES_PER_NODE):
        nodes //= 2
        if nodes < FEWEST_NODES:
            raise MemoryError
    return BDDManager(nodes, max(1 << 14, nodes // 4), 1), nodes


def _could_allocate(size: int) -> bool:
    try:
        mmap.mmap(-1, size).close()  # never touched, so it costs nothing
    except OSError:
        return False
    return True
