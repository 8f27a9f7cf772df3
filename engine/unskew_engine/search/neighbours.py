"""The patterns one edit away from a pattern."""

import numpy as np

from unskew_engine.arrays import Ints
from unskew_engine.search.space import PatternSpace, in_order, pack, unpack

THRESHOLD_MOVES = np.array([-8, -4, -2, -1, 1, 2, 4, 8])


def neighbours(space: PatternSpace, pattern: Ints, conditions: Ints) -> Ints:
    edits = shortened(space, pattern), moved(space, pattern), added_or_swapped(pattern, conditions)
    return np.concatenate(edits)


def shortened(space: PatternSpace, pattern: Ints) -> Ints:
    """Drop one condition, or one end of a range."""
    edits = [_replaced(pattern, at, np.zeros(1, np.int32)) for at in _places(pattern) or [0]]
    for place, column, first, last in _number_conditions(space, pattern):
        top = space.value_bins[column] - 1
        if first > 0 and last < top:
            open_ended = pack(column, np.array([0, first]), np.array([last, top]))
            edits.append(_replaced(pattern, place, open_ended))
    shorter = np.concatenate(edits)
    return shorter[shorter[:, 0] > 0]


def moved(space: PatternSpace, pattern: Ints) -> Ints:
    """Move one threshold by a few fine bins."""
    edits: list[Ints] = [np.zeros((0, len(pattern)), dtype=np.int32)]
    for place, column, first, last in _number_conditions(space, pattern):
        top = space.value_bins[column] - 1
        firsts = np.append(first + THRESHOLD_MOVES, np.full_like(THRESHOLD_MOVES, first))
        lasts = np.append(np.full_like(THRESHOLD_MOVES, last), last + THRESHOLD_MOVES)
        valid = (firsts >= 0) & (firsts <= lasts) & (lasts <= top) & (lasts - firsts < top)
        edits.append(_replaced(pattern, place, pack(column, firsts[valid], lasts[valid])))
    return np.concatenate(edits)


def added_or_swapped(pattern: Ints, conditions: Ints) -> Ints:
    """Put one of `conditions` in place of a condition, or in the first free place."""
    columns, used = unpack(conditions)[0], unpack(pattern)[0]
    places = range(min(len(_places(pattern)) + 1, len(pattern)))
    return np.concatenate(
        [
            _replaced(pattern, place, conditions[~np.isin(columns, np.delete(used, place))])
            for place in places
        ]
    )


def _places(pattern: Ints) -> range:
    return range(np.count_nonzero(pattern))


def _number_conditions(space: PatternSpace, pattern: Ints) -> list[tuple[int, int, int, int]]:
    return [
        (place, column, first, last)
        for place, column, first, last in zip(_places(pattern), *unpack(pattern), strict=False)
        if space.is_numeric[column] and first < space.value_bins[column]
    ]


def _replaced(pattern: Ints, place: int, conditions: Ints) -> Ints:
    edited = np.tile(pattern, (len(conditions), 1))
    edited[:, place] = conditions
    return in_order(edited)
