"""Resample the evaluation rows, the same way for every model, so that comparisons are paired."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from unskew_engine.arrays import Floats, Mask
from unskew_engine.fairness.gauge import Gauge
from unskew_engine.results import Interval

RESAMPLES = 2000
# Rows are dealt at random into blocks, and blocks are resampled. Sums of blocks vary as sums of
# rows do, and the cost does not grow with the table. A small table has one row per block.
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
        # How often each block is drawn, for the checked part of the rows and for the other.
        self._draws = np.zeros((2, MOST_BLOCKS, RESAMPLES))
        for part, rows in enumerate((checked, ~checked)):
            if blocks := min(int(rows.sum()), MOST_BLOCKS):
                block[rows] = part * MOST_BLOCKS + random.permutation(rows.sum()) % blocks
                drawn = random.integers(blocks, size=(RESAMPLES, blocks), dtype=np.int32)
                drawn += blocks * np.arange(RESAMPLES, dtype=np.int32)[:, None]
                counts = np.bincount(drawn.ravel(), minlength=drawn.size)
                self._draws[part, :blocks] = counts.reshape(RESAMPLES, blocks).T
        self._block = torch.from_numpy(block).to(self._cell_weights.device)

    def totals(self, values: Tensor) -> Resampled:
        sums = self._cell_weights.new_zeros(6, 2 * MOST_BLOCKS)
        sums.index_add_(1, self._block, self._cell_weights * values.T)
        by_part = sums.cpu().view(6, 2, MOST_BLOCKS).transpose(0, 1)
        checked, other = (by_part @ torch.from_numpy(self._draws)).view(2, 3, 2, -1).numpy()
        return Resampled(checked + other, checked)


def interval_of(resampled: Floats) -> Interval:
    low, high = np.nanquantile(resampled, [0.025, 0.975])
    return float(low), float(high)
