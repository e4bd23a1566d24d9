"""Rows reduced to plain values, and held on disk until all their columns are known."""

import datetime
import json
import math
import pickle
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any, Self

Row = dict[str, Any]

OWN_COLUMNS = "thmm_"
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")  # JSON and file names can hold these; UTF-8 cannot


class Table:
    """Rows in a nameless temporary file. Keep it beside the output: the system's temporary folder may be memory."""

    def __init__(self, folder: Path) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 (closed by __exit__)
        self._columns: dict[str, None] = {}
        self._length = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Row]:
        self._file.seek(0)
        for _ in range(self._length):
            yield pickle.load(self._file)

    def extend(self, rows: Iterable[Row]) -> None:
        for row in rows:
            pickle.dump(row, self._file)
            self._columns.update(dict.fromkeys(row))
            self._length += 1

    @property
    def columns(self) -> list[str]:
        return own_last(self._columns)


def own_last(columns: Iterable[str]) -> list[str]:
    """The user's columns in their order, then ours."""
    return sorted(columns, key=lambda name: name.startswith(OWN_COLUMNS))


def plain_row(row: Mapping[Any, Any]) -> Row:
    """A copy that holds only what JSON can, and dates."""
    return {_plain(str(name)): _plain(value) for name, value in row.items()}


def as_text(value: Any) -> str:
    """A plain value as the text of one cell."""
    if value is None:
        return ""
    if isinstance(value, list):
        return "; ".join(map(as_text, value))
    if isinstance(value, dict):
        return as_json(value)
    return str(value)


def as_json(row: Row) -> str:
    return json.dumps(row, ensure_ascii=False, default=lambda date: date.isoformat())


def _plain(value: Any) -> Any:
    if isinstance(value, str):
        return str(value) if value.isascii() else _LONE_SURROGATE.sub("\ufffd", value)
    if hasattr(value, "tolist"):  # NumPy's scalars and arrays
        return _plain(value.tolist())
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    if isinstance(value, Decimal):
        return _plain(float(value)) if Decimal(str(float(value))) == value else str(value)
    if value is None or isinstance(value, int | float | datetime.date):
        return value
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, Mapping):
        return plain_row(value)
    return str(value)
