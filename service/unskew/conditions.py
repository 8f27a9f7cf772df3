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
PRESENCE = re.compile(r"([^=<>]+?)\s+is\s+(missing|present)")


def as_predicates(conditions: Conditions) -> list[dict[str, Any]]:
    """The JSON form of one condition, or of several that must all hold."""
    listed = [conditions] if isinstance(conditions, str) else conditions
    return [_parse(each.strip()) if isinstance(each, str) else dict(each) for each in listed]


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
