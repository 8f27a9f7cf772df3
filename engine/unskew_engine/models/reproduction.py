"""How well a retrain on the registered data reproduces an uploaded model."""

from collections.abc import Callable
from typing import Literal

import numpy as np
from scipy.special import expit

from unskew_engine.arrays import Floats
from unskew_schemas.base import Notice
from unskew_schemas.models import Reproduction

# Mean differences in probability.
EXACT = 1e-7
NEGLIGIBLE = 0.002
# How far past the difference between two retrains an upload may lie.
BEYOND_LUCK = 1.5


def compare(
    uploaded: Floats, retrained: Floats, cutoff: float, other_retrains: Callable[[], list[Floats]]
) -> Reproduction:
    """All are scores of the same rows. The other retrains differ from the first only by luck."""
    difference = distance(uploaded, retrained)
    agreement = float(np.mean((uploaded > cutoff) == (retrained > cutoff)))
    match: Literal["exact", "close", "poor"] = "close"
    if difference <= EXACT and agreement == 1:
        match = "exact"
    elif difference > NEGLIGIBLE:
        by_luck = max(distance(other, retrained) for other in other_retrains())
        match = "poor" if difference > NEGLIGIBLE + BEYOND_LUCK * by_luck else "close"
    return Reproduction(match=match, decision_agreement=agreement, mean_difference=difference)


def distance(scores: Floats, others: Floats) -> float:
    return float(np.abs(expit(scores) - expit(others)).mean())


def poor_match(reproduction: Reproduction) -> Notice:
    if rows := reproduction.checked_rows:
        gap = (
            f"The gap is measured on the upload, which gave your model's predictions on {rows:,} "
            "rows, but causes may not hold for it."
        )
    else:
        gap = (
            "The upload was not checked against your model's predictions, so the gap may be "
            "wrong as well as the causes."
        )
    return Notice(
        code="poor_reproduction",
        message="Retraining on this training data does not reproduce the uploaded model: "
        f"{1 - reproduction.decision_agreement:.1%} of decisions differ, and probabilities by "
        f"{reproduction.mean_difference:.3f} on average. {gap} Check the training dataset, "
        "weight_column and params.",
    )
