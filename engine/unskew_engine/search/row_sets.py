"""Sets of a table's rows, one bit per row."""

from typing import Any

import numba
import numpy as np
import torch
from numba.extending import intrinsic
from torch import Tensor

from unskew_engine.arrays import Bits, Floats, Ints, Mask
from unskew_engine.search.space import PatternSpace, unpack
from unskew_engine.tables.table import Table

SKETCH_WORDS = 64


class RowSets:
    """The rows of one table that patterns cover."""

    def __init__(self, space: PatternSpace, table: Table) -> None:
        self.rows = table.rows
        self.bins = space.bins_of(table)
        # Per column and bin, the rows below that bin. The first two are for padding.
        sets = [to_bits(np.array([[False], [True]]).repeat(table.rows, axis=1))]
        for bins, count in zip(self.bins, space.value_bins, strict=True):
            sets.append(to_bits(bins < np.arange(count + 2, dtype=np.uint8)[:, None]))
        self._below = np.concatenate(sets)
        self._offsets = np.cumsum([0, *map(len, sets)])

    def of(self, patterns: Ints) -> Bits:
        column, first, last = unpack(np.ascontiguousarray(patterns))
        offset = self._offsets[column + 1]
        covered: Bits = np.empty((len(patterns), self._below.shape[1]), dtype=np.uint64)
        _intersect_ranges(self._below, offset + first, offset + last + 1, covered)
        return covered

    def indicators(self, sets: Bits, device: torch.device) -> Tensor:
        """Ones and zeros, shaped [rows, patterns]. Only the packed bits travel to the device."""
        # torch has vector instructions for shifting words of this size, and none for bytes.
        packed = torch.from_numpy(sets.view(np.int32)).to(device).T.contiguous()
        shifts = torch.arange(32, dtype=torch.int32, device=device)[:, None]
        bits = (packed[:, None, :] >> shifts).bitwise_and_(1)
        return bits.reshape(-1, len(sets))[: self.rows].float()


def to_bits(masks: Mask) -> Bits:
    packed = np.packbits(masks, axis=1, bitorder="little")
    return np.pad(packed, ((0, 0), (0, -packed.shape[1] % 8))).view(np.uint64)


def count_rows(sets: Bits) -> Ints:
    return shared_rows(sets, np.full(sets.shape[1], ~np.uint64(0)))


def shared_rows(sets: Bits, other: Bits) -> Ints:
    """How many rows each of `sets` has in common with one other set."""
    counts: Ints = np.empty(len(sets), dtype=np.int32)
    _count_shared(np.ascontiguousarray(sets), np.ascontiguousarray(other), counts)
    return counts


def sums_over(sets: Bits, values: Floats) -> Floats:
    """The sum of the values of each set's rows."""
    sums = np.zeros(len(sets))
    _add_members(sets, values, sums)
    return sums


def similarity(sets: Bits, other: Bits) -> Floats:
    """Jaccard's: shared rows over all rows."""
    shared = shared_rows(sets, other)
    shares: Floats = shared / np.maximum(count_rows(sets) + count_rows(other[None]) - shared, 1)
    return shares


def varied(sets: Bits, ranked: Ints, count: int, most_similar: float) -> Ints:
    """The first of `ranked` that differ from those before them, judged on a slice of the rows."""
    sketches = np.ascontiguousarray(sets[ranked, :: max(sets.shape[1] // SKETCH_WORDS, 1)])
    is_open = np.ones(len(ranked), dtype=bool)
    picks: list[int] = []
    while is_open.any() and len(picks) < count:
        pick = is_open.argmax()
        picks.append(ranked[pick])
        is_open &= similarity(sketches, sketches[pick]) <= most_similar
        is_open[pick] = False
    return np.array(picks, dtype=np.int64)


@numba.njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _intersect_ranges(below: Bits, starts: Ints, ends: Ints, covered: Bits) -> None:
    for pattern in range(len(starts)):
        rows = covered[pattern]
        for word in range(len(rows)):
            rows[word] = ~np.uint64(0)
        for place in range(starts.shape[1]):
            before, through = below[starts[pattern, place]], below[ends[pattern, place]]
            for word in range(len(rows)):
                rows[word] &= through[word] & ~before[word]


@numba.njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _count_shared(sets: Bits, other: Bits, counts: Ints) -> None:
    for place in range(len(sets)):
        count = np.uint64(0)
        for word in range(len(other)):
            count += _ones(sets[place, word] & other[word])
        counts[place] = count


@numba.njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _add_members(sets: Bits, values: Floats, sums: Floats) -> None:
    one = np.uint64(1)
    for place in range(len(sets)):
        total = 0.0
        for word in range(sets.shape[1]):
            left = sets[place, word]
            while left:
                zeros_before_lowest = _ones(~left & (left - one))
                total += values[np.uint64(64 * word) + zeros_before_lowest]
                left &= left - one
        sums[place] = total


@intrinsic  # type: ignore[untyped-decorator]
def _ones(_: Any, word: Any) -> Any:
    """The processor's bit count, which numba does not offer."""
    return word(word), lambda context, builder, signature, words: builder.ctpop(words[0])
