"""Measure every group, give the verdict, and say it in words. No torch here."""

from dataclasses import replace

from unskew_engine.audit.comparison import Comparison, rates_of, worst
from unskew_engine.audit.decisions import Decisions, Scope
from unskew_engine.audit.groups import partitions
from unskew_engine.tables.table import Table
from unskew_schemas.audit import AuditedGroup, AuditOptions, AuditResult, Check, Verdict
from unskew_schemas.base import Notice

MOST_NAMED = 5
SAID_FIRST = ("no_data", "stale_data", "nothing_to_compare", "favorable_assumed")


def audit(table: Table, scope: Scope, decisions: Decisions, options: AuditOptions) -> AuditResult:
    """Groups come from the whole table, so that one which is absent from the window is listed."""
    comparisons = [
        Comparison(replace(each, codes=each.codes[scope.rows]), decisions, options)
        for each in partitions(table, options)
    ]
    count = sum(each.count for each in comparisons)
    groups = [group for each in comparisons for group in each.groups(count)]
    warnings = (
        scope.notices + decisions.notices + (_notices(comparisons) if scope.rows.any() else [])
    )
    verdicts: list[Verdict] = [group.verdict for group in groups if group.verdict]
    if scope.is_stale or any(each.code == "nothing_to_compare" for each in warnings):
        verdicts.append("insufficient_evidence")
    verdict = worst(verdicts)
    not_assessed = [group.text for group in groups if not group.assessed]

    sentences = [each.message for each in warnings if each.code in SAID_FIRST]
    sentences.append(_finding(verdict, groups))
    if not_assessed and scope.rows.any():
        more = len(not_assessed) - MOST_NAMED
        sentences.append(
            f"Not assessed, with under {options.min_group_rows:,} rows: "
            + "; ".join(not_assessed[:MOST_NAMED])
            + (f"; and {more:,} more." if more > 0 else ".")
        )
    ratios = [group.impact_ratio for group in groups if group.impact_ratio is not None]
    return AuditResult(
        verdict=verdict,
        summary=" ".join(sentences),
        not_assessed=not_assessed,
        rows=len(decisions.favorable),
        lowest_impact_ratio=min(ratios, default=None),
        comparisons=count,
        accuracy=decisions.accuracy,
        groups=groups,
        breakdowns=[each.breakdown() for each in comparisons],
        warnings=warnings,
    )


def worst_check(groups: list[AuditedGroup], verdict: Verdict) -> tuple[AuditedGroup, Check] | None:
    """Of the checks with that verdict, the one that is furthest past its limit."""

    def excess(check: Check) -> float:
        ends = check.adjusted_interval or [check.value]
        if check.measure == "impact_ratio":
            return check.limit - max(min(end, 1 / end) if end else 0 for end in ends)
        return min(abs(end or 0) for end in ends) - check.limit

    found = [(g, check) for g in groups for check in g.checks if check.verdict == verdict]
    return max(found, key=lambda pair: excess(pair[1]), default=None)


def _finding(verdict: Verdict, groups: list[AuditedGroup]) -> str:
    if verdict == "pass":
        return "The audit passes: every assessed group is within the limits."
    opening = "The audit fails" if verdict == "fail" else "The evidence is insufficient"
    if not (found := worst_check(groups, verdict)):
        return f"{opening}."
    group, check = found
    is_ratio = check.measure == "impact_ratio"
    measure = "impact ratio" if is_ratio else f"{check.measure.replace('_', ' ')} gap"
    if verdict == "fail":
        rival = next(each for each in groups if each.text == check.against)
        pairs = {
            rate.words: (getattr(group, rate.name) or 0, getattr(rival, rate.name) or 0)
            for rate in rates_of(check.measure)
        }
        words, (own, other) = max(pairs.items(), key=lambda item: abs(item[1][0] - item[1][1]))
        size = "" if check.value is None else f" of {check.value:.2f}"
        return (
            f"{opening}: the {words} is {own:.1%} for {group.text} and {other:.1%} for "
            f"{rival.text}, and that {measure}{size} is past the limit of {check.limit:g}."
        )
    if check.value is None:
        reason = group.undefined.get(check.measure, "")
        return f"{opening}: {group.text} has no {measure}. {reason}".strip()
    return (
        f"{opening}: the {measure} of {group.text} is {check.value:.2f}, and its {group.rows:,} "
        f"rows cannot show on which side of {check.limit:g} the true one lies."
    )


def _notices(comparisons: list[Comparison]) -> list[Notice]:
    found = []
    for each in comparisons:
        partition, unknown = each.partition, each.breakdown().unknown_rows
        columns, is_single = " and ".join(partition.columns), len(partition.columns) == 1
        messages = {
            "nothing_to_compare": is_single
            and each.assessed.sum() < 2
            and f"Fewer than two groups of {columns} have enough rows to compare.",
            "unknown_group": is_single
            and unknown
            and f"{unknown:,} rows have no value for {columns} and are in none of its groups.",
            "reference_too_small": partition.named != each.named
            and f"The named reference for {columns} has too few rows, so the best-treated group "
            "takes its place.",
        }
        found += [Notice(code=code, message=text) for code, text in messages.items() if text]
    return found
