"""A list of patents to look up: bare numbers, or a table that has them in a column."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from .columns import id_headers, match_layout
from .decoding import lines, open_text
from .errors import InputError
from .reading import read_source_table
from .records import Record, make_record
from .sources import Source, Unreadable, open_sources
from .tables import record_of

_BARE_NUMBER = re.compile(r"[A-Za-z -]{0,6}\d(?:[\d /-]|,\d{3}(?!\d))*(?:[A-Za-z]\d?)?")


def read_patent_list(path: str | Path, columns: Mapping[str, str]) -> Iterator[Record]:
    record = None
    for source in open_sources(path):
        for record in _records(source, columns):
            yield record
    if record is None:
        raise InputError(f"{path} lists no patents. Give one number a line, or a table with a column patent_id.")


def _records(source: Source | Unreadable, columns: Mapping[str, str]) -> Iterator[Record]:
    if isinstance(source, Unreadable):
        raise source.error
    first_line = source.head[:200].replace(b"\0", b"").decode("ascii", "ignore").strip().splitlines()[:1]
    if first_line and _BARE_NUMBER.fullmatch(first_line[0].strip()):
        numbers = filter(None, map(str.strip, lines(open_text(source)[1], source.name)))
        yield from (make_record({"patent_id": number}) for number in numbers)
        return
    for place, cells in read_source_table(source, [*id_headers(), *columns.values()]):
        layout = match_layout(tuple(cells), columns)
        record, doubt = record_of(cells, layout)
        if doubt:
            raise InputError(f"{place}: {doubt}")
        if not record["patent_id"]:
            raise InputError(
                f"{place} has no patent number. Fill it in, or name its column with --column patent_id=HEADER."
            )
        yield record
