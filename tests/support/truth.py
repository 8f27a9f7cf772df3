"""Independent answers from pandas, scikit-learn, SciPy and Fairlearn. No Unskew code is used."""

import operator

import numpy as np
import pandas as pd
from fairlearn import metrics
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import precision_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

OPERATORS = {"=": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
RATES = {
    "statistical_parity": [metrics.selection_rate],
    "equal_opportunity": [metrics.true_positive_rate],
    "predictive_parity": [precision_score],
    "predictive_equality": [metrics.false_positive_rate],
    "equalized_odds": [metrics.true_positive_rate, metrics.false_positive_rate],
}


def rows_of(pattern, frame):
    rows = np.ones(len(frame), dtype=bool)
    for each in pattern:
        column = frame[each.column]
        if each.op in ("missing", "present"):
            rows &= column.isna().to_numpy() == (each.op == "missing")
        elif each.op == "in":
            rows &= column.isin(each.value).to_numpy()
        else:
            rows &= getattr(operator, OPERATORS[each.op])(column, each.value).to_numpy()
            rows &= column.notna().to_numpy()
    return rows


def jaccard(first, second):
    return (first & second).sum() / (first | second).sum()


def encoder():
    numbers = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
    return make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )


def probabilities(train, test, keep=None, *, label="y", favorable=(1,), params=None, margin=0):
    """Fit the recipe on the kept rows, and predict the test rows."""
    keep = np.ones(len(train), dtype=bool) if keep is None else keep
    features, y = train.drop(columns=label), train[label].isin(favorable).to_numpy()
    test, params = test[features.columns], params or {}
    if "weight_decay" in params:
        fixed = encoder().fit(features)
        x, test_x = (np.c_[fixed.transform(f), np.ones(len(f))] for f in (features, test))
        penalty = np.full(x.shape[1], params["weight_decay"] * keep.sum())
        return expit(test_x @ _minimise(x[keep], y[keep], penalty, margin))
    if margin:
        refitted = encoder().fit(features[keep])
        x, test_x = (np.c_[refitted.transform(f), np.ones(len(f))] for f in (features[keep], test))
        penalty = np.r_[np.full(x.shape[1] - 1, 1 / params.get("C", 1)), 0]
        return expit(test_x @ _minimise(x, y[keep], penalty, margin))
    model = LogisticRegression(C=params.get("C", 1), solver="newton-cholesky", tol=1e-10)
    return make_pipeline(encoder(), model).fit(features[keep], y[keep]).predict_proba(test)[:, 1]


def _minimise(x, y, penalty, margin):
    sign = np.where(y, 1, -1)

    def objective(theta):
        shortfall = margin - sign * (x @ theta)
        value = np.logaddexp(0, shortfall).sum() + penalty @ theta**2 / 2
        return value, penalty * theta - x.T @ (sign * expit(shortfall))

    exact = {"ftol": 0, "gtol": 1e-9, "maxiter": 10_000}
    return minimize(objective, np.zeros(x.shape[1]), jac=True, method="L-BFGS-B", options=exact).x


def fairlearn_gap(metric, labels, decisions, privileged, weights=None):
    gaps = []
    for rate in RATES[metric]:
        by_group = metrics.MetricFrame(
            metrics=rate,
            y_true=labels,
            y_pred=decisions,
            sensitive_features=pd.Series(privileged, name="privileged"),
            sample_params=None if weights is None else {"sample_weight": weights},
        ).by_group
        gaps.append(by_group[True] - by_group[False])
    return max(gaps, key=abs)


def parity_gap(predicted, privileged, basis="decision"):
    values = predicted > 0.5 if basis == "decision" else predicted
    return values[privileged].mean() - values[~privileged].mean()


def same_rate_gap(before, after, privileged):
    """The gap when the new scores favour as many rows as the old ones did."""
    return parity_gap(after > np.quantile(after, np.mean(before <= 0.5)), privileged)
