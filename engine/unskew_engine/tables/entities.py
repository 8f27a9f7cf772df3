"""Find the column that tells which rows belong to one person."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from unskew_engine.arrays import Ints, Mask
from unskew_engine.errors import blaming, quoted
from unskew_engine.tables.table import ID_LIKE_NAME, Column, Table
from unskew_schemas.base import Notice

PERSON_ID = re.compile(
    r"(?i)(.*[\W_])?(person|people|individual|customer|client|applicant|borrower|patient|employee"
    r"|worker|user|member|student|candidate|subject|respondent|participant|defendant|household)"
    r"[\W_]?(id|uid|key|no|nr|num|number|code|ref|name)"
    r"|(id[\W_]?)?(person|customer|client|applicant|borrower|patient|employee|user|member|student)"
    r"|[pcu]?id|[gu]uid|ssn|e-?mail"
)
# Fewer values than this are categories, whatever the column is called.
MIN_ENTITIES = 20
# Where the name says nothing, the values have to be this many, and this rare on average.
MIN_UNNAMED_ENTITIES, MAX_ROWS_PER_UNNAMED_ENTITY = 50, 100
# Fewer repeats than this share of the rows do not change an interval.
MIN_REPEATS = 0.02
# A person may change groups, at this share of the rate at which strangers differ.
MAX_GROUP_CHANGES = 0.1


@dataclass(frozen=True, eq=False)
class Entities:
    column: str
    codes: Ints
    """A number for each row's person. A row without an id is a person of its own."""

    @classmethod
    def of(cls, column: Column) -> "Entities":
        codes = np.unique(column.values, return_inverse=True)[1]
        alone = np.flatnonzero(column.missing)
        codes[alone] = len(codes) + np.arange(len(alone))
        return cls(column.name, codes)

    def take(self, rows: Mask | Ints) -> "Entities":
        return Entities(self.column, self.codes[rows])

    def notice(self) -> Notice:
        return Notice(
            code="entity_column",
            message=f"The {len(self.codes):,} evaluation rows have {len(np.unique(self.codes)):,} "
            f"values of {quoted(self.column)}, and the rows of each count as one person.",
        )


def is_person_id(column: Column) -> bool:
    return bool(PERSON_ID.fullmatch(column.name)) and _count_values(column) >= MIN_ENTITIES


def find_entities(
    table: Table, named: str | bool | None, groups: Sequence[Ints], skipped: Collection[str]
) -> Entities | None:
    """The named column, or else a repeated id: one that is called so, or that keeps its groups.

    `groups` has each row's group for each way of grouping, and `skipped` their columns.
    """
    if named is not None:
        with blaming("entity_column"):
            return Entities.of(table[named]) if isinstance(named, str) else None
    found = []
    for column in (each for each in table if each.name not in skipped):
        is_named = is_person_id(column)
        if not (is_named or _may_be_id(column)):
            continue
        entities = Entities.of(column)
        _, first, index = np.unique(entities.codes, return_index=True, return_inverse=True)
        repeats = table.rows - len(first)
        if repeats > MIN_REPEATS * table.rows and (
            is_named or (groups and all(_is_kept(each, first[index], repeats) for each in groups))
        ):
            found.append((not is_named, len(first), entities))
    return min(found, key=lambda each: each[:2])[2] if found else None


def _may_be_id(column: Column) -> bool:
    if ID_LIKE_NAME.search(column.name):
        return _count_values(column) >= MIN_ENTITIES
    fewest = max(MIN_UNNAMED_ENTITIES, len(column.values) / MAX_ROWS_PER_UNNAMED_ENTITY)
    return not column.is_numeric and len(column.categories) >= fewest


def _count_values(column: Column) -> int:
    if column.is_numeric:
        return len(column.distinct_numbers) if column.type == "numeric" and column.is_whole else 0
    return len(column.categories)


def _is_kept(group: Ints, first_row: Ints, repeats: int) -> bool:
    shares = np.unique(group, return_counts=True)[1] / len(group)
    by_chance = repeats * (1 - np.sum(shares**2))
    changes = np.count_nonzero(group != group[first_row])
    return bool(changes + 1 <= MAX_GROUP_CHANGES * by_chance)
