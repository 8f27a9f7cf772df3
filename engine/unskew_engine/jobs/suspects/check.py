"""Refuse a `suspects` job that cannot work."""

from unskew_engine.jobs import Inputs
from unskew_engine.metrics.evaluation import EvaluationSet
from unskew_schemas.suspects import SuspectsOptions


def check(options: SuspectsOptions, inputs: Inputs) -> None:
    if inputs.training:
        EvaluationSet.of(inputs.table, inputs.training, options)
