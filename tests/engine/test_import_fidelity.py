"""An imported model gives its own predictions, with or without a check against the live model."""

import io
import json
from zipfile import ZipFile

import lightgbm
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn
import skops.io
import torch
import xgboost
from fairlearn.postprocessing import ThresholdOptimizer
from scipy.special import expit
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.svm import SVC
from torch import nn

from benchmarks.pipelines import pipeline
from tests.support.generated import people
from tests.support.in_process import decisions, imported, uploaded
from unskew.exporting import bundle, export
from unskew.own_predictions import awkward_rows, own_predictions
from unskew_engine.errors import InputError
from unskew_engine.models.loading import upload

TRAIN, TEST = people(600, 0), people(300, 1)
X, Y = TRAIN.drop(columns="y"), TRAIN["y"]
NUMBERS = ["age", "income"]


def probabilities(model, test):
    return expit(model.predictor.predict(uploaded(test)))


def assert_own(original, train, test, match="exact", **recipe):
    """From the file alone, and with the check."""
    inputs = test[list(original.feature_names_in_)]
    for checked in (False, True):
        model = imported(original, train, checked=checked, **recipe)
        assert np.array_equal(decisions(model, test), original.predict(inputs) == 1)
        expected = original.predict_proba(inputs)[:, 1]
        assert probabilities(model, test) == pytest.approx(expected, abs=1e-6)
        assert (model.reproduction.checked_rows >= 500) == checked
        assert model.reproduction.match == match


def fitted(model, train, **arguments):
    return model.fit(train.drop(columns="y"), train["y"], **arguments)


def refusal(model, train, **recipe):
    with pytest.raises(InputError) as raised:
        imported(model, train, **recipe)
    return raised.value.message


def with_gaps(frame, column, blank, dtype=object):
    """The gaps go with good outcomes, so a model that misreads them decides otherwise."""
    is_gap = (np.arange(len(frame)) % 10) < 1 + 3 * frame["y"]
    values = [blank if gap else value for gap, value in zip(is_gap, frame[column], strict=True)]
    return frame.assign(**{column: pd.Series(values, dtype=dtype)})


def reading(column, *steps):
    others = [name for name in NUMBERS if name != column]
    branches = (make_pipeline(*steps), [column]), (StandardScaler(), others)
    return make_pipeline(make_column_transformer(*branches), LogisticRegression())


def imputer(blank):
    return SimpleImputer(missing_values=blank, strategy="most_frequent", add_indicator=True)


GAPS = {
    "None among words": ("job", None, object, [OneHotEncoder()]),
    "empty text": ("job", "", object, [OneHotEncoder()]),
    "None past an imputer of NaN": ("job", None, object, [imputer(np.nan), OneHotEncoder()]),
    "imputed None": ("job", None, object, [imputer(None), OneHotEncoder()]),
    "imputed pd.NA": ("job", pd.NA, "string", [imputer(pd.NA), OneHotEncoder()]),
    "imputed ? among words": ("job", "?", object, [imputer("?"), OneHotEncoder()]),
    "imputed ? among numbers": ("age", "?", object, [imputer("?"), StandardScaler()]),
    "encoded pd.NA among numbers": ("age", pd.NA, "Int64", [OneHotEncoder(min_frequency=20)]),
}


@pytest.mark.parametrize("name", GAPS)
def test_each_way_to_spell_missing(name):
    column, blank, dtype, steps = GAPS[name]
    train, test = (with_gaps(each, column, blank, dtype) for each in (TRAIN, TEST))
    assert_own(fitted(reading(column, *steps), train), train, test)


@pytest.mark.parametrize(
    ("column", "blank", "steps"),
    [("age", -999, [imputer(-999), StandardScaler()]), ("job", "XX", [OneHotEncoder()])],
)
def test_a_value_that_the_dataset_declares_missing(column, blank, steps):
    train = with_gaps(TRAIN, column, blank, None)
    original, spec = fitted(reading(column, *steps), train), {"missing": [str(blank)]}
    model = imported(original, train, spec=spec, checked=True)
    scores = model.predictor.predict(uploaded(train, **spec))
    assert expit(scores) == pytest.approx(original.predict_proba(train[X.columns])[:, 1])


OTHER_MARKERS = {
    "a listed category that no row has": lambda: reading(
        "job",
        OrdinalEncoder(
            categories=[["smith", "cook", "pilot", "nurse", "unknown"]],
            handle_unknown="use_encoded_value",
            unknown_value=-1,
        ),
    ),
    "a second imputer": lambda: reading("age", SimpleImputer(), imputer(-999), StandardScaler()),
}


@pytest.mark.parametrize("name", OTHER_MARKERS)
def test_nan_stays_nan_beside_other_markers(name):
    train = with_gaps(with_gaps(TRAIN, "job", np.nan), "age", np.nan, float)
    train = train if "imputer" in name else train.assign(age=TRAIN["age"])
    assert_own(fitted(OTHER_MARKERS[name](), train), train, train)


def test_a_support_vector_machine_on_sparse_indicators():
    steps = make_column_transformer((OneHotEncoder(), ["job", "age"]))
    original = fitted(make_pipeline(steps, SVC()), TRAIN)
    model = imported(original, TRAIN, checked=True)
    assert np.array_equal(decisions(model, TEST), original.predict(TEST))


def test_a_forest_that_splits_on_categories():
    forest = ensemble.RandomForestClassifier(5, random_state=0)
    if "categorical_features" not in forest.get_params():
        pytest.skip("this scikit-learn's forests take only numbers")
    forest.set_params(categorical_features=["group", "job"])
    train, test = (with_gaps(each, "job", None) for each in (TRAIN, TEST))
    assert_own(fitted(forest, train), train, test)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda inner: ensemble.VotingClassifier([("only", inner)], voting="soft"),
        lambda inner: CalibratedClassifierCV(inner, cv=2),
    ],
)
def test_an_encoder_inside_another_estimator(wrap):
    train, test = (with_gaps(each, "job", None) for each in (TRAIN, TEST))
    assert_own(fitted(wrap(reading("job", OneHotEncoder())), train), train, test)


@pytest.mark.parametrize(
    ("spellings", "advice"), [([None, np.nan], "kinds of missing"), (["Cook"], "letter case")]
)
def test_values_that_only_the_model_tells_apart(spellings, advice):
    jobs = pd.Series([*spellings, *TRAIN["job"][len(spellings) :]], dtype=object)
    train = TRAIN.assign(job=jobs)
    assert advice in refusal(fitted(reading("job", OneHotEncoder()), train), train)


def test_intervals_and_column_indexes():
    train, test = (f.assign(band=pd.cut(f["age"], [0, 30.5, 50, 99])) for f in (TRAIN, TEST))
    original = fitted(reading("band", OneHotEncoder()), train)
    assert_own(original, train, test)
    steps = make_column_transformer((StandardScaler(), X.select_dtypes("number").columns))
    assert_own(fitted(make_pipeline(steps, LogisticRegression()), TRAIN), TRAIN, TEST)


def test_a_pipeline_fitted_under_a_global_setting_for_frames():
    fill = make_column_transformer(
        (SimpleImputer(), NUMBERS), remainder="passthrough", verbose_feature_names_out=False
    )
    encode = make_column_transformer(
        (OneHotEncoder(sparse_output=False), ["job"]), (StandardScaler(), NUMBERS)
    )
    train, test = (with_gaps(each, "job", None) for each in (TRAIN, TEST))
    with sklearn.config_context(transform_output="pandas"):
        original = fitted(make_pipeline(fill, encode, LogisticRegression()), train)
        expected = original.predict_proba(test[X.columns])[:, 1]
    model = imported(original, train, checked=True)
    assert probabilities(model, test) == pytest.approx(expected)
    assert model.reproduction.match == "exact" and model.reproduction.checked_rows


def test_32_bit_floats_on_the_edge_of_a_split():
    train = TRAIN[["y"]].assign(age=(TRAIN["age"] / 7).astype(np.float32), income=TRAIN["income"])
    bins = KBinsDiscretizer(9, quantile_method="averaged_inverted_cdf")
    original = fitted(reading("age", bins), train)
    expected = original.predict_proba(train[NUMBERS])[:, 1]
    model = imported(original, train, checked=True)
    assert probabilities(model, train) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("sentinel", [-999, 0])
def test_an_xgboost_booster_with_its_own_missing_value(sentinel):
    train, test = (with_gaps(f[[*NUMBERS, "y"]], "age", sentinel, float) for f in (TRAIN, TEST))
    rows = xgboost.DMatrix(train[NUMBERS], Y, missing=sentinel)
    booster = xgboost.train({"objective": "binary:logistic"}, rows, 10)
    expected = booster.predict(xgboost.DMatrix(test[NUMBERS], missing=sentinel))
    for checked in (False, True):
        model = imported(booster, train, params={"missing": sentinel}, checked=checked)
        assert probabilities(model, test) == pytest.approx(expected, abs=1e-6)
        assert model.reproduction.match == "exact"
        assert f'{{"missing": {sentinel}}}' in refusal(booster, train, checked=checked)

    as_a_value = xgboost.XGBClassifier(n_estimators=10, max_depth=2).fit(train[NUMBERS], Y)
    model = imported(as_a_value.get_booster(), train)
    assert np.array_equal(decisions(model, test), as_a_value.predict(test[NUMBERS]))


def test_xgboost_fitted_on_a_sparse_matrix():
    train = with_gaps(TRAIN[[*NUMBERS, "y"]], "age", 0, float)
    rows = scipy.sparse.csr_matrix(train[NUMBERS])
    original = xgboost.XGBClassifier(n_estimators=10).fit(rows, Y)
    assert "sparse matrix" in refusal(original, train, checked=True)
    model = imported(original, train, params={"missing": 0}, checked=True)
    assert np.array_equal(decisions(model, train), original.predict(rows))


def test_a_linear_xgboost_booster():
    train, test = (
        f[["y"]].assign(age=f["age"] / 50, income=f["income"] / 3e4) for f in (TRAIN, TEST)
    )
    params = {"booster": "gblinear", "updater": "coord_descent"}
    original = fitted(xgboost.XGBClassifier(n_estimators=20, **params), train)
    assert_own(original, train, test)
    model = imported(original.get_booster(), train, params=params, checked=True)
    assert np.array_equal(decisions(model, test), original.predict(test[NUMBERS]))
    assert model.reproduction.match == "exact"


@pytest.mark.parametrize("ordered", [False, True])
def test_lightgbm_with_categories_of_numbers_and_booleans(ordered):
    def coded(frame):
        decade = (frame["age"] // 10).astype(int)
        return frame[["income", "y"]].assign(
            plain=decade.to_numpy()[::-1],
            decade=pd.Categorical(decade, [4, 2, 6, 1, 3, 5], ordered),
            is_a=pd.Categorical(frame["group"] == "a", [True, False], ordered),
            job=pd.Categorical(frame["job"], ["smith", "pilot", "cook", "nurse"], ordered),
        )

    train, test = coded(TRAIN), coded(TEST)
    original = fitted(lightgbm.LGBMClassifier(n_estimators=10, verbose=-1), train)
    assert_own(original, train, test)
    model = imported(original.booster_, train, spec={"types": {"decade": "numeric"}})
    assert np.array_equal(decisions(model, test), original.predict(test.drop(columns="y")))


@pytest.mark.parametrize("kind", [ensemble.VotingClassifier, ensemble.StackingClassifier])
def test_ensembles_with_sample_weights(kind):
    weights = np.random.default_rng(0).integers(1, 9, len(X)).astype(float)
    both = kind([("a", GaussianNB()), ("b", LogisticRegression())])
    original = pipeline(both).fit(X, Y, **{f"{kind.__name__.lower()}__sample_weight": weights})
    model = imported(original, TRAIN.assign(w=weights), weight_column="w", checked=True)
    assert np.array_equal(decisions(model, TEST), original.predict(TEST))
    assert model.reproduction.match == "exact"


@pytest.mark.skipif("probability" not in SVC().get_params(), reason="SVC has no probabilities")
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_decisions_follow_predict_where_probabilities_contradict_it():
    train = people(600, 0, advantage=-4)
    svm = SVC(probability=True, class_weight="balanced", random_state=0)
    original = fitted(pipeline(svm), train)
    likelier = original.predict_proba(TEST)[:, 1]
    assert np.mean((likelier > 0.5) != original.predict(TEST)) > 0.05
    for checked in (False, True):
        model = imported(original, train, checked=checked)
        assert np.array_equal(decisions(model, TEST), original.predict(TEST))
        assert "predict_differs" in [notice.code for notice in model.notices]
    assert np.array_equal(decisions(imported(original, train, threshold=0.4), TEST), likelier > 0.4)


SCALED = TRAIN[["y"]].assign(age=(TRAIN["age"] - 45) / 15, income=np.log(TRAIN["income"]) - 10)
SCALED_ROWS = torch.tensor(SCALED[NUMBERS].to_numpy(np.float32))
ONE_EPOCH = {"params": {"epochs": 1}, "favorable_class": 1}
LAYERS = [
    nn.LeakyReLU(0.2),
    nn.ELU(0.3),
    nn.GELU("tanh"),
    nn.BatchNorm1d(6, eps=0.5, momentum=None),
    nn.BatchNorm1d(6, affine=False),
    nn.LayerNorm(6, eps=0.5, bias=False),
    nn.LayerNorm(6, elementwise_affine=False),
]


@pytest.mark.parametrize("layer", LAYERS, ids=repr)
def test_the_settings_of_torch_layers(layer):
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(2, 6), layer, nn.Linear(6, 2), nn.LogSoftmax(dim=1))
    network(SCALED_ROWS)
    model = imported(network, SCALED, checked=True, **ONE_EPOCH)
    assert network.training and model.reproduction.checked_rows
    expected = network.eval()(SCALED_ROWS).exp()[:, 1].detach().numpy()
    assert probabilities(model, SCALED) == pytest.approx(expected, abs=1e-6)


class Custom(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc1, self.fc2 = nn.Linear(2, 6), nn.Linear(6, 1)

    def forward(self, rows):
        return self.fc2(nn.functional.leaky_relu(self.fc1(rows), 0.2)).sigmoid()


def test_a_network_that_is_described_wrongly_is_refused():
    torch.manual_seed(0)
    network, recipe = Custom(), {"favorable_class": 1}
    params = {"epochs": 1, "activation": "leaky_relu"}
    assert "params.layers" in refusal(network, SCALED, checked=True, params=params, **recipe)
    unchecked = imported(network, SCALED, params=params, **recipe)
    assert "assumed_settings" in [notice.code for notice in unchecked.notices]

    first, last = ({"type": "linear", "name": name} for name in ("fc1", "fc2"))
    params = {"epochs": 1, "layers": [first, {"type": "leaky_relu", "negative_slope": 0.2}, last]}
    model = imported(network, SCALED, checked=True, params=params, **recipe)
    expected = network(SCALED_ROWS)[:, 0].detach().numpy()
    assert probabilities(model, SCALED) == pytest.approx(expected, abs=1e-6)


def test_a_copy_that_misreads_a_single_row_is_refused():
    train = with_gaps(people(5000, 0), "job", None)
    train.loc[4321, "job"] = np.nan
    original = fitted(reading("job", imputer(np.nan), OneHotEncoder()), train)
    message = refusal(original, train, checked=True)
    assert "disagrees" in message and "data row 4322" in message and "'job'" in message


def test_the_checked_rows_include_the_awkward_ones():
    frame = people(50_000, 0)
    frame.loc[11, "job"], frame.loc[22, "age"], frame.loc[33, "income"] = "spy", -999, np.nan
    rows = awkward_rows(frame)
    assert {11, 22, 33} <= set(rows) and len(rows) < 1000


def test_a_poor_match_says_whether_the_copy_was_checked():
    original = fitted(pipeline(LogisticRegression()), people(600, 7, advantage=3))
    unchecked, checked = (imported(original, TRAIN, checked=c).notices[0] for c in (False, True))
    assert "the gap may be wrong" in unchecked.message
    assert "gave your model's predictions" in checked.message


@pytest.mark.parametrize(
    ("change", "advice"),
    [({"rows": [10**6]}, "dataset lacks"), ({"decisions": [0, 1]}, "one decision")],
)
def test_predictions_that_do_not_fit(change, advice):
    content, _ = export(fitted(pipeline(LogisticRegression()), TRAIN), {})
    with ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("model", content)
        archive.writestr("predictions.json", json.dumps({"rows": [0], "decisions": [0]} | change))
    assert advice in refusal(file.getvalue(), TRAIN)


def test_rows_that_the_dataset_respells_do_not_count_against_the_copy():
    train = with_gaps(TRAIN, "job", None)
    original = fitted(reading("job", OneHotEncoder(handle_unknown="ignore")), train)
    stored = uploaded(train).to_arrow().to_pandas()
    own = own_predictions(original, stored, {"label": "y"}, "dataset")
    model = imported(bundle(skops.io.dumps(original), own), train)
    assert model.reproduction.checked_rows == train["job"].iloc[own.rows].notna().sum()


@pytest.mark.filterwarnings("ignore")
def test_a_model_that_cannot_be_saved():
    model = ThresholdOptimizer(estimator=LogisticRegression())
    model.fit(X[NUMBERS], Y, sensitive_features=X["group"])
    assert "decision_column" in refusal(model, TRAIN)


@pytest.mark.parametrize("error", [OSError, xgboost.core.XGBoostError])
def test_a_library_that_lacks_openmp(error, monkeypatch):
    def fail(name):
        raise error("libgomp.so.1: cannot open shared object file")

    original = fitted(pipeline(lightgbm.LGBMClassifier(n_estimators=2, verbose=-1)), TRAIN)
    monkeypatch.setattr(upload, "import_module", fail)
    assert "brew install libomp" in refusal(original, TRAIN)
