"""The candidates of one search, with the best that is known about each."""

import numpy as np

from unskew_engine.arrays import Bits, Floats, Ints, Mask
from unskew_engine.search.pattern_estimator import PatternEstimator
from unskew_engine.search.row_sets import count_rows, shared_rows, to_bits
from unskew_engine.search.space import COARSE_QUANTILES, lengths
from unskew_schemas.explain import ExplainOptions

# An estimate this close to a limit on cost may be on the wrong side of it.
COST_DOUBT = 0.003
PATTERNS_PER_CHUNK = 2048


class Pool:
    """Candidates are numbered in order of arrival, and every array has a row for each."""

    def __init__(
        self, estimator: PatternEstimator, options: ExplainOptions, excluded: Mask
    ) -> None:
        """No candidate may overlap the rows of a line of `excluded`."""
        self.excluded = to_bits(excluded)
        self.estimator = estimator
        self.options = options
        self.patterns: Ints = np.zeros((0, estimator.space.width), dtype=np.int32)
        self.sizes: Ints = np.zeros(0, dtype=np.int32)
        self.estimate: Floats = np.zeros(0)
        """Interestingness, as the estimator estimated it."""
        self.interestingness: Floats = np.zeros(0)
        """The estimate until a retrain replaces it. Minus infinity for one that is ruled out."""
        self.accuracy_drop: Floats = np.zeros(0)
        self.auc_drop: Floats = np.zeros(0)
        self.retrained: Mask = np.zeros(0, dtype=bool)
        self._by_hash_of_rows: dict[int, int] = {}
        self._sets: Bits = np.zeros((4096, -(-estimator.rows.rows // 64)), dtype=np.uint64)

    def __len__(self) -> int:
        return len(self.patterns)

    @property
    def sets(self) -> Bits:
        return self._sets[: len(self)]

    @property
    def is_affordable(self) -> Mask:
        slack, options = np.where(self.retrained, 1e-9, COST_DOUBT), self.options
        keeps_accuracy = self.accuracy_drop - slack <= options.max_accuracy_drop
        return keeps_accuracy & (self.auc_drop - slack <= options.max_auc_drop)

    def in_support_range(self, sizes: Ints) -> Mask:
        fewest, most = self.estimator.row_range
        return (sizes >= fewest) & (sizes <= most)

    def sizes_of(self, patterns: Ints) -> Ints:
        chunks = np.array_split(patterns, len(patterns) // PATTERNS_PER_CHUNK + 1)
        return np.concatenate([count_rows(self.estimator.rows.of(chunk)) for chunk in chunks])

    def frequent_conditions(self, quantiles: int = COARSE_QUANTILES) -> Ints:
        conditions = self.estimator.space.conditions(quantiles)
        sizes = self.sizes_of(conditions[:, None])
        return conditions[
            (sizes >= self.estimator.row_range[0]) & (sizes < self.estimator.rows.rows)
        ]

    def add(self, patterns: Ints) -> Ints:
        """Estimate the patterns with new sets of rows. Returns the candidate for each pattern."""
        sets = self.estimator.rows.of(patterns)
        hashes, known = [hash(rows.tobytes()) for rows in sets], self._by_hash_of_rows
        shortest: dict[int, int] = {}
        for place in np.argsort(lengths(patterns), kind="stable").tolist():
            if hashes[place] not in known:
                shortest.setdefault(hashes[place], place)
        new = sorted(shortest.values())
        known |= {hashes[place]: candidate for candidate, place in enumerate(new, len(self))}
        self._append(patterns[new], sets[new])
        return np.array([known[each] for each in hashes], dtype=np.int64)

    def add_wordings(self, patterns: Ints) -> Ints:
        """Like `add`, but another wording of the same rows is a candidate of its own."""
        new = np.unique(patterns, axis=0)
        new = new[~(new[:, None] == self.patterns).all(axis=2).any(axis=1)]
        self._append(new, self.estimator.rows.of(new))
        candidates: Ints = (patterns[:, None] == self.patterns).all(axis=2).argmax(axis=1)
        return candidates

    def best(self, among: Mask) -> Ints:
        """Those that shrink the gap, best first, and the shorter of two equals first."""
        found = np.flatnonzero(
            among & self.in_support_range(self.sizes) & (self.interestingness > 0)
        )
        return found[np.lexsort((lengths(self.patterns[found]), -self.interestingness[found]))]

    def overlaps(self, sets: Bits, taken: Bits) -> Mask:
        """Whether too many of each set's rows lie inside any one of the `taken` sets."""
        limits = self.options.max_overlap * count_rows(sets) + 1e-9
        too_many: Mask = np.zeros(len(sets), dtype=bool)
        for rows in taken:
            too_many |= shared_rows(sets, rows) > limits
        return too_many

    def _append(self, patterns: Ints, sets: Bits) -> None:
        if len(patterns) == 0:
            return
        impact = self.estimator.estimate(patterns)
        sizes = count_rows(sets)
        estimate = (
            impact.responsibility(self.estimator.gap) * self.estimator.rows.rows / sizes.clip(min=1)
        )
        estimate[np.isnan(estimate) | self.overlaps(sets, self.excluded)] = -np.inf
        if len(self) + len(sets) > len(self._sets):
            self._sets = np.pad(self._sets, ((0, len(self._sets) + len(sets)), (0, 0)))
        self._sets[len(self) : len(self) + len(sets)] = sets
        self.patterns = np.concatenate([self.patterns, patterns])
        self.sizes = np.append(self.sizes, sizes)
        self.estimate = np.append(self.estimate, estimate)
        self.interestingness = np.append(self.interestingness, estimate)
        self.accuracy_drop = np.append(self.accuracy_drop, impact.accuracy_drop)
        self.auc_drop = np.append(self.auc_drop, impact.auc_drop)
        self.retrained = np.append(self.retrained, np.zeros(len(sets), dtype=bool))
