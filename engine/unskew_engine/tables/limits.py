"""How large a table may be. Each limit is checked before the memory for it is taken."""

from unskew_engine.errors import InputError

MOST_COLUMNS = 2_000
MOST_ROWS = 50_000_000
MOST_CELLS = 1_000_000_000
MOST_UNPACKED_BYTES = 8 * 1024**3
# Real tables pack to a tenth or a fiftieth. Below the harmless size, any ratio is let through.
MOST_PACKING = 200
HARMLESS_BYTES = 128 * 1024**2


def check_shape(rows: int, columns: int) -> None:
    if rows > MOST_ROWS or columns > MOST_COLUMNS or rows * columns > MOST_CELLS:
        raise InputError(
            f"The file has at least {rows:,} rows of {columns:,} columns. The limits are "
            f"{MOST_ROWS:,} rows, {MOST_COLUMNS:,} columns and {MOST_CELLS:,} cells."
        )


def check_unpacked(unpacked: int, packed: int) -> None:
    if unpacked > MOST_UNPACKED_BYTES:
        raise InputError(f"Unpacked, the file is past the limit of {MOST_UNPACKED_BYTES:,} bytes.")
    if unpacked > max(HARMLESS_BYTES, MOST_PACKING * packed):
        raise InputError(
            f"The file unpacks to over {MOST_PACKING} times its size, which is the limit. If it "
            "is a real table, upload it as plain CSV."
        )
