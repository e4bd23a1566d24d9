"""CSV, TSV and JSON Lines."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from .table import Row, Table, as_json, as_text, own_last

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+([.,][0-9]+)?")  # in a CSV that was read, numbers are text too


def write_delimited(path: Path, table: Table, delimiter: str) -> None:
    columns = table.columns
    # Without the byte order mark, Excel reads the file in the local code page.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, delimiter=delimiter)
        if columns:
            writer.writerow(map(_cell, columns))
        writer.writerows([_cell(row.get(name)) for name in columns] for row in table)


def write_json_lines(path: Path, rows: Iterable[Row]) -> int:
    count = 0
    with path.open("w", encoding="utf-8", newline="\n") as file:
        for row in rows:
            line = as_json({name: row[name] for name in own_last(row)})
            for separator in "\x85\u2028\u2029":  # legal in JSON, but some readers end the line there
                line = line.replace(separator, f"\\u{ord(separator):04x}")
            file.write(line + "\n")
            count += 1
    return count


def _cell(value: Any) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe. A negative number is no text."""
    text = as_text(value)
    is_number = isinstance(value, int | float) or _NEGATIVE_NUMBER.fullmatch(text)
    return f"'{text}" if text.startswith(FORMULA_STARTS) and not is_number else text
