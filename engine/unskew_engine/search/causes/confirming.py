"""Keep the subgroups that stand out and that a retrain shows to widen the gap."""

from dataclasses import dataclass, replace
from math import exp

from unskew_engine.search.analysis import Analysis
from unskew_engine.search.causes.finder import CauseFinder, Standout
from unskew_engine.search.trials import Trial, run_trials
from unskew_engine.tables.training import label_conditions
from unskew_schemas.edits import Edit
from unskew_schemas.explain import Correction
from unskew_schemas.gaps import Effect
from unskew_schemas.repair import Step

# A subgroup that accounts for less of the gap than this is not worth an investigation.
MIN_RESPONSIBILITY = 0.02
# A fault with this share of the gap, and this shift in log-odds, is ranked by its evidence alone.
LARGE_RESPONSIBILITY, LARGE_SHIFT = 0.2, 1
# With this much evidence, a cause is listed even if the held-out rows are too few to confirm it.
PLAIN_Z, PLAIN_RESPONSIBILITY = 5, 0.05


@dataclass(frozen=True)
class FoundCause:
    standout: Standout
    trial: Trial
    effect: Effect
    correction: Correction | None
    is_mirror: bool = False
    """Of another cause."""

    @property
    def strength(self) -> float:
        share = (self.correction or self.effect).same_rate_responsibility or 0
        size = (
            min(abs(self.standout.shift) / LARGE_SHIFT, 1)
            * min(share / LARGE_RESPONSIBILITY, 1) ** 0.5
        )
        return float(self.standout.z * size)


def can_have_causes(analysis: Analysis) -> bool:
    return bool(analysis.pattern_columns) and analysis.holdout.gap_exceeds_noise


def find_causes(analysis: Analysis) -> list[FoundCause]:
    if not can_have_causes(analysis):
        return []
    return confirm_causes(analysis, CauseFinder(analysis).standouts())


def confirm_causes(analysis: Analysis, standouts: list[Standout]) -> list[FoundCause]:
    """Strongest first. A mirror that the data cannot rule out comes after all the others."""
    trials = run_trials(analysis, [each.pattern for each in standouts])
    effects = [analysis.holdout.effect(trial.scores, "same_rate") for trial in trials]
    doubtful = [
        s for s, effect in zip(standouts, effects, strict=True) if effect and not _widens(effect)
    ]
    corrections = _corrections(analysis, doubtful) if analysis.model.takes_weights else {}
    found = [
        FoundCause(standout, trial, effect, corrections.get(standout))
        for standout, trial, effect in zip(standouts, trials, effects, strict=True)
        if effect and (standout in corrections or _widens(effect) or _is_plain(standout, effect))
    ]
    kept = [each.standout for each in found]
    found = [replace(each, is_mirror=each.standout.mirror_of in kept) for each in found]
    return sorted(found, key=lambda each: (each.is_mirror, -each.strength))


def _corrections(analysis: Analysis, standouts: list[Standout]) -> dict[Standout, Correction]:
    """A removal also takes away all that the model could learn about such people, and that can
    hide a fault's effect. Weighting the surplus label down undoes only the fault.
    """
    favorable, unfavorable = label_conditions(analysis.model.training)
    steps = [
        Step(
            action="reweight",
            pattern=[*each.pattern, *(favorable if each.shift > 0 else unfavorable)],
            factor=float(f"{exp(-abs(each.shift)):.2g}"),
        )
        for each in standouts
    ]
    retrained = analysis.retrainer.run([Edit.of(pattern=s.pattern, factor=s.factor) for s in steps])
    return {
        standout: Correction(**dict(effect), text=str(step))
        for standout, step, scores in zip(standouts, steps, retrained, strict=True)
        if (effect := analysis.holdout.effect(scores, "same_rate")) and _widens(effect)
    }


def _widens(effect: Effect) -> bool:
    share, interval = effect.same_rate_responsibility, effect.same_rate_interval
    return bool(share and interval and interval[0] > 0 and share >= MIN_RESPONSIBILITY)


def _is_plain(standout: Standout, effect: Effect) -> bool:
    is_strong = standout.z >= PLAIN_Z and abs(standout.shift) >= LARGE_SHIFT
    widens = (
        effect.responsibility >= PLAIN_RESPONSIBILITY and (effect.same_rate_responsibility or 0) > 0
    )
    return is_strong and widens and not standout.mirror_of
