"""Options that several commands share."""

import argparse
from collections.abc import Iterable

from ..dataset_builder.errors import InputError
from ..dataset_builder.records import KEYS

_ALSO_WRITTEN = {"id": "patent_id", "label": "labels", "code": "codes"}


def add_column_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--column",
        action="append",
        default=[],
        metavar="KEY=HEADER",
        help=f"read KEY from the column HEADER, as in title=Bezeichnung; may be repeated. Keys: {', '.join(KEYS)}",
    )


def parse_columns(values: Iterable[str] | None) -> dict[str, str]:
    """Turn `--column` values into {key: header}."""
    columns: dict[str, str] = {}
    for value in values or ():
        key, _, header = (part.strip() for part in value.partition("="))
        key = key.lower().replace("-", "_")
        key = _ALSO_WRITTEN.get(key, key)
        if key not in KEYS or not header:
            raise InputError(
                f"--column {value}: write KEY=HEADER, as in title=Bezeichnung, with a key among {', '.join(KEYS)}."
            )
        if columns.setdefault(key, header) != header:
            raise InputError(f"--column gives {key} twice, as {columns[key]!r} and {header!r}. Keep one.")
    return columns
