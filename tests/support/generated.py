"""Generated tables with the label `y` and the groups `a` and `b`."""

import numpy as np
import pandas as pd


def people(rows, seed, *, advantage=1.0, holes=0.0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "group": random.choice(["a", "b"], rows),
            "job": random.choice(["cook", "nurse", "pilot", "smith"], rows, p=[0.4, 0.3, 0.2, 0.1]),
            "age": random.integers(18, 70, rows).astype(float),
            "income": random.lognormal(10, 0.5, rows).round(-1),
        }
    )
    merit = (frame["age"] - 45) / 15 + np.log(frame["income"] / 22_000) + (frame["job"] == "pilot")
    frame["y"] = (merit + advantage * (frame["group"] == "a") > random.logistic(size=rows)) * 1
    for column in ("job", "income"):
        frame[column] = frame[column].mask(random.random(rows) < holes)
    return frame


def visits(persons, rows_each, seed, **options):
    """Several rows for each person, who keeps the same group and label and nearly the same age."""
    frame = people(persons, seed, **options).assign(person_id=np.arange(persons) * 7 + 1000)
    frame = frame.loc[frame.index.repeat(rows_each)].reset_index(drop=True)
    return frame.assign(age=frame["age"] + np.random.default_rng(seed).integers(2, size=len(frame)))
