"""Time imported and tree models, and count the planted causes found: `-m benchmarks.imported`."""

import sys
import time
from statistics import median

from sklearn.base import clone

from benchmarks.harness import markdown_table, timed_explanation, warm_service
from benchmarks.pipelines import CLASSIFIERS, fitted_on
from benchmarks.public_data import ADULT, PLANTED_CAUSES
from tests.support.truth import jaccard, rows_of


def explained(client, family, data, train, test, **options):
    original = fitted_on(family, data, train)
    recipe = {"model": original, "label": data.label, "favorable": data.favorable}
    return original, *timed_explanation(client, train, test, recipe, data.options(**options))


def fit_seconds(original, train):
    start = time.perf_counter()
    clone(original).fit(train, train[ADULT.label] == ADULT.favorable)
    return time.perf_counter() - start


def speed_rows(new_client, families):
    train, test = ADULT.frames()
    for kind in ("logistic", "gradient_boosting", "random_forest"):
        if kind in families:
            question = ADULT.recipe(kind=kind), ADULT.options(holdout=0)
            seconds, result = timed_explanation(new_client(), train, test, *question)
            yield [f"built-in `{kind}`", f"{seconds:.1f}", "", *found(result)]
    for family in CLASSIFIERS:
        if family in families:
            original, seconds, result = explained(
                new_client(), family, ADULT, train, test, holdout=0
            )
            fits = seconds / median(fit_seconds(original, train) for _ in range(3))
            yield [family, f"{seconds:.1f}", f"{fits:.0f}", *found(result)]


def found(result):
    best = result.explanations[0] if result.explanations else None
    top = [f"{best.interestingness:.2f}", best.text] if best else ["", "none"]
    return [result.retrains.used, f"{result.retraining_noise:.1%}", *top]


def planted_row(new_client, family):
    top, retrained = 0, 0
    for cause in PLANTED_CAUSES:
        train, test = cause.data.frames()
        result = explained(new_client(), family, cause.data, cause.corrupt(train), test)[2]
        planted = train.eval(cause.query).to_numpy()
        findings = result.causes + result.explanations
        overlaps = [
            max((jaccard(rows_of(each.pattern, train), planted) for each in listed), default=0)
            for listed in (findings[:3], findings + result.retrains.candidates)
        ]
        print(family, cause.query, *(f"{each:.2f}" for each in overlaps), file=sys.stderr)
        top, retrained = top + (overlaps[0] >= 0.5), retrained + (overlaps[1] >= 0.5)
    return [family, top, retrained]


def main(families):
    headings = [
        "Model",
        "Seconds",
        "In fits",
        "Candidates",
        "Noise",
        "Top interestingness",
        "Pattern",
    ]
    with warm_service() as new_client:
        print(markdown_table(headings, speed_rows(new_client, families)), end="\n\n", flush=True)
        trees = [each for each in ("LightGBM", "XGBoost", "random forest") if each in families]
        rows = [planted_row(new_client, family) for family in trees]
        print(markdown_table(["Model", "Of 8, in the top 3", "Among the candidates"], rows))


if __name__ == "__main__":
    main(sys.argv[1:] or ["logistic", "gradient_boosting", "random_forest", *CLASSIFIERS])
