"""Time an intersectional audit beside Fairlearn's bootstrap: `python -m benchmarks.audit`."""

import time

from fairlearn import metrics
from sklearn.metrics import precision_score

from benchmarks.harness import markdown_table, warm_service
from benchmarks.pipelines import fitted_on
from benchmarks.public_data import ADULT

SENSITIVE = ["sex", "race"]
RATES = [metrics.selection_rate, metrics.true_positive_rate, metrics.false_positive_rate]


def main():
    train, test = ADULT.frames()
    test["truth"] = (test[ADULT.label] == ADULT.favorable).astype(int)
    test["decision"] = fitted_on("logistic regression", ADULT, train).predict(test)
    with warm_service() as new_client:
        client, start = new_client(), time.perf_counter()
        client.audit(None, test, SENSITIVE, decision_column="decision", label="truth")
        ours = time.perf_counter() - start

    start = time.perf_counter()
    metrics.MetricFrame(
        metrics={rate.__name__: rate for rate in [*RATES, precision_score]},
        y_true=test["truth"],
        y_pred=test["decision"],
        sensitive_features=test[SENSITIVE],
        n_boot=1000,
        ci_quantiles=[0.025, 0.975],
        random_state=0,
    )
    theirs = time.perf_counter() - start
    row = [f"{ours:.2f}", f"{theirs:.0f}", f"{theirs / ours:.0f}"]
    print(markdown_table(["Unskew, s", "Fairlearn, s", "Times faster"], [row]))


if __name__ == "__main__":
    main()
