"""Read JSON as cells of text. A field is often a number in one record and text in the next."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import pyarrow as pa

from unskew_engine.errors import InputError
from unskew_engine.tables.reading.cells import Place, data_row
from unskew_engine.tables.reading.limits import MAX_ROW_BYTES, check_shape, check_unpacked
from unskew_engine.tables.reading.text_files import TextFile
from unskew_engine.tables.values import TYPED
from unskew_schemas.tables import Detected

# Records take far more memory as Python objects than as columns, so convert them in batches.
RECORDS_PER_BATCH = 5_000
# Objects below this depth stay whole, as text.
MAX_DEPTH = 5
FIRST_OF_LINES = re.compile(r"\{[^\r\n]*\}[ \t,]*[\r\n]")
Record = dict[str, Any]
_decode = json.JSONDecoder(parse_float=TYPED.__add__, parse_int=str, parse_constant=str).decode


def read_json(source: TextFile, detected: Detected) -> tuple[pa.Table, Place]:
    size = source.path.stat().st_size
    with source.open() as file:
        start = file.read(MAX_ROW_BYTES).strip()
        file.seek(0)
        if not FIRST_OF_LINES.match(start):
            detected.format = "json"
            return _table(_records_of(file.read()), size), data_row
        detected.format = "jsonl"
        # A blank line is an empty row, so that a row's position gives its line.
        records = (_record(*each) for each in enumerate(file, start=1))
        return _table(records, size), lambda row: f"line {row + 1}"


def _record(number: int, line: str) -> Record:
    try:
        record = _decode(line) if line.strip() else {}
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict):
        raise InputError(f"Line {number} is not one JSON object. Write one object on each line.")
    return record


def _records_of(text: str) -> list[Record]:
    """The records of a JSON document.

    They can be an array of objects, by itself or inside an object, or a frame as pandas writes it.
    """
    try:
        document = _decode(text)
    except (ValueError, RecursionError) as error:
        line = getattr(error, "lineno", 1)
        raise InputError(f"The file is not valid JSON in line {line}. Correct it.") from error
    if isinstance(document, dict):
        document = _unwrapped(document)
    if not _is_list_of(dict, document):
        raise InputError("The JSON file holds no records. Write an array of objects.")
    return list(document)


def _unwrapped(document: Record) -> list[Any]:
    parts = list(document.values())
    if len(arrays := [part for part in parts if _is_list_of(dict, part)]) == 1:
        return list(arrays[0])
    names, rows = document.get("columns"), document.get("data")
    try:
        if _is_list_of(str, names) and _is_list_of(list, rows):
            return [dict(zip(document["columns"], row, strict=True)) for row in document["data"]]
        if _is_list_of(list, parts):
            return [dict(zip(document, row, strict=True)) for row in zip(*parts, strict=True)]
    except ValueError as error:
        raise InputError("The JSON file's arrays differ in length. Correct them.") from error
    if not _is_list_of(dict, parts):
        return [document]
    if all(map(str.isdigit, document)):
        return parts
    by_row: dict[str, Record] = {}
    for name, column in document.items():
        for row, value in column.items():
            by_row.setdefault(row, {})[name] = value
    return list(by_row.values())


def _is_list_of(kind: type, items: Any) -> bool:
    return isinstance(items, list) and bool(items) and all(isinstance(i, kind) for i in items)


def _table(records: Iterable[Record], size: int) -> pa.Table:
    batches, names, rows, unread = [], set[str](), 0, iter(records)
    while batch := [dict(_fields(record)) for record in islice(unread, RECORDS_PER_BATCH)]:
        own = dict.fromkeys(name for record in batch for name in record)
        names, rows = names | own.keys(), rows + len(batch)
        check_shape(rows, len(names))
        # A key that a record lacks costs nothing in the file, and eight bytes in the table.
        check_unpacked(8 * rows * len(names), size)
        cells = {name: pa.array([r.get(name) for r in batch], pa.string()) for name in own}
        batches.append(pa.table(cells or {"": pa.nulls(len(batch), pa.string())}))
    return pa.concat_tables(batches, promote_options="default")


def _fields(record: Record, prefix: str = "") -> Iterator[tuple[str, str | None]]:
    """The fields of an inner object become columns, named like `address.city`."""
    for name, value in record.items():
        if value is None or isinstance(value, str):
            yield prefix + name, value
        elif isinstance(value, dict) and prefix.count(".") < MAX_DEPTH:
            yield from _fields(value, f"{prefix}{name}.")
        else:
            yield prefix + name, json.dumps(value, ensure_ascii=False).replace(TYPED, "")
