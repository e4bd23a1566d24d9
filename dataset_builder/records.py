"""The record that every reader produces, and the row that carries it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

FIELDS = ("title", "abstract", "claims", "brief_summary", "fig_desc", "detail_desc")
KEYS = ("patent_id", *FIELDS, "labels", "codes")

# `patent_id` and the fields are strings, "" when missing; `labels` and `codes` are lists of strings.
Record: TypeAlias = dict[str, Any]


@dataclass
class Row:
    """One record of the input. A record that could not be read has an `error`, and as much as is known of it."""

    record: Record
    place: str  # such as "export.csv, row 12"
    cells: dict[str, Any] = field(default_factory=dict)  # a table's own columns, in their order
    error: str | None = None


def make_record(values: Mapping[str, Any]) -> Record:
    """A record with every key, in the usual order."""
    record: Record = {key: values.get(key, "") for key in ("patent_id", *FIELDS)}
    record["labels"] = list(values.get("labels", ()))
    record["codes"] = list(values.get("codes", ()))
    return record


def as_text(value: Any) -> str:
    """A value of a spreadsheet, JSON or Parquet as text. A list, such as one of claims, has an item a line."""
    if isinstance(value, str):
        return value.strip()
    if value is None or value != value:
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, bytes):
        return value.decode(errors="replace").strip()
    if isinstance(value, dict):
        return as_text(value["text"] if "text" in value else list(value.values()))
    if isinstance(value, list | tuple):
        return "\n".join(filter(None, map(as_text, value)))
    return str(value)
