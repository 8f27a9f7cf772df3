"""The `suspects` job: clusters of training rows that look injected and widen the gap."""

import numpy as np

from unskew_engine.arrays import Floats, Ints, Mask
from unskew_engine.clustering import Clusters, cluster
from unskew_engine.fairness.question import Question
from unskew_engine.numerics.threads import in_parallel
from unskew_engine.options import SuspectsOptions
from unskew_engine.progress import Progress, silent
from unskew_engine.results import Cluster, SuspectsResult
from unskew_engine.search.nearest import Describer
from unskew_engine.search.trials import retrain_without
from unskew_engine.summary import clusters_summary, gap_result
from unskew_engine.tables.predicates import pattern_text


def find_suspects(
    question: Question, options: SuspectsOptions, progress: Progress = silent
) -> SuspectsResult:
    training = question.model.training
    progress(0.1, "clustering")
    clusters = cluster(training, options)
    progress(0.6, "ranking")
    ranked, estimates = _rank(question, clusters, options.k)

    progress(0.8, "verifying")
    members: list[Mask] = [clusters.of_row == each for each in ranked]
    retrained = in_parallel(lambda rows: retrain_without(question, rows[None]), members)
    describer = Describer(training.table, [*training.readable, training.label])
    found: list[Cluster] = []
    for each, rows, scores, estimate in zip(ranked, members, retrained, estimates, strict=True):
        if effect := question.effect(scores):
            pattern, match = describer.nearest(rows)
            found.append(
                Cluster(
                    id=str(len(found) + 1),
                    **dict(effect),
                    rows=rows.sum(),
                    support=rows.mean(),
                    row_ids=np.flatnonzero(rows).tolist(),
                    favorable_share=clusters.favorable_share[each],
                    density=clusters.density[each],
                    estimate=estimate,
                    pattern=list(pattern),
                    text=pattern_text(pattern),
                    pattern_match=match,
                )
            )
    return SuspectsResult(**dict(gap_result(question, clusters_summary(found))), clusters=found)


def _rank(question: Question, clusters: Clusters, k: int) -> tuple[Ints, Floats]:
    """Of the clusters that widen the gap, the densest of each label, then the next two, and so on.

    Ranking by effect alone flags clean rows, and misses injected ones that barely move the gap.
    """
    places: list[tuple[int, float, int, float]] = []
    is_favorable = clusters.favorable_share > 0.5
    for members in (np.flatnonzero(is_favorable), np.flatnonzero(~is_favorable)):
        densest = members[np.argsort(-clusters.density[members], kind="stable")]
        harmful: list[tuple[int, float]] = []
        for start in range(0, len(densest), k):
            batch = densest[start : start + k]
            estimates = question.estimates(clusters.of_row == batch[:, None], "newton", smooth=True)
            harmful += zip(batch[estimates > 0], estimates[estimates > 0], strict=True)
            if len(harmful) >= k:
                break
        places += [(turn, -share, each, share) for turn, (each, share) in enumerate(harmful)]
    chosen = sorted(places)[:k]
    return np.array([place[2] for place in chosen]), np.array([place[3] for place in chosen])
