"""The `suspects` job: clusters of training rows that look injected and widen the gap."""

import numpy as np

from unskew_engine.arrays import Mask
from unskew_engine.clustering import Group, cluster
from unskew_engine.fairness.question import Question
from unskew_engine.numerics.threads import in_parallel
from unskew_engine.progress import Progress, silent
from unskew_engine.search.nearest import Describer
from unskew_engine.search.trials import retrain_without
from unskew_engine.summary import clusters_summary, gap_result
from unskew_engine.tables.predicates import pattern_text
from unskew_schemas.suspects import Cluster, SuspectsOptions, SuspectsResult


def find_suspects(
    question: Question, options: SuspectsOptions, progress: Progress = silent
) -> SuspectsResult:
    training = question.model.training
    progress(0.1, "clustering")
    groups = cluster(training, options)
    progress(0.6, "ranking")
    ranked = _rank(question, groups, options.k)

    progress(0.8, "verifying")
    members = _masks(question, [group for group, _ in ranked])
    retrained = in_parallel(lambda rows: retrain_without(question, rows[None]), members)
    describer = Describer(training.table, [*question.pattern_columns, training.label])
    found: list[Cluster] = []
    for (group, estimate), rows, scores in zip(ranked, members, retrained, strict=True):
        if effect := question.effect(scores):
            pattern, match = describer.nearest(rows)
            found.append(
                Cluster(
                    id=str(len(found) + 1),
                    **dict(effect),
                    rows=rows.sum(),
                    support=rows.mean(),
                    row_ids=group.rows.tolist(),
                    favorable_share=group.favorable_share,
                    density=group.density,
                    estimate=estimate,
                    pattern=list(pattern),
                    text=pattern_text(pattern),
                    pattern_match=match,
                )
            )
    return SuspectsResult(**dict(gap_result(question, clusters_summary(found))), clusters=found)


def _rank(question: Question, groups: list[Group], k: int) -> list[tuple[Group, float]]:
    """Of the clusters that widen the gap, the densest of each label, then the next two, and so on.

    Ranking by effect alone flags clean rows, and misses injected ones that barely move the gap.
    """
    places: list[tuple[int, Group, float]] = []
    for label in (True, False):
        densest = [group for group in groups if (group.favorable_share > 0.5) == label]
        densest.sort(key=lambda group: -group.density)
        harmful: list[tuple[Group, float]] = []
        while densest and len(harmful) < k:
            batch, densest = densest[:k], densest[k:]
            estimates = question.estimates(_masks(question, batch), "newton", smooth=True)
            harmful += [each for each in zip(batch, estimates.tolist(), strict=True) if each[1] > 0]
        places += [(turn, group, share) for turn, (group, share) in enumerate(harmful)]
    places.sort(key=lambda place: (place[0], -place[2]))
    return [(group, share) for _, group, share in places[:k]]


def _masks(question: Question, groups: list[Group]) -> Mask:
    masks = np.zeros((len(groups), question.model.training.table.rows), dtype=bool)
    for mask, group in zip(masks, groups, strict=True):
        mask[group.rows] = True
    return masks
