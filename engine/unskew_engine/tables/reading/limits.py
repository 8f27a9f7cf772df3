"""How large a table may be. Each limit is checked before the memory for it is taken."""

from unskew_engine.errors import InputError

MAX_COLUMNS = 2_000
MAX_ROWS = 50_000_000
MAX_CELLS = 1_000_000_000
# A column with more distinct words than this is free text, which no model encodes.
MAX_CATEGORIES = 20_000
MAX_ROW_BYTES = 1 << 22
MAX_UNPACKED_BYTES = 8 * 1024**3
# Real tables compress by a factor of 10 to 50, so a far higher factor marks a file that was made to
# exhaust memory. A file that unpacks to at most `HARMLESS_BYTES` may have any factor.
MAX_PACKING = 200
HARMLESS_BYTES = 128 * 1024**2


def check_shape(rows: int, columns: int) -> None:
    if rows > MAX_ROWS or columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise InputError(
            f"The file has at least {rows:,} rows of {columns:,} columns. The limits are "
            f"{MAX_ROWS:,} rows, {MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells."
        )


def check_unpacked(unpacked: int, packed: int) -> None:
    if unpacked > MAX_UNPACKED_BYTES:
        raise InputError(f"Unpacked, the file is past the limit of {MAX_UNPACKED_BYTES:,} bytes.")
    if unpacked > max(HARMLESS_BYTES, MAX_PACKING * packed):
        raise InputError(
            f"The file unpacks to over {MAX_PACKING} times its size, which is the limit. If it "
            "is a real table, upload it as plain CSV."
        )
