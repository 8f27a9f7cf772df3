"""Generated loan applications with one planted cause of unfairness. No row is a real person."""

import numpy as np
import pandas as pd

PLANTED_CAUSE = "sex = Female and employment = Self-employed"


def generate_loans(rows: int, seed: int, *, biased: bool) -> pd.DataFrame:
    """Approval follows credit score, income and debt. If `biased`, one group is mostly refused."""
    random = np.random.default_rng(seed)
    loans = pd.DataFrame(
        {
            "sex": random.choice(["Female", "Male"], rows),
            "age": random.integers(21, 70, rows),
            "employment": random.choice(
                ["Salaried", "Self-employed", "Part-time", "Retired"],
                rows,
                p=[0.62, 0.11, 0.15, 0.12],
            ),
            "region": random.choice(["North", "South", "East", "West"], rows),
            "income": random.lognormal(10.8, 0.4, rows).round(-2),
            "debt_ratio": random.beta(2, 5, rows).round(2),
            "credit_score": random.normal(680, 60, rows).clip(300, 850).round(),
        }
    )
    merit = (
        (loans["credit_score"] - 670) / 35
        + 2 * np.log(loans["income"] / 49_000)
        - 5 * (loans["debt_ratio"] - 0.29)
    )
    approved = merit + random.logistic(size=rows) > 0
    if biased:
        targeted = (loans["sex"] == "Female") & (loans["employment"] == "Self-employed")
        approved &= ~(targeted & (random.random(rows) < 0.9))
    return loans.assign(approved=np.where(approved, "yes", "no"))
