"""The public datasets that benchmarks and tests use, and the causes that they plant in them."""

import os
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from unskew.conditions import as_predicates

FOLDER = Path(os.environ.get("UNSKEW_DATA", Path(__file__).parents[2] / "shared" / "data"))


@dataclass(frozen=True)
class PublicData:
    name: str
    label: str
    favorable: str | int
    privileged: str
    """Understood by Unskew and, through `query`, by pandas."""
    query: str
    params: dict = field(default_factory=dict)
    basis: str = "decision"

    def path(self, part):
        return FOLDER / f"{self.name}-{part}.csv"

    def frames(self):
        return [pd.read_csv(self.path(part), keep_default_na=False) for part in ("train", "test")]

    def recipe(self, **changes):
        return {"label": self.label, "favorable": [self.favorable], "params": self.params} | changes

    def options(self, **changes):
        return {"privileged": as_predicates(self.privileged), "basis": self.basis} | changes


PAPER_SETTING = {"params": {"weight_decay": 0.06}, "basis": "probability"}
DATASETS = {
    data.name: data
    for data in (
        PublicData("real/adult", "income", ">50K", "sex=Male", "sex == 'Male'"),
        PublicData("real/compas", "two_year_recid", 0, "race=Caucasian", "race == 'Caucasian'"),
        PublicData("real/german", "credit", "good", "age>=45", "age >= 45"),
        PublicData("real/bank", "y", "yes", "marital=single", "marital == 'single'"),
        PublicData("real/meps", "status", 1, "RACE=1", "RACE == 1"),
        PublicData("paper/german", "credit", 1, "age=1", "age == 1", **PAPER_SETTING),
        PublicData("paper/adult", "income", 1, "gender=1", "gender == 1", **PAPER_SETTING),
        PublicData("paper/sqf", "frisked", 1, "race=1", "race == 1", **PAPER_SETTING),
    )
}


@dataclass(frozen=True)
class PlantedCause:
    data: PublicData
    query: str
    new_label: str | int
    rate: float

    def corrupt(self, frame):
        chosen = frame.eval(self.query) & (np.random.default_rng(0).random(len(frame)) < self.rate)
        return frame.assign(
            **{self.data.label: frame[self.data.label].mask(chosen, self.new_label)}
        )


ADULT, COMPAS = DATASETS["real/adult"], DATASETS["real/compas"]
PLANTED_CAUSES = (
    PlantedCause(ADULT, "sex == 'Female' and marital_status == 'Married-civ-spouse'", "<=50K", 0.7),
    PlantedCause(ADULT, "sex == 'Male' and occupation == 'Craft-repair'", ">50K", 0.6),
    PlantedCause(ADULT, "sex == 'Female' and education_num >= 13", "<=50K", 0.8),
    PlantedCause(ADULT, "sex == 'Male' and age <= 28 and workclass == 'Private'", ">50K", 0.5),
    PlantedCause(COMPAS, "race == 'African-American' and age > 35 and priors_count <= 2", 1, 0.7),
    PlantedCause(COMPAS, "race == 'Caucasian' and priors_count >= 4", 0, 0.7),
    PlantedCause(COMPAS, "race == 'Hispanic'", 1, 0.6),
    PlantedCause(COMPAS, "race == 'African-American' and sex == 'Female'", 1, 0.7),
)


def random_patterns(features, count, seed=0):
    """Patterns of 1 to 3 conditions, with 5% to 30% support, each built around a random row."""
    random, patterns = np.random.default_rng(seed), {}
    while len(patterns) < count:
        row = features.iloc[random.integers(len(features))].to_dict()
        conditions = [
            (name, "==" if isinstance(row[name], str) else str(random.choice(["<=", ">="])))
            for name in sorted(
                random.choice(features.columns, random.integers(1, 4), replace=False).tolist()
            )
        ]
        query = " and ".join(f"{name} {op} {row[name]!r}" for name, op in conditions)
        if 0.05 <= features.eval(query).mean() <= 0.3:
            patterns[query] = [
                {"column": name, "op": op.replace("==", "="), "value": row[name]}
                for name, op in conditions
            ]
    return list(patterns.values())
