"""Parquet. A column keeps its type if all its values agree on one, and is text otherwise."""

import datetime
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from .table import Row, Table, as_text

ROW_GROUP_SIZE = 8_000_000  # in characters, roughly: one group is held in memory

_TEXT = pa.string()
_EMPTY_LIST = pa.list_(pa.null())
_TYPES = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), datetime.date: pa.date32()}


def write_parquet(path: Path, table: Table) -> None:
    found: dict[str, set[pa.DataType]] = {name: set() for name in table.columns}
    for row in table:
        for name, value in row.items():
            if value is not None:
                found[name].add(_type_of(value))
    schema = pa.schema({name: _common_type(types) for name, types in found.items()})
    with path.open("wb") as file, pq.ParquetWriter(file, schema, compression="zstd") as writer:
        for rows in _row_groups(table):
            columns = {field.name: [_cast(row.get(field.name), field.type) for row in rows] for field in schema}
            writer.write_table(pa.table(columns, schema=schema))


def _type_of(value: Any) -> pa.DataType:
    if isinstance(value, list):
        items = {_type_of(item) for item in value if item is not None}
        return pa.list_(_common_type(items)) if items else _EMPTY_LIST
    if isinstance(value, datetime.datetime):
        return pa.timestamp("us", tz="UTC" if value.tzinfo else None)
    if isinstance(value, int) and abs(value) > 2**53:  # might have to share a column with floats, which would round it
        return _TEXT
    return _TYPES.get(type(value), _TEXT)


def _common_type(types: set[pa.DataType]) -> pa.DataType:
    if types and all(map(pa.types.is_list, types)):
        return pa.list_(_common_type({kind.value_type for kind in types - {_EMPTY_LIST}}))
    if types == {pa.int64(), pa.float64()}:
        return pa.float64()
    return next(iter(types)) if len(types) == 1 else _TEXT


def _cast(value: Any, kind: pa.DataType) -> Any:
    if value is None:
        return None
    if pa.types.is_list(kind):
        return [_cast(item, kind.value_type) for item in value]
    return as_text(value) if kind == _TEXT else value


def _row_groups(table: Table) -> Iterator[list[Row]]:
    rows, size = [], 0
    for row in table:
        rows.append(row)
        size += sum(100 + len(as_text(value)) for value in row.values())  # an object costs about 100 bytes
        if size >= ROW_GROUP_SIZE:
            yield rows
            rows, size = [], 0
    if rows:
        yield rows
