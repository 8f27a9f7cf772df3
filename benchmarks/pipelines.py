"""Models as users build them, for the benchmarks and the tests to import."""

from lightgbm import LGBMClassifier
from sklearn import ensemble
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

CLASSIFIERS = {
    "logistic regression": lambda: LogisticRegression(max_iter=1000),
    "SGD": lambda: SGDClassifier(loss="log_loss", alpha=0.001, random_state=0),
    "linear SVM": lambda: LinearSVC(random_state=0),
    "MLP": lambda: MLPClassifier((16,), early_stopping=True, random_state=0),
    "decision tree": lambda: DecisionTreeClassifier(max_depth=8, random_state=0),
    "random forest": lambda: ensemble.RandomForestClassifier(max_depth=10, random_state=0),
    "extra trees": lambda: ensemble.ExtraTreesClassifier(max_depth=10, random_state=0),
    "gradient boosting": lambda: ensemble.GradientBoostingClassifier(random_state=0),
    "histogram boosting": lambda: ensemble.HistGradientBoostingClassifier(random_state=0),
    "XGBoost": lambda: XGBClassifier(random_state=0),
    "LightGBM": lambda: LGBMClassifier(random_state=0, verbose=-1),
}


def pipeline(classifier):
    numbers = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
    encoder = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    return make_pipeline(encoder, classifier)


def fitted_on(family, data, train):
    """The label is coded 1 for the favourable outcome, as XGBoost needs numbers."""
    labels = (train[data.label] == data.favorable).astype(int)
    return pipeline(CLASSIFIERS[family]()).fit(train.drop(columns=data.label), labels)
