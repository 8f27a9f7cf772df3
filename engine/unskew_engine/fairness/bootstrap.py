"""Resample the evaluation rows, the same way for every model, so that comparisons are paired."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from unskew_engine.arrays import Floats, Mask
from unskew_engine.fairness.gauge import Gauge
from unskew_schemas.base import Interval

RESAMPLES = 2000
# People are dealt at random into blocks, and blocks are resampled. Sums of blocks vary as sums of
# people do, and the cost does not grow with the table. A small table has one person per block.
MOST_BLOCKS = 512


@dataclass(frozen=True)
class Resampled:
    """Weighted sums, shaped [outcome, group, resample]."""

    overall: Floats
    checked: Floats


class Bootstrap:
    def __init__(self, gauge: Gauge, checked: Mask, seed: int) -> None:
        random = np.random.default_rng([seed, 1])
        self._cell_weights = gauge.cell_weights[torch.float64]
        block = np.zeros(len(checked), dtype=np.int64)
        self._draws = []
        for part, rows in enumerate((checked, ~checked)):
            person = np.arange(rows.sum())
            if entities := gauge.rows.entities:
                person = np.unique(entities.codes[rows], return_inverse=True)[1]
            people = int(person.max(initial=-1)) + 1
            block[rows] = part * MOST_BLOCKS + random.permutation(people)[person] % MOST_BLOCKS
            self._draws.append(_draws(min(people, MOST_BLOCKS), seed, part))
        self._block = torch.from_numpy(block).to(self._cell_weights.device)

    def totals(self, values: Tensor) -> Resampled:
        sums = self._cell_weights.new_zeros(6, 2 * MOST_BLOCKS)
        sums.index_add_(1, self._block, self._cell_weights * values.T)
        checked, other = (
            (part[:, : len(draws)] @ draws).reshape(3, 2, RESAMPLES)
            for part, draws in zip(np.hsplit(sums.cpu().numpy(), 2), self._draws, strict=True)
        )
        return Resampled(checked + other, checked)


@lru_cache(maxsize=4)
def _draws(blocks: int, seed: int, part: int) -> Floats:
    """How often each block is drawn in each resample."""
    random = np.random.default_rng([seed, 2, part])
    drawn = random.integers(max(blocks, 1), size=(blocks, RESAMPLES)) * RESAMPLES
    counts = np.bincount((drawn + np.arange(RESAMPLES)).ravel(), minlength=drawn.size)
    return counts.reshape(blocks, RESAMPLES).astype(np.float64)


def interval_of(resampled: Floats, estimate: float) -> Interval:
    """Stretched to the estimate, which a fold such as the absolute value can leave outside."""
    low, high = np.nanquantile(resampled, [0.025, 0.975])
    return float(min(low, estimate)), float(max(high, estimate))
