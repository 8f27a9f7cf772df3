"""Choose steps one at a time: propose, rehearse, retrain the best for real, and go on."""

from collections.abc import Iterable
from itertools import product

import numpy as np

from unskew_engine.errors import InputError
from unskew_engine.fairness.question import Question
from unskew_engine.progress import Progress
from unskew_engine.repair.bench import Bench, Outcome, RealBench, Rehearsal, Steps
from unskew_engine.repair.causes import find_causes
from unskew_engine.repair.goal import LAST_PRICE, Goal, tune
from unskew_engine.repair.plans import pattern_columns
from unskew_engine.repair.proposals import Conditions, Proposer, label_conditions, step_on
from unskew_engine.search.space import PatternSpace
from unskew_engine.tables.predicates import Pattern, covers
from unskew_schemas.repair import RepairOptions, Step

REHEARSED_TRIES = 4
REAL_TRIES = 4
FINALISTS = 3
# A new step may take over these shares of the work of the reweightings before it.
HANDED_OVER = (0.35, 0.65)
# The share of the gap that removing a cause must close.
SMALLEST_CAUSE = 0.1
# A factor this small is a removal in all but name.
NEARLY_REMOVED = 0.05


class Planner:
    def __init__(self, question: Question, options: RepairOptions) -> None:
        training = question.model.training
        self._options = options
        self._actions = [
            a
            for a in dict.fromkeys(options.actions)
            if a != "reweight" or question.model.takes_weights
        ]
        if not self._actions:
            message = f"{question.model.description} takes no sample weights. Allow 'remove'."
            raise InputError(message, "actions")
        self.real, self._rehearsal = RealBench(question), Rehearsal(question)
        rows = options.max_rows or training.table.rows
        share = rows / training.table.rows if rows >= 1 else rows
        self.goal = Goal(
            options.target_gap,
            np.sign(question.gap),
            options.max_accuracy_drop,
            share,
        )

        columns, sample = pattern_columns(training, options), self._rehearsal.training
        tests_label = training.label in columns and options.max_predicates > 1
        self._labels: list[Conditions] = label_conditions(training) if tests_label else [()]
        allowed = columns if options.pattern_columns else question.pattern_columns
        columns = [name for name in columns if name != training.label and name in allowed]
        if not columns:
            raise InputError("Patterns need a column besides the label.", "pattern_columns")
        fewest = int(options.min_support * sample.table.rows)
        width = options.max_predicates - tests_label
        self._space = PatternSpace(sample.table, training.table, columns, fewest, width)
        self._start = Outcome((), question.gap, 0, 0, 0)
        self.causes: list[Pattern] = []

    def plan(self, progress: Progress) -> Outcome:
        goal, options = self.goal, self._options
        current = best = self._start
        if not goal.shortfall(current):
            return current
        progress(0.1, "looking for causes")
        self.causes = self._causes()
        for bench in (self.real, self._rehearsal):
            bench.trust(self.causes)

        for number in range(options.max_steps):
            progress(0.2 + 0.7 * number / options.max_steps, f"choosing step {number + 1}")
            needed, is_last = goal.shortfall(current), number == options.max_steps - 1
            # At this price the budget that is left pays for the gap that is left.
            price = 2 * max(goal.budget - current.accuracy_drop, 0.002) / max(needed, 1e-9)
            price = LAST_PRICE if is_last else min(price, LAST_PRICE)
            if tried := self._cause_plans(current):
                price = LAST_PRICE
            else:
                tried = self._next_plans(current, price)
            best = min([best, *tried], key=goal.cost)
            chosen = min([current, *tried], key=lambda outcome: goal.cost(outcome, price))
            if chosen is current:
                break
            current = chosen
            if not goal.shortfall(current) and all(map(self.is_cause, current.steps)):
                return current
        return best

    def is_cause(self, step: Step) -> bool:
        return any(_is_within(step, cause) for cause in self.causes)

    def _causes(self) -> list[Pattern]:
        gap = self._start.gap
        found = find_causes(self._rehearsal.model, self._space, gap, self._options)
        patterns = [self._space.predicates(each) for each in found]
        removals = [(Step(action="remove", pattern=list(each)),) for each in patterns]
        return [
            pattern
            for pattern, outcome in zip(patterns, self._rehearsal.try_out(removals), strict=True)
            if 1 - outcome.gap / gap >= SMALLEST_CAUSE
        ]

    def _cause_plans(self, current: Outcome) -> list[Outcome]:
        """One step on a cause that has had none. Empty if none of them helps."""
        goal = self.goal
        if not goal.shortfall(current):
            return []
        self._rehearsal.agree_with(current)
        untreated = [c for c in self.causes if not any(_is_within(s, c) for s in current.steps)]
        plans = [(*current.steps, step) for step in self._cause_steps(untreated)]
        tried = self._retrain_best(self._try(self._rehearsal, plans, REHEARSED_TRIES), LAST_PRICE)
        return [each for each in tried if goal.cost(each) < goal.cost(current)]

    def _next_plans(self, current: Outcome, price: float) -> list[Outcome]:
        """Plans of one more step, as the real model takes them."""
        goal, rehearsal = self.goal, self._rehearsal
        rehearsal.agree_with(current)
        steps = list({repr(each): each for each in self._proposals(current)}.values())
        bases = [current.steps] if goal.shortfall(current) else []
        if any(step.factor and not self.is_cause(step) for step in current.steps):
            bases += [self._weakened(current.steps, share) for share in HANDED_OVER]
        plans = [(*base, step) for step in steps if step.factor for base in bases]
        plans += [(*current.steps, step) for step in steps if not step.factor]
        plans += [current.steps] if current.steps and current.steps[-1].factor else []
        return self._retrain_best(self._try(rehearsal, plans, REHEARSED_TRIES), price)

    def _retrain_best(self, rehearsed: list[Outcome], price: float) -> list[Outcome]:
        def ranked(at: float) -> list[Outcome]:
            return sorted(rehearsed, key=lambda outcome: self.goal.cost(outcome, at))

        leaders = [*ranked(price)[:1], *ranked(LAST_PRICE)[:1]]
        if self._rehearsal.is_real:
            return leaders
        finalists: dict[str, Steps] = {}
        for each in leaders + ranked(price):
            finalists.setdefault(repr((each.steps[-1].action, each.steps[-1].pattern)), each.steps)
        return self._try(self.real, list(finalists.values())[:FINALISTS], REAL_TRIES)

    def _try(self, bench: Bench, plans: list[Steps], tries: int) -> list[Outcome]:
        tried = tune(bench, self.goal, [plan for plan in plans if plan[-1].factor], tries)
        whole = [plan for plan in plans if not plan[-1].factor]
        if "remove" in self._actions:
            faint = [each.steps for each in tried if (each.steps[-1].factor or 1) <= NEARLY_REMOVED]
            whole += [
                (*plan[:-1], Step(action="remove", pattern=plan[-1].pattern)) for plan in faint
            ]
        return tried + bench.try_out(list({repr(plan): plan for plan in whole}.values()))

    def _proposals(self, current: Outcome) -> Iterable[Step]:
        used = [step.pattern for step in current.steps]
        needed = abs(current.gap) - self.goal.aim
        steps: list[Step] = []
        try:
            question = self._rehearsal.question_after(current.steps)
        except InputError:
            # The rehearsal model makes no favourable decision after these steps.
            return []
        room = self.goal.most_touched - current.touched if self.goal.most_touched < 1 else 1
        proposer = Proposer(
            question, self._space, self._labels, self._options, room, self.goal.sign
        )
        # Where rows can be reweighted, a removal is found as a factor that reaches its floor.
        for action in self._actions:
            if action == "reweight":
                steps += proposer.reweights()
            elif self.goal.shortfall(current) and (
                action != "remove" or "reweight" not in self._actions
            ):
                steps += proposer.whole_steps(action, needed)
        return (step for step in steps if step.pattern not in used)

    def _cause_steps(self, causes: list[Pattern]) -> Iterable[Step]:
        training = self._rehearsal.training
        for cause, label in product(causes, dict.fromkeys([(), *self._labels])):
            if not covers(pattern := (*cause, *label), training.table).any():
                continue
            for action in self._actions:
                if action == "reweight":
                    yield Step(action=action, pattern=list(pattern), factor=0.5)
                elif action != "update":
                    yield step_on(training, action, pattern)

    def _weakened(self, steps: Steps, share: float) -> Steps:
        def weaker(step: Step) -> Step:
            if not step.factor or self.is_cause(step):
                return step
            return step.model_copy(update={"factor": float(f"{step.factor ** (1 - share):.2g}")})

        return tuple(map(weaker, steps))


def _is_within(step: Step, cause: Pattern) -> bool:
    return set(cause) <= set(step.pattern)
