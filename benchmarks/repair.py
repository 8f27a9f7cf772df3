"""Repair plans beside reweighing and Fairlearn's two methods: `python -m benchmarks.repair`."""

import time

from fairlearn.postprocessing import ThresholdOptimizer
from fairlearn.reductions import DemographicParity, ExponentiatedGradient

from benchmarks.harness import markdown_table, warm_service
from benchmarks.pipelines import CLASSIFIERS, fitted_on, pipeline
from benchmarks.public_data import ADULT, COMPAS

TARGETS = (0.02, 0.08)
BUDGET = 0.03


def figures(data, test, decisions):
    """Gap and accuracy, on all evaluation rows."""
    privileged = test.eval(data.query).to_numpy()
    gap = decisions[privileged].mean() - decisions[~privileged].mean()
    return gap, (decisions == (test[data.label] == data.favorable)).mean()


def refitted_figures(family, data, train, test, weight_column=None):
    model, features = pipeline(CLASSIFIERS[family]()), test.columns.drop(data.label)
    weights = {f"{model.steps[-1][0]}__sample_weight": train.get(weight_column)}
    model.fit(train[features], train[data.label] == data.favorable, **weights)
    return figures(data, test, model.predict(test))


def peers(family, data, train, test):
    """Each yields its figures. Fairlearn gets the features already encoded."""
    labels, groups = (train[data.label] == data.favorable).astype(int), train.eval(data.query)
    encoder = fitted_on(family, data, train)[0]
    inputs, test_inputs = encoder.transform(train), encoder.transform(test)

    def reweighing():
        sizes = [labels.groupby(by).transform("size") for by in (groups, labels, [groups, labels])]
        weighted = train.assign(weight=sizes[0] * sizes[1] / sizes[2] / len(train))
        return refitted_figures(family, data, weighted, test, "weight")

    def reduction():
        method = ExponentiatedGradient(CLASSIFIERS[family](), DemographicParity())
        method.fit(inputs, labels, sensitive_features=groups)
        return figures(data, test, method.predict(test_inputs, random_state=0))

    def thresholds():
        method = ThresholdOptimizer(estimator=CLASSIFIERS[family](), predict_method="predict_proba")
        method.fit(inputs, labels, sensitive_features=groups)
        asked = {"sensitive_features": test.eval(data.query), "random_state": 0}
        return figures(data, test, method.predict(test_inputs, **asked))

    return {
        "None": lambda: refitted_figures(family, data, train, test),
        "Reweighing": reweighing,
        "`ExponentiatedGradient`": reduction,
        "`ThresholdOptimizer`": thresholds,
    }


def rows_for(new_client, family, data):
    train, test = data.frames()
    for name, method in peers(family, data, train, test).items():
        start = time.perf_counter()
        yield name, *method(), time.perf_counter() - start
    for target in TARGETS:
        client, original = new_client(), fitted_on(family, data, train)
        ours, theirs = client.upload(train), client.upload(test)
        start, question = time.perf_counter(), (ours, data.label, data.favorable)
        is_built_in = family == "logistic regression"
        model = (
            client.create_model(*question)
            if is_built_in
            else client.import_model(original, *question)
        )
        result = client.repair(
            model, theirs, data.privileged, target_gap=target, max_accuracy_drop=BUDGET
        )
        seconds, repaired = time.perf_counter() - start, client.download(result.repaired_dataset_id)
        found = refitted_figures(family, data, repaired, test, result.weight_column)
        yield f"Unskew to {target}, steps: {len(result.steps)}", *found, seconds


def main():
    with warm_service() as new_client:
        rows = [
            [f"`{data.name}`, {family}", name, f"{gap:.3f}", f"{accuracy:.3f}", f"{seconds:.1f}"]
            for data in (ADULT, COMPAS)
            for family in ("logistic regression", "LightGBM")
            for name, gap, accuracy, seconds in rows_for(new_client, family, data)
        ]
    print(markdown_table(["Data and model", "Method", "Gap", "Accuracy", "Seconds"], rows))


if __name__ == "__main__":
    main()
