import pandas as pd
import pytest

from tests.support import truth
from tests.support.generated import people
from tests.support.in_process import fit, run_suspects


@pytest.mark.parametrize("method", ["kmeans", "gaussian_mixture"])
def test_a_cluster_has_true_effects_and_a_pattern_that_describes_it(method):
    clean, test = people(1000, 0), people(1000, 1)
    copies = clean.loc[[0] * 60].assign(group="b", job="pilot", age=66.0, income=50_000.0, y=0)
    train = pd.concat([clean, copies], ignore_index=True)
    result = run_suspects(fit(train), test, method=method, holdout=0)
    assert result.clusters[0].row_ids == list(range(1000, 1060))
    assert result.clusters[0].pattern_match > 0.9

    privileged = test["group"] == "a"
    for cluster in result.clusters:
        rows = train.index.isin(cluster.row_ids)
        after = truth.parity_gap(truth.probabilities(train, test, ~rows), privileged)
        assert cluster.responsibility == pytest.approx(1 - abs(after / result.gap))
        match = truth.jaccard(truth.rows_of(cluster.pattern, train), rows)
        assert cluster.pattern_match == pytest.approx(match)


def test_a_table_with_few_distinct_rows_still_gets_an_answer():
    train = people(300, 0)[["group", "job", "y"]]
    result = run_suspects(fit(train), train, basis="probability")
    assert all(cluster.pattern_match == 1 for cluster in result.clusters)
    assert result.clusters
