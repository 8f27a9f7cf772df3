"""Rewrite docs/paper.md, the comparison with Gopher: `python -m benchmarks.paper`."""

from itertools import product
from pathlib import Path

import numpy as np

from benchmarks import poisoning
from benchmarks.estimator_times import estimator_times
from benchmarks.harness import machine, markdown_table, timed_explanation, warm_service
from benchmarks.public_data import DATASETS, random_patterns

PAGE = Path(__file__).parents[1] / "docs" / "paper.md"
TEMPLATE = Path(__file__).with_name("paper_template.md")
PAPER_DATA = [data for data in DATASETS.values() if data.name.startswith("paper/")]
PAPER_MODELS = {
    "logistic": {"weight_decay": 0.06},
    "svm": {"weight_decay": 0.1},
    "mlp": {"hidden": [10], "activation": "sigmoid"},
}
ESTIMATORS = ["first_order", "second_order", "gradient_step", "newton"]
SEEDS = 10


def explained(new_client, data, recipe=None, **options):
    question = data.recipe(**recipe or {}), data.options(holdout=0, guards=False, **options)
    return timed_explanation(new_client(), data.path("train"), data.path("test"), *question)


def top_pattern(result):
    if not result.explanations:
        return ["none", "", "", ""]
    top = result.explanations[0]
    return [
        f"`{top.text}`",
        f"{top.support:.3f}",
        f"{top.responsibility:.3f}",
        f"{top.interestingness:.2f}",
    ]


def top_patterns(new_client):
    rows = []
    for data, (kind, params) in product(PAPER_DATA, PAPER_MODELS.items()):
        seconds, result = explained(new_client, data, {"kind": kind, "params": params}, k=3)
        rows.append([f"`{data.name}`", f"`{kind}`", *top_pattern(result), f"{seconds:.1f}"])
    return markdown_table(
        ["Data", "Model", "Top pattern", "Support", "Responsibility", "Interestingness", "Seconds"],
        rows,
    )


def searches(new_client):
    rows = []
    for data in [*PAPER_DATA, DATASETS["real/adult"]]:
        for search, estimator in (
            ("auto", "newton"),
            ("lattice", "second_order"),
            ("tree", "first_order"),
        ):
            seconds, result = explained(new_client, data, search=search, estimator=estimator)
            rows.append([f"`{data.name}`", f"`{search}`", *top_pattern(result), f"{seconds:.1f}"])
    return markdown_table(
        [
            "Data",
            "Search",
            "Top pattern",
            "Support",
            "Responsibility",
            "Interestingness",
            "Seconds",
        ],
        rows,
    )


def estimators(new_client):
    data, rows = DATASETS["real/adult"], []
    patterns = random_patterns(data.frames()[0].drop(columns=data.label), 60)
    for kind in PAPER_MODELS:
        errors = []
        for estimator in ESTIMATORS:
            _, result = explained(
                new_client, data, {"kind": kind}, patterns=patterns, estimator=estimator
            )
            error = np.mean(
                [abs(each.estimate - each.responsibility) for each in result.explanations]
            )
            errors.append(f"{error:.4f}")
        rows.append([f"`{kind}`", "Mean error", *errors, ""])
        rows.append(
            [
                "",
                "ms per pattern",
                *(f"{ms:.2f}" for ms in estimator_times(data, kind, patterns, ESTIMATORS)),
            ]
        )
    return markdown_table(["Model", "", *(f"`{name}`" for name in ESTIMATORS), "Retrain"], rows)


def updates(new_client):
    data, rows = DATASETS["paper/german"], []
    for fixed in ([], ["age", "gender"]):
        mutable = data.frames()[0].columns.drop([data.label, *fixed]).tolist()
        _, result = explained(
            new_client, data, patterns=["age=1 and gender=0"], updates=True, mutable=mutable
        )
        update = result.explanations[0].update
        rows.append([", ".join(fixed) or "none", update.text, f"{update.responsibility:.3f}"])
    return markdown_table(["Columns that may not change", "Update", "Responsibility"], rows)


def poisoned_rows(new_client):
    client, rows = new_client(), []
    for name, jitter, share in product(["real/german", "real/compas"], [0.1, 0.3], [0.05, 0.1]):
        data, scores = DATASETS[name], []
        train, test = data.frames()
        for seed in range(SEEDS):
            poisoned, injected = poisoning.poison(data, train, share, jitter, seed)
            result = client.suspects(
                client.create_model(poisoned, **data.recipe()), test, **data.options()
            )
            outliers = poisoning.local_outliers(poisoned, injected.sum())
            ours = poisoning.recall_and_precision(poisoning.worst_two(result), injected)
            scores.append([*ours, injected[outliers].mean()])
        rows.append(
            [f"`{name}`", jitter, f"{share:.0%}", *(f"{s:.2f}" for s in np.mean(scores, axis=0))]
        )
    return markdown_table(
        ["Data", "Jitter", "Added", "Recall", "Precision", "LocalOutlierFactor recall"], rows
    )


def main():
    sections = (top_patterns, searches, estimators, updates, poisoned_rows)
    with warm_service() as new_client:
        tables = {section.__name__: section(new_client) for section in sections}
    PAGE.write_text(TEMPLATE.read_text().format(machine=machine(), **tables))


if __name__ == "__main__":
    main()
