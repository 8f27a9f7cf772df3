"""Hill climbing. Every search that improves a pattern one edit at a time uses this."""

from collections.abc import Callable, Iterator
from itertools import count, islice
from typing import Any, TypeVar

from numpy.typing import NDArray

from unskew_engine.arrays import Floats

# A condition stays in a pattern only if the pattern's score is this much lower without it.
WORTH_A_CONDITION = 0.02
Point = TypeVar("Point", bound=NDArray[Any])
"""One candidate, or several along a first axis."""


def climb(
    start: Point,
    value: float,
    neighbours: Callable[[Point], Point],
    score: Callable[[Point], Floats],
    min_gain: float = 0,
    max_steps: int | None = None,
) -> Iterator[tuple[Point, float]]:
    """Gives the start and each later stop, with their scores, so the last is the best.

    It moves to the best neighbour for as long as that raises the score by over `min_gain` of it.
    """
    yield start, value
    for _ in islice(count(), max_steps):
        if len(candidates := neighbours(start)) == 0:
            return
        values = score(candidates)
        if not values.max() > value * (1 + min_gain):
            return
        start, value = candidates[values.argmax()], float(values.max())
        yield start, value
