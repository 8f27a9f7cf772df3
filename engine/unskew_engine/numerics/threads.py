"""Spread independent pieces of work over the cores.

One piece per thread beats torch's threading inside each small operation, and it makes a piece's
result independent of the number of cores.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import torch

Piece = TypeVar("Piece")
Outcome = TypeVar("Outcome")


def in_parallel(work: Callable[[Piece], Outcome], pieces: Iterable[Piece]) -> list[Outcome]:
    """Not to be nested: the inner call would wait for threads that the outer one holds."""
    return list(_pool(torch.get_num_threads()).map(work, pieces))


def batches(count: int, size: int) -> list[slice]:
    """At most `size` items each, and an even number of them so that two cores stay busy."""
    pieces = min(count, 2 * -(-count // (2 * size)))
    return [slice(i * count // pieces, (i + 1) * count // pieces) for i in range(pieces)]


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, "unskew-engine", _use_one_thread)


def _use_one_thread() -> None:
    # Under OpenMP the count belongs to the calling thread. Reading it first makes torch set this
    # thread up now, not later and over the top of our choice.
    torch.get_num_threads()
    torch.set_num_threads(1)
