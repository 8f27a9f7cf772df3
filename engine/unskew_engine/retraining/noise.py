"""Retrains after changes that should not matter. They show how far chance alone moves a model."""

from unskew_engine.arrays import Floats
from unskew_engine.retraining.retrainer import Retrainer
from unskew_schemas.edits import Edit, RandomRows

NOISE_RETRAINS = 8
REMOVED_SHARE = 0.05


def noise_scores(retrainer: Retrainer) -> Floats:
    """Each retrain has another seed, and lacks a few random rows."""
    draws = range(NOISE_RETRAINS)
    edits = [Edit.of(random=RandomRows(share=REMOVED_SHARE, draw=n), factor=0) for n in draws]
    return retrainer.run(edits, [n + 1 for n in draws])
