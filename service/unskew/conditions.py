"""Conditions as people type them: `sex=Male`, `age >= 45`, `race in (A, B)`, `age is missing`."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from unskew_engine.errors import InputError, quoted
from unskew_engine.options import Predicate

Condition = str | Predicate | Mapping[str, Any]
Conditions = str | Sequence[Condition]

COMPARISON = re.compile(r"(.+?)\s*(!=|<=|>=|==|=|<|>)\s*(.+)", re.DOTALL)
MEMBERSHIP = re.compile(r"([^=<>]+?)\s+in\s+\((.+)\)", re.DOTALL)
# "and" also occurs in values, so it separates only when another condition follows.
NEXT_CONDITION = re.compile(
    r"\s+and\s+(?=(?:(?!\sand\s).)+?(?:[=<>]|\sin\s+\(|\sis\s+(?:missing|present)))"
)
SHIFT = re.compile(r"([^=]+?)\s*([+-])=\s*(\d*\.?\d+)")
PRESENCE = re.compile(r"([^=<>]+?)\s+is\s+(missing|present)")


def as_predicates(conditions: Conditions) -> list[dict[str, Any]]:
    """The JSON form of conditions that must all hold: a list, or text joined by "and"."""
    listed = NEXT_CONDITION.split(conditions) if isinstance(conditions, str) else conditions
    return [_parse(each.strip()) if isinstance(each, str) else dict(each) for each in listed]


def as_what_if(given: Conditions | Mapping[str, Any]) -> dict[str, Any]:
    """From a pattern, `{"pattern": ..., "changes": [...]}` or `sex=Male -> age+=5 and job=cook`."""
    if isinstance(given, Mapping):
        return {**given, "pattern": as_predicates(given.get("pattern", []))}
    if isinstance(given, str) and " -> " in given:
        pattern, _, changes = given.partition(" -> ")
        parsed = [_parse_change(each.strip()) for each in NEXT_CONDITION.split(changes)]
        return {"pattern": as_predicates(pattern), "changes": parsed}
    return {"pattern": as_predicates(given)}


def _parse_change(text: str) -> dict[str, Any]:
    if found := SHIFT.fullmatch(text):
        return {"column": found[1], "shift": float(found[2] + found[3])}
    column, _, value = text.partition("=")
    if not value:
        raise InputError(f"Cannot read the change {quoted(text)}. Write 'job=cook' or 'age+=5'.")
    return {"column": column.strip(), "set": value.strip()}


def _parse(text: str) -> dict[str, Any]:
    if found := PRESENCE.fullmatch(text):
        return {"column": found[1], "op": found[2]}
    if found := MEMBERSHIP.fullmatch(text):
        return {"column": found[1], "op": "in", "value": [v.strip() for v in found[2].split(",")]}
    if found := COMPARISON.fullmatch(text):
        return {"column": found[1], "op": found[2].replace("==", "="), "value": found[3]}
    raise InputError(
        f"Cannot read the condition {quoted(text)}. Write it like 'sex=Male', 'age>=45', "
        "'race in (A, B)' or 'age is missing'."
    )
