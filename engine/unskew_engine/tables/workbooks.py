"""Turn one sheet of a workbook into CSV, in a process with limited memory.

A tiny workbook can name one cell far away, or repeat one long text, and so ask for terabytes.
"""

import csv
import json
import resource
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from unskew_engine.errors import InputError, listing, quoted, suggestion

MOST_BYTES = 3 * 512 * 1024**2


def write_sheet_as_csv(workbook: Path, sheet: str | None, target: Path) -> str:
    """Returns the sheet's name."""
    request = json.dumps([str(workbook), sheet, str(target)])
    command = [sys.executable, "-P", "-m", __name__]
    run = subprocess.run(command, input=request, capture_output=True, text=True, env={})
    if run.returncode:
        raise InputError(
            "The file is no workbook that can be read: it is damaged, locked, another kind of "
            f"zip, or past the limit of {MOST_BYTES:,} bytes in memory. Save it as CSV."
        )
    answer: dict[str, str] = json.loads(run.stdout)
    if "error" in answer:
        raise InputError(answer["error"], "spec.sheet")
    return answer["sheet"]


def _convert(path: str, wanted: str | None, target: str) -> dict[str, str]:
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    with Path(path).open("rb") as file:
        book = CalamineWorkbook.from_filelike(file)
    if wanted is None:
        visible = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        # A sheet of notes has one column.
        tables = [name for name in visible if book.get_sheet_by_name(name).width > 1] or visible[:1]
        if len(tables) > 1:
            return {"error": f"Several sheets hold tables: {listing(tables)}. Set spec.sheet."}
        wanted = tables[0]
    elif wanted not in book.sheet_names:
        return {
            "error": f"There is no sheet {quoted(wanted)}. {suggestion(wanted, book.sheet_names)}"
        }
    with Path(target).open("w", encoding="utf-8", newline="") as text:
        csv.writer(text).writerows(
            [int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in row]
            for row in book.get_sheet_by_name(wanted).iter_rows()
        )
    return {"sheet": wanted}


if __name__ == "__main__":
    # macOS, or a parent with a lower limit, refuses.
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))
    print(json.dumps(_convert(*json.load(sys.stdin))))
