"""Generated tables of several shapes. Each has one planted cause of two conditions."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

RECIPE = {"label": "y", "favorable": [1]}
PRIVILEGED = [{"column": "group", "op": "=", "value": "a"}]
CAUSE = "group == 'b' and x0 > 1.1"


@dataclass(frozen=True)
class Shape:
    rows: int
    numbers: int
    categories: tuple[int, ...] = ()
    """How many values each further column has."""

    def frames(self, seed=0):
        """Training rows with the cause, and a third as many clean ones, up to a million."""
        train = self._frame(self.rows, [seed, 1])
        refused = train.eval(CAUSE) & (np.random.default_rng(seed).random(self.rows) < 0.9)
        train["y"] = train["y"].mask(refused, 0)
        return train, self._frame(min(self.rows // 3, 1_000_000), [seed, 2])

    def _frame(self, rows, seed):
        truth, random = np.random.default_rng(seed[0]), np.random.default_rng(seed)
        columns = {"group": pd.Categorical.from_codes(random.integers(2, size=rows), ["a", "b"])}
        merit = np.zeros(rows)
        for place in range(self.numbers):
            columns[f"x{place}"] = values = random.normal(size=rows).round(4)
            merit += values * (0.6 if place == 0 else 1.5 * truth.normal() / self.numbers**0.5)
        for place, count in enumerate(self.categories):
            codes = (count * random.random(rows) ** 1.5).astype(np.int32)
            columns[f"c{place}"] = pd.Categorical.from_codes(codes, [f"v{n}" for n in range(count)])
            merit += truth.normal(0, 0.3, count)[codes]
        return pd.DataFrame(columns | {"y": (merit > random.logistic(size=rows)).astype(np.int8)})


def mixed(rows):
    """20 columns."""
    return Shape(rows, 11, (2, 3, 4, 5, 8, 10, 15, 30))


WIDE = {
    "30,000 rows, 25 continuous columns": Shape(30_000, 25),
    "10,000 rows, 200 columns": Shape(10_000, 200),
    "30,000 rows, 5,000 categories": Shape(30_000, 6, (5000, 4, 10)),
}
