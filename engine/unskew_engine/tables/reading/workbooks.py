"""Turn one sheet of a workbook into CSV, in a process with limited memory.

A tiny workbook can name one cell far away, or repeat one long text, and so ask for terabytes.
"""

import csv
import json
import os
import resource
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from unskew_engine.errors import InputError, listing, quoted, suggestion
from unskew_engine.tables.reading.limits import check_unpacked
from unskew_engine.tables.values import TYPED

# A sheet is loaded whole, so it gets more memory than the API's other readers.
MAX_WORKBOOK_BYTES = 3 * 512 * 1024**2


def bare_environment() -> dict[str, str]:
    """What a child needs to import what this process does, and none of the service's secrets."""
    kept = ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "PYTHONHOME", "TMPDIR")
    inherited = {name: os.environ[name] for name in kept if name in os.environ}
    return inherited | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}


def write_sheet_as_csv(workbook: Path, sheet: str | None, target: Path) -> str:
    """Returns the sheet's name."""
    request = json.dumps([str(workbook), sheet, str(target)])
    command = [sys.executable, "-P", "-m", __name__]
    run = subprocess.run(
        command, input=request, capture_output=True, text=True, env=bare_environment()
    )
    if run.returncode:
        raise InputError(
            "The file is no workbook that can be read: it is damaged, locked, "
            f"or past the limit of {MAX_WORKBOOK_BYTES:,} bytes in memory. Save it as CSV."
        )
    answer: dict[str, Any] = json.loads(run.stdout)
    if "error" in answer:
        raise InputError(answer["error"], answer["field"])
    return str(answer["sheet"])


def _convert(path: str, wanted: str | None, target: str) -> str:
    from python_calamine import CalamineWorkbook, MergedCellsNotSupported

    with Path(path).open("rb") as file:
        book = CalamineWorkbook.from_filelike(file)
    name = _sheet_name(book, wanted)
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        merged = sheet.merged_cell_ranges
    except MergedCellsNotSupported:
        sheet, merged = book.get_sheet_by_name(name, load_merged_cells=False), []
    # Rows keep their numbers, for messages. Empty columns on the left are no part of the table.
    left = sheet.start[1] if sheet.start else 0
    rows = sheet.to_python(skip_empty_area=False)
    for (top, first), (bottom, last) in merged:
        _fill(rows[top : bottom + 1], first, last)
    size, packed = 0, Path(path).stat().st_size
    with Path(target).open("w", encoding="utf-8", newline="") as text:
        writer = csv.writer(text)
        for row in rows:
            size += writer.writerow(map(_spelt, row[left:]))
            check_unpacked(size, packed)
    return name


def _sheet_name(book: Any, wanted: str | None) -> str:
    from python_calamine import SheetVisibleEnum

    if wanted is not None:
        if wanted in book.sheet_names:
            return wanted
        message = f"There is no sheet {quoted(wanted)}. {suggestion(wanted, book.sheet_names)}"
        raise InputError(message, "spec.sheet")
    visible = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    if len(visible) > 1:
        # A sheet of notes has one column.
        sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in visible)
        visible = [sheet.name for sheet in sheets if sheet.width > 1] or visible[:1]
    if len(visible) > 1:
        message = f"Several sheets hold tables: {listing(visible)}. Set spec.sheet."
        raise InputError(message, "spec.sheet")
    return str(visible[0])


def _fill(rows: list[list[Any]], first: int, last: int) -> None:
    """A merged cell's value holds for all of its cells, unless it is a title or a note."""
    if rows and first < len(rows[0]) and sum(cell != "" for cell in rows[0]) > 1:
        for row in rows:
            row[first : last + 1] = [rows[0][first]] * len(row[first : last + 1])


def _spelt(cell: object) -> object:
    if not isinstance(cell, float):
        return cell
    return int(cell) if cell.is_integer() else f"{TYPED}{cell!r}"


if __name__ == "__main__":
    # macOS refuses to set the limit, and so does any system if the parent's limit is lower.
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_AS, (MAX_WORKBOOK_BYTES, MAX_WORKBOOK_BYTES))
    # This process has a limit of its own, in place of its parent's.
    resource.setrlimit(resource.RLIMIT_DATA, (resource.getrlimit(resource.RLIMIT_DATA)[1],) * 2)
    try:
        print(json.dumps({"sheet": _convert(*json.load(sys.stdin))}))
    except InputError as error:
        print(json.dumps({"error": error.message, "field": error.field}))
