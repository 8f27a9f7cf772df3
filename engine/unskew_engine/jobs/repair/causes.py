"""Find subgroups of one group whose labels stand out. A repair starts with those.

A subgroup stands out when a model trained without it is surprised by its labels, and is not
surprised by those of the same kind of rows in the other group.
"""

import numpy as np
from torch import Tensor

from unskew_engine.arrays import Bits, Floats, Ints
from unskew_engine.errors import InputError
from unskew_engine.influence.expansion import expansion_of
from unskew_engine.influence.steps import parameter_step
from unskew_engine.metrics.evaluation import groups_of
from unskew_engine.metrics.rates import PRIVILEGED, PROTECTED
from unskew_engine.models.model import Model
from unskew_engine.numerics.threads import batches, in_parallel
from unskew_engine.retraining.batched import retrainer_for
from unskew_engine.search.climb import climb
from unskew_engine.search.neighbours import added_or_swapped, moved, shortened
from unskew_engine.search.row_sets import (
    RowSets,
    count_rows,
    shared_rows,
    similarity,
    to_bits,
    varied,
)
from unskew_engine.search.space import PatternSpace, lengths, unpack
from unskew_schemas.edits import Edit
from unskew_schemas.gaps import GapOptions

MIN_SUPPORT = 0.02
# The rest of the group has to show what is usual for it.
MAX_OF_ITS_GROUP = 0.4
# The share of a pattern's rows that must lie in one group.
PURITY = 0.95
# A cause shifts the log-odds of its labels by this much, and by this many standard errors.
MIN_SHIFT = 1.0
MIN_Z = 5
CONDITION_PENALTY = 0.05
NEARLY_ALL = 0.87
MAX_SCORED = 600
MAX_EDITS = 48
STARTS = 3
MAX_CLIMBS = 6


def find_causes(model: Model, space: PatternSpace, gap: float, options: GapOptions) -> list[Ints]:
    """`space` must not have the label."""
    try:
        groups = groups_of(model.training.distinct.table, options)
    except InputError:
        return []
    return _Finder(model, space, groups, gap).causes()


class _Finder:
    def __init__(self, model: Model, space: PatternSpace, groups: Ints, gap: float) -> None:
        rows = model.training.distinct
        self._space, self._rows = space, RowSets(space, rows.table)
        self._expansion, self._retrainer = expansion_of(model), retrainer_for(model, rows.table)
        self._scores = self._expansion.linearise(rows.table)[0].float()
        self._groups = to_bits(np.stack([groups == PRIVILEGED, groups == PROTECTED]))
        self._sign = np.sign(gap)
        tensor = self._scores.new_tensor
        self._weights, self._labels = tensor(rows.weights[:, None]), tensor(rows.favorable[:, None])
        # In rows of average weight, so that survey weights give no false certainty.
        self._counts = self._weights * float(model.training.table.rows / rows.weights.sum())
        self._conditions = space.conditions()
        sizes = count_rows(self._rows.of(self._conditions[:, None]))
        self._conditions = self._conditions[
            (sizes >= MIN_SUPPORT * rows.table.rows) & (sizes < rows.table.rows)
        ]

    def causes(self) -> list[Ints]:
        space, conditions = self._space, self._conditions
        if len(conditions) == 0:
            return []
        pure = conditions[self._side(self._rows.of(conditions[:, None])) != 0]
        patterns = space.padded(pure[:, None])
        if space.width > 1 and len(pure):
            pairs = np.stack(np.meshgrid(pure[:20], conditions), axis=-1).reshape(-1, 2)
            pairs = pairs[unpack(pairs[:, 0])[0] != unpack(pairs[:, 1])[0]]
            patterns = np.concatenate([patterns, self._likeliest(space.padded(pairs), MAX_SCORED)])
        patterns = patterns[self._eligible(patterns)]
        if len(patterns) == 0:
            return []
        values = self._values(patterns)
        ranked = np.argsort(-values, kind="stable")[: np.sum(values > MIN_Z / 2)]
        starts = varied(self._rows.of(patterns), ranked, STARTS, 0.5)
        found = sorted(
            (self._climb(patterns[at], values[at]) for at in starts), key=lambda each: -each[1]
        )

        causes: list[Ints] = []
        for pattern, _ in found:
            # One corrupted subgroup makes its neighbours look odd, so each is judged without it.
            rows = self._rows.of(np.stack([pattern, *causes]))
            known = np.bitwise_or.reduce(rows[1:], initial=0)
            shift, z = self._surprise(pattern[None], causes)
            is_new = shared_rows(rows, known)[0] <= 0.2 * count_rows(rows)[0]
            if is_new and shift[0] >= MIN_SHIFT and z[0] >= MIN_Z:
                causes.append(pattern)
        return causes

    def _climb(self, pattern: Ints, value: float) -> tuple[Ints, float]:
        def edits(pattern: Ints) -> Ints:
            large = added_or_swapped(pattern, self._conditions)
            large = large[similarity(self._rows.of(large), self._rows.of(pattern[None])[0]) >= 0.3]
            small = [shortened(self._space, pattern), moved(self._space, pattern)]
            found = np.concatenate([*small, self._likeliest(large, MAX_EDITS)])
            return found[self._eligible(found)]

        *_, (pattern, value) = climb(pattern, value, edits, self._values, 0.001, MAX_CLIMBS)
        return self._plainest(pattern), value

    def _plainest(self, pattern: Ints) -> Ints:
        """Without conditions that keep out few rows. Those few would decide what looks usual."""
        shorter = shortened(self._space, pattern)
        if len(shorter := shorter[self._eligible(shorter)]):
            alike = similarity(self._rows.of(shorter), self._rows.of(pattern[None])[0])
            if alike.max() >= NEARLY_ALL:
                return self._plainest(shorter[alike.argmax()])
        return pattern

    def _values(self, patterns: Ints) -> Floats:
        shift, z = self._surprise(patterns)
        # A large group that is a little off is no subgroup with bad labels.
        values: Floats = (
            z * np.clip(shift / MIN_SHIFT, 0, 1) * (1 - CONDITION_PENALTY) ** lengths(patterns)
        )
        return values

    def _surprise(self, patterns: Ints, known: list[Ints] | None = None) -> tuple[Floats, Floats]:
        """The shift in log-odds and its z-score, both positive where they widen the gap.

        By a Newton step or, given the `known` causes, by a retrain without them too.
        """

        def measure(part: slice) -> Floats:
            sets = self._rows.of(patterns[part])
            side = self._side(sets)
            inside = self._rows.indicators(sets, self._weights.device)
            if known is None:
                step = parameter_step(self._expansion, inside * self._weights, "newton")
                scores = self._expansion.jacobian @ step + self._scores
            else:
                edit = Edit.removing(*map(self._space.predicates, [patterns[0], *known]))
                scores = self._scores.new_tensor(self._retrainer.run([edit]).T)
            chance = scores.sigmoid_()
            alike = self._rows.indicators(self._counterparts(patterns[part], side), inside.device)
            (own, information), (other, _) = (self._shift(rows, chance) for rows in (inside, alike))
            shift = self._sign * side * own - np.maximum(self._sign * side * other, 0)
            return np.stack([shift, shift * np.sqrt(information)])

        shift, z = np.nan_to_num(np.hstack(in_parallel(measure, batches(len(patterns), 32))))
        return shift, z

    def _shift(self, rows: Tensor, chance: Tensor) -> tuple[Floats, Floats]:
        """How far the rows' labels lie above their chances in log-odds, and its precision."""
        counted = rows * self._counts
        total, observed, expected, information = (
            (counted * each).sum(dim=0).cpu().numpy().astype(np.float64)
            for each in (1, self._labels, chance, chance * (1 - chance))
        )
        # A few imagined rows of each label keep a handful of real ones from being surprising.
        shift = np.log(
            (observed + 3) / (total - observed + 3) / (expected + 3) * (total - expected + 3)
        )
        return shift, information

    def _likeliest(self, patterns: Ints, count: int) -> Ints:
        """By the fitted model's own surprise, which is cheap and misses what it has learned."""
        patterns = patterns[self._eligible(patterns)]
        if len(patterns) <= count:
            return patterns
        chance = self._scores.sigmoid()
        by_row = ((self._labels - chance) * self._counts, chance * (1 - chance) * self._counts)

        def z_scores(part: slice) -> Floats:
            sets = self._rows.of(patterns[part])
            inside = self._rows.indicators(sets, chance.device)
            residual, variance = ((each.T @ inside)[0].cpu().numpy() for each in by_row)
            return np.asarray(self._sign * self._side(sets) * residual / np.sqrt(variance + 1))

        scores = np.concatenate(in_parallel(z_scores, batches(len(patterns), 64)))
        return patterns[np.argsort(-scores, kind="stable")[:count]]

    def _counterparts(self, patterns: Ints, side: Ints) -> Bits:
        """The other group's rows that meet the conditions which do not just pick a group."""
        picks_group = (
            self._side(self._rows.of(patterns.reshape(-1, 1))).reshape(patterns.shape) != 0
        )
        rest = -np.sort(-np.where(picks_group, 0, patterns), axis=1)
        counterparts: Bits = self._rows.of(rest) & self._groups[(side > 0).astype(int)]
        return counterparts

    def _side(self, sets: Bits) -> Ints:
        """1 for rows of the privileged group, -1 for the protected one's, and 0 for a mix."""
        privileged, protected = (
            shared_rows(sets, each) > PURITY * count_rows(sets) for each in self._groups
        )
        side: Ints = privileged.astype(int) - protected
        return side

    def _eligible(self, patterns: Ints) -> Ints:
        """The positions of those within the support range that lie in one group."""
        if len(patterns) == 0:
            return np.zeros(0, dtype=int)
        sets = self._rows.of(patterns)
        sizes, side = count_rows(sets), self._side(sets)
        most = MAX_OF_ITS_GROUP * count_rows(self._groups)[(side < 0).astype(int)]
        return np.flatnonzero(
            (side != 0) & (sizes >= MIN_SUPPORT * self._rows.rows) & (sizes <= most)
        )
