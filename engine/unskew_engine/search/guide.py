"""Quick estimates that steer a search. They never become a reported effect."""

from functools import cached_property
from math import ceil, floor

from unskew_engine.arrays import Floats, Ints
from unskew_engine.fairness.gauge import Impact, stand_in_gauge, steering_gauge
from unskew_engine.fairness.question import Question
from unskew_engine.models.base import RowScorer
from unskew_engine.numerics.threads import batches, in_parallel
from unskew_engine.search.row_sets import RowSets, sums_over
from unskew_engine.search.space import PatternSpace
from unskew_engine.training import TrainingSet
from unskew_schemas.explain import ExplainOptions

MOST_EVALUATION_ROWS = 30_000
CELLS_PER_BATCH = {"cpu": 1 << 20, "cuda": 1 << 25}


class Guide:
    def __init__(
        self, question: Question, options: ExplainOptions, training: TrainingSet, columns: list[str]
    ) -> None:
        """`training` is the whole set, of which the question's model may have a sample."""
        model = question.model.steered_by(options.estimator)
        self.is_stand_in = type(model) is not type(question.model)
        self.is_sample = model.training.table.rows < training.table.rows
        self._estimator = options.estimator
        self.gap = question.search.gap
        """The real model's, which estimated changes are set against."""
        rows = question.search.rows.sample(MOST_EVALUATION_ROWS, options.seed)
        self._view = model.view(rows.table)
        self._gauge = (
            stand_in_gauge(rows, self._view.scores, question.search, options)
            if self.is_stand_in
            else steering_gauge(rows, self._view.scores, training.recipe.threshold, options)
        )

        self.training = model.training
        table, distinct = self.training.table, self.training.distinct
        self.row_range = row_range(table.rows, options)
        columns = columns + [*training.leaks, training.label] * options.use_label
        self.space = PatternSpace(
            table, training.table, columns, self.row_range[0], options.max_predicates
        )
        self.rows = RowSets(self.space, table)
        self.distinct_rows = RowSets(self.space, distinct.table)
        self._evaluation_rows = RowSets(self.space, rows.table)
        self._weights = self._view.scores.new_tensor(distinct.weights[:, None]).float()

    @cached_property
    def row_scorer(self) -> RowScorer:
        return self._view.influence(self._gauge.gap_gradient)

    @cached_property
    def row_effects(self) -> Floats:
        """Each distinct row's first-order change in the gap, as a share of the gap."""
        rows = self.training.distinct
        return self.row_scorer(rows.table, rows.favorable) * rows.weights / self.gap

    def first_order_effects(self, patterns: Ints) -> Floats:
        """The sum of each pattern's row effects. Far cheaper than an estimate."""
        return sums_over(self.distinct_rows.of(patterns), self.row_effects)

    def estimate(self, patterns: Ints) -> Impact:
        def estimate_batch(part: slice) -> Impact:
            training, evaluation, device = (
                self.distinct_rows,
                self._evaluation_rows,
                self._weights.device,
            )
            removed = training.indicators(training.of(patterns[part]), device)
            outside = evaluation.indicators(~evaluation.of(patterns[part]), device)
            scores = self._view.estimate(removed.mul_(self._weights), self._estimator)
            return self._gauge.estimated_impact(scores, self._estimator, outside)

        rows = max(self.distinct_rows.rows, self._evaluation_rows.rows)
        size = CELLS_PER_BATCH[self._weights.device.type] // max(rows, 4096)
        return Impact.joined(in_parallel(estimate_batch, batches(len(patterns), size, rows)))


def row_range(rows: int, options: ExplainOptions) -> tuple[int, int]:
    """The support limits in rows. They are inclusive, whatever rounding does to the product."""
    fewest = ceil(options.min_support * rows - 1e-9)
    return max(fewest, 1), floor(options.max_support * rows + 1e-9)
