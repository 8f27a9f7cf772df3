"""The candidates of one search, with the best that is known about each."""

import numpy as np

from unskew_engine.arrays import Bits, Floats, Ints, Mask
from unskew_engine.options import ExplainOptions
from unskew_engine.search.guide import Guide
from unskew_engine.search.space import COARSE_QUANTILES, count_rows, lengths

# An estimate this close to the accuracy limit may be on the wrong side of it.
ACCURACY_DOUBT = 0.003
SKETCH_WORDS = 64
PATTERNS_PER_CHUNK = 2048


class Pool:
    """Candidates are numbered in order of arrival, and every array has a row for each."""

    def __init__(self, guide: Guide, options: ExplainOptions) -> None:
        self.guide = guide
        self.options = options
        self.patterns: Ints = np.zeros((0, guide.space.width), dtype=np.int32)
        self.sizes: Ints = np.zeros(0, dtype=np.int32)
        self.estimate: Floats = np.zeros(0)
        """Interestingness, as the guide estimated it."""
        self.interestingness: Floats = np.zeros(0)
        """The estimate until a retrain replaces it. Minus infinity for one that is ruled out."""
        self.accuracy_drop: Floats = np.zeros(0)
        self.retrained: Mask = np.zeros(0, dtype=bool)
        self._signatures: Bits = np.zeros(0, dtype=np.uint64)
        self._sets: Bits = np.zeros((4096, -(-guide.rows.rows // 64)), dtype=np.uint64)
        self._multipliers = np.random.default_rng(0).bit_generator.random_raw(self._sets.shape[1])

    def __len__(self) -> int:
        return len(self.patterns)

    @property
    def sets(self) -> Bits:
        return self._sets[: len(self)]

    @property
    def keeps_accuracy(self) -> Mask:
        limit = self.options.max_accuracy_drop + np.where(self.retrained, 1e-9, ACCURACY_DOUBT)
        return self.accuracy_drop <= limit

    def in_support_range(self, sizes: Ints) -> Mask:
        fewest, most = self.guide.row_range
        return (sizes >= fewest) & (sizes <= most)

    def sizes_of(self, patterns: Ints) -> Ints:
        chunks = np.array_split(patterns, len(patterns) // PATTERNS_PER_CHUNK + 1)
        return np.concatenate([count_rows(self.guide.rows.of(chunk)) for chunk in chunks])

    def frequent_conditions(self, quantiles: int = COARSE_QUANTILES) -> Ints:
        conditions = self.guide.space.conditions(quantiles)
        sizes = self.sizes_of(conditions[:, None])
        return conditions[(sizes >= self.guide.row_range[0]) & (sizes < self.guide.rows.rows)]

    def add(self, patterns: Ints) -> Ints:
        """Estimate the patterns with new sets of rows. Returns the candidate for each pattern."""
        sets = self.guide.rows.of(patterns)
        signatures = self._signatures_of(sets)
        shortest_first = np.argsort(lengths(patterns), kind="stable")
        unique, first = np.unique(signatures[shortest_first], return_index=True)
        new = np.sort(shortest_first[first[~np.isin(unique, self._signatures)]])
        self._append(patterns[new], sets[new])
        order = np.argsort(self._signatures, kind="stable")
        return order[np.searchsorted(self._signatures, signatures, sorter=order)]

    def add_wordings(self, patterns: Ints) -> Ints:
        """Like `add`, but another wording of the same rows is a candidate of its own."""
        patterns = np.unique(patterns, axis=0)
        known = (patterns[:, None] == self.patterns).all(axis=2).any(axis=1)
        self._append(patterns[~known], self.guide.rows.of(patterns[~known]))
        return np.nonzero((patterns[:, None] == self.patterns).all(axis=2))[1]

    def best(self, among: Mask) -> Ints:
        """Those that shrink the gap, best first, and the shorter of two equals first."""
        found = np.flatnonzero(
            among & self.in_support_range(self.sizes) & (self.interestingness > 0)
        )
        return found[np.lexsort((lengths(self.patterns[found]), -self.interestingness[found]))]

    def overlaps(self, sets: Bits, sizes: Ints, taken: int) -> Mask:
        """Whether too many of each set's rows lie inside a candidate."""
        inside = count_rows(sets & self.sets[taken])
        too_many: Mask = inside > self.options.max_overlap * sizes + 1e-9
        return too_many

    def _signatures_of(self, sets: Bits) -> Bits:
        signatures: Bits = (sets ^ sets >> np.uint64(29)) @ (self._multipliers | np.uint64(1))
        return signatures

    def _append(self, patterns: Ints, sets: Bits) -> None:
        if len(patterns) == 0:
            return
        impact = self.guide.estimate(patterns)
        sizes = count_rows(sets)
        estimate = impact.responsibility(self.guide.gap) * self.guide.rows.rows / sizes.clip(min=1)
        estimate[np.isnan(estimate)] = -np.inf
        if len(self) + len(sets) > len(self._sets):
            self._sets = np.pad(self._sets, ((0, len(self._sets) + len(sets)), (0, 0)))
        self._sets[len(self) : len(self) + len(sets)] = sets
        self._signatures = np.append(self._signatures, self._signatures_of(sets))
        self.patterns = np.concatenate([self.patterns, patterns])
        self.sizes = np.append(self.sizes, sizes)
        self.estimate = np.append(self.estimate, estimate)
        self.interestingness = np.append(self.interestingness, estimate)
        self.accuracy_drop = np.append(self.accuracy_drop, impact.accuracy_drop)
        self.retrained = np.append(self.retrained, np.zeros(len(sets), dtype=bool))


def similarity(sets: Bits, other: Bits) -> Floats:
    """Jaccard's: shared rows over all rows."""
    shares: Floats = count_rows(sets & other) / count_rows(sets | other).clip(min=1)
    return shares


def varied(sets: Bits, ranked: Ints, count: int, most_similar: float) -> Ints:
    """The first of `ranked` that differ from those before them, judged on a slice of the rows."""
    sketches = sets[ranked, :: max(sets.shape[1] // SKETCH_WORDS, 1)]
    picks: list[int] = []
    while len(ranked) and len(picks) < count:
        picks.append(ranked[0])
        differs = similarity(sketches[1:], sketches[0]) <= most_similar
        ranked, sketches = ranked[1:][differs], sketches[1:][differs]
    return np.array(picks, dtype=np.int64)
