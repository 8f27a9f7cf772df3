"""Quick estimates for the patterns of a search. They steer it, and are never reported."""

from functools import cached_property
from math import ceil, floor

from unskew_engine.arrays import Floats, Ints
from unskew_engine.influence.estimator import Estimator
from unskew_engine.metrics.evaluator import Impact
from unskew_engine.numerics.threads import batches, in_parallel
from unskew_engine.search.analysis import Analysis
from unskew_engine.search.row_sets import RowSets, sums_over
from unskew_engine.search.space import PatternSpace
from unskew_schemas.explain import ExplainOptions

# A batch's indicators should stay in the processor's cache, or fill a GPU.
CELLS_PER_BATCH = {"cpu": 1 << 20, "cuda": 1 << 25}


class PatternEstimator:
    def __init__(self, analysis: Analysis, options: ExplainOptions, real: Analysis) -> None:
        """The model of `analysis` may have only a sample of the `real` model's training rows."""
        self.influence = Estimator.for_search(
            analysis.model, analysis.search, options.estimator, options.guards
        )
        self.gap = analysis.search.gap
        """Of the model itself. A surrogate's estimated changes are set against this too."""
        self._method = options.estimator
        self.training, training = self.influence.model.training, real.model.training
        table, distinct = self.training.table, self.training.distinct
        self.is_sample = table.rows < training.table.rows
        self.row_range = row_range(table.rows, options)
        columns = real.pattern_columns + [*training.leaks, training.label] * options.use_label
        self.space = PatternSpace(
            table, training.table, columns, self.row_range[0], options.max_predicates
        )
        self.rows = RowSets(self.space, table)
        self.distinct_rows = RowSets(self.space, distinct.table)
        self._evaluation_rows = RowSets(self.space, self.influence.evaluator.rows.table)
        self._weights = self.influence.evaluator.scores.new_tensor(
            distinct.weights[:, None]
        ).float()

    @cached_property
    def row_effects(self) -> Floats:
        """Each distinct row's first-order change in the gap, as a share of the gap."""
        return self.influence.row_effects * self.training.distinct.weights / self.gap

    def first_order_effects(self, patterns: Ints) -> Floats:
        """The sum of each pattern's row effects. Far cheaper than an estimate."""
        return sums_over(self.distinct_rows.of(patterns), self.row_effects)

    def estimate(self, patterns: Ints) -> Impact:
        training, evaluation = self.distinct_rows, self._evaluation_rows
        device = self._weights.device

        def estimate_batch(part: slice) -> Impact:
            removed = training.indicators(training.of(patterns[part]), device)
            outside = evaluation.indicators(~evaluation.of(patterns[part]), device)
            return self.influence.impact(removed.mul_(self._weights), self._method, outside)

        rows = max(training.rows, evaluation.rows)
        size = CELLS_PER_BATCH[device.type] // max(rows, 4096)
        return Impact.joined(in_parallel(estimate_batch, batches(len(patterns), size, rows)))


def row_range(rows: int, options: ExplainOptions) -> tuple[int, int]:
    """The support limits in rows. They are inclusive, whatever rounding does to the product."""
    fewest = ceil(options.min_support * rows - 1e-9)
    return max(fewest, 1), floor(options.max_support * rows + 1e-9)
