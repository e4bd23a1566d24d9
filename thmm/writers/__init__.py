"""Rows out, as a workbook, CSV, TSV, JSON Lines or Parquet: in flat memory, and whole or not at all."""

import errno
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from ..dataset_builder.atomic import atomic_file
from ..dataset_builder.errors import InputError
from .table import Row, Table, plain_row
from .text import write_delimited, write_json_lines

SUFFIXES = (".xlsx", ".csv", ".tsv", ".jsonl", ".parquet")


def check_output(path: str | Path) -> None:
    """Say now, before the expensive work, if `path` could not be written afterwards. Changes nothing."""
    path = Path(path)
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"Cannot tell the format of {path}. End its name with one of {', '.join(SUFFIXES)}.")
    try:
        if not path.parent.is_dir():
            raise InputError(f"Cannot write {path}: there is no folder {path.parent}. Create it, or choose another.")
        if path.is_file():
            path.open("r+b").close()  # fails if the file is read-only or, on Windows, open in Excel
        elif path.exists():
            raise InputError(f"Cannot write {path}: it is a folder or a device. Give the name of a file.")
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. {_remedy(error)}") from error


def write_table(path: str | Path, rows: Iterable[Row], summary: Callable[[], list[Row]] | None = None) -> int:
    """Write the rows in the format that the suffix names, and return their number.

    Columns come in order of first appearance, with those named `thmm_*` last. Only a workbook has a place for a
    summary; `summary` is called once the rows have been consumed.
    """
    check_output(path)
    path = Path(path)
    try:
        with atomic_file(path) as temporary:
            return _write(temporary, path.suffix.lower(), map(plain_row, rows), summary)
    except OSError as error:
        raise InputError(f"{path} was not written ({error}). {_remedy(error)}") from error


def _write(path: Path, suffix: str, rows: Iterable[Row], summary: Callable[[], list[Row]] | None) -> int:
    if suffix == ".jsonl":
        return write_json_lines(path, rows)
    with Table(path.parent) as table:
        if suffix == ".xlsx":
            from .workbook import within_sheet, write_workbook

            table.extend(within_sheet(rows))
            write_workbook(path, table, summary() if summary else None)
        elif suffix == ".parquet":
            from .parquet import write_parquet

            table.extend(rows)
            write_parquet(path, table)
        else:
            table.extend(rows)
            write_delimited(path, table, "\t" if suffix == ".tsv" else ",")
        return len(table)


def _remedy(error: OSError) -> str:
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return "Free some space, or write to another disk."
    return "Close the file if another program has it open, check its permissions, or choose another place."
