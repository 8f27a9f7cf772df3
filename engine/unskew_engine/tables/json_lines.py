"""Read JSON Lines as cells of text. A field is often a number in one line and text in the next."""

import json
from itertools import islice
from typing import Any

import pyarrow as pa

from unskew_engine.errors import InputError, quoted
from unskew_engine.tables.limits import check_shape
from unskew_engine.tables.text_files import TextFile

LINES_PER_BATCH = 20_000
LONGEST_LINE = 1 << 22
_decode = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str).decode


def read_json_lines(source: TextFile) -> pa.Table:
    """A blank line is an empty row, so that a row's position gives its line."""
    batches, names = [], dict[str, None]()
    with source.open() as file:
        lines = enumerate(iter(lambda: file.readline(LONGEST_LINE), ""), start=1)
        while records := [_record(*each) for each in islice(lines, LINES_PER_BATCH)]:
            names |= dict.fromkeys(name for record in records for name in record)
            check_shape(source.lines, len(names))
            batches.append(pa.table({name: _cells(name, records) for name in names}))
    return pa.concat_tables(batches, promote_options="default")


def _record(number: int, line: str) -> dict[str, Any]:
    try:
        record = _decode(line) if line.strip() else {}
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict):
        raise InputError(f"Line {number} is not one JSON object. Write one object on each line.")
    return record


def _cells(name: str, records: list[dict[str, Any]]) -> pa.Array:
    values = (record.get(name) for record in records)
    try:
        return pa.array([str(v).lower() if isinstance(v, bool) else v for v in values], pa.string())
    except pa.ArrowException as error:
        raise InputError(f"Field {quoted(name)} holds lists or objects. Flatten it.") from error
