"""Spread independent pieces of work over the cores.

One piece per thread beats torch's threading inside each small operation, and it makes a piece's
result independent of the number of cores.
"""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from math import ceil
from typing import TypeVar

import torch

from unskew_engine.progress import Interrupted, allowance, interrupt

Piece = TypeVar("Piece")
Outcome = TypeVar("Outcome")
THREAD_NAME = "unskew-engine"
VECTOR_WIDTH = 8
# With less work than this, threads lose more time on Python's global lock than they save.
MIN_CELLS_TO_SHARE = 100_000


def in_parallel(work: Callable[[Piece], Outcome], pieces: Iterable[Piece]) -> list[Outcome]:
    def unless_interrupted(piece: Piece) -> Outcome:
        if interrupt.is_set():
            raise Interrupted
        return work(piece)

    # A call from inside the pool would wait for the very threads that its caller holds.
    if threading.current_thread().name.startswith(THREAD_NAME):
        return list(map(unless_interrupted, pieces))
    if (threads := allowance.threads) and threads != torch.get_num_threads():
        torch.set_num_threads(threads)
    return list(_pool(torch.get_num_threads()).map(unless_interrupted, pieces))


def batches(count: int, size: int, cells_each: int = MIN_CELLS_TO_SHARE) -> list[slice]:
    """At most `size` items each. If a second core would pay, they split evenly over two."""
    shares = 2 if count * cells_each >= MIN_CELLS_TO_SHARE else 1
    size = max(size - size % VECTOR_WIDTH if size > VECTOR_WIDTH else size, 1)
    rounds = max(ceil(count / (size * shares)), 1)
    size = max(ceil(count / (rounds * shares)), 1)
    return [slice(start, start + size) for start in range(0, count, size)]


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, THREAD_NAME, _use_one_thread)


def _use_one_thread() -> None:
    # OpenMP keeps a thread count for each calling thread. Torch initialises it on first use, which
    # would overwrite our setting, so read it first to make that happen now.
    torch.get_num_threads()
    torch.set_num_threads(1)
