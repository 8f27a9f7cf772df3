"""What a plan is to reach, what each costs, and how strong a reweighting has to be."""

from dataclasses import dataclass
from math import exp, inf, isnan, log

import numpy as np

from unskew_engine.jobs.repair.trials import Outcome, PlanTrials, Steps

# All in points of accuracy: a plan should be short, plain and small.
STEP_COST = 0.0005
CONDITION_COST = 0.0002
ROWS_COST = 0.002
AIM_COST = 0.2
OVERSHOOT_COST = 1
# When nothing can follow, closing the gap comes before all else.
LAST_PRICE = 10
# Aiming this far inside the target lets the held-out rows agree more often than not.
MARGIN = 0.002
# No retrain hits 0 exactly.
MIN_TARGET = 0.002
WEAKEST, STRONGEST = log(1.05), log(50)


@dataclass(frozen=True)
class Goal:
    target: float
    sign: float
    """Of the gap before any step."""
    budget: float
    most_touched: float

    @property
    def aim(self) -> float:
        return max(self.target - MARGIN, 0)

    def shortfall(self, outcome: Outcome) -> float:
        return max(abs(outcome.gap) - max(self.target, MIN_TARGET), 0)

    def cost(self, outcome: Outcome, price: float = LAST_PRICE) -> float:
        """`price` is the accuracy that one point of gap is worth."""
        is_allowed = outcome.accuracy_drop <= self.budget and outcome.touched <= self.most_touched
        if isnan(outcome.gap) or not is_allowed:
            return inf
        miss = self.aim - self.sign * outcome.gap
        conditions = sum(len({each.column for each in step.pattern}) for step in outcome.steps)
        return (
            price * self.shortfall(outcome)
            + OVERSHOOT_COST * max(miss - 2 * MARGIN, 0)
            + AIM_COST * min(abs(miss), 2 * MARGIN)
            + outcome.expected_drop
            + ROWS_COST * outcome.touched
            + STEP_COST * len(outcome.steps)
            + CONDITION_COST * conditions
        )

    def excess(self, outcome: Outcome) -> float:
        """Below zero while the last step could do more, and above once it does too much."""
        if isnan(outcome.gap):
            return 1
        return max(
            self.aim - self.sign * outcome.gap, 3 * (outcome.accuracy_drop - 0.97 * self.budget)
        )


def tune(trials: PlanTrials, goal: Goal, plans: list[Steps], tries: int) -> list[Outcome]:
    """Search each plan's last factor for the aim, or the end of the budget. Gives all it tried."""
    bases = list({repr(steps[:-1]): steps[:-1] for steps in plans}.values())
    base_excess = {repr(each.steps): goal.excess(each) for each in trials.run(bases)}
    searches = [_Search(steps, base_excess[repr(steps[:-1])]) for steps in plans]
    tried: list[Outcome] = []
    for _ in range(tries):
        searches = [search for search in searches if search.is_open]
        outcomes = trials.run([search.plan for search in searches])
        for search, outcome in zip(searches, outcomes, strict=True):
            search.learn(goal.excess(outcome))
        tried += outcomes
    return tried


class _Search:
    """False position on a step's strength, which is the size of its factor's logarithm."""

    def __init__(self, plan: Steps, excess_at_zero: float) -> None:
        self.plan = plan
        self.is_open = excess_at_zero < 0
        self._seen = {0.0: excess_at_zero}

    def learn(self, excess: float) -> None:
        *earlier, last = self.plan
        logarithm = log(last.factor or 1)
        self._seen[abs(logarithm)] = excess
        weak = sorted(strength for strength, each in self._seen.items() if each < 0)
        strong = [strength for strength, each in self._seen.items() if each >= 0]
        low, high = (weak[-1], min(strong)) if strong else weak[-2:]
        slope = (self._seen[high] - self._seen[low]) / (high - low)
        strength = np.clip(low - self._seen[low] / slope if slope > 0 else inf, WEAKEST, STRONGEST)
        factor = exp(np.copysign(strength, logarithm))
        factor = float(f"{factor:.2g}" if factor < 1 else f"{factor:.3g}")
        self.plan = (*earlier, last.model_copy(update={"factor": factor}))
        self.is_open = abs(excess) > MARGIN / 2 and abs(log(factor)) not in self._seen
