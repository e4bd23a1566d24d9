"""The one way to read patent files. The format is told from the content."""

import logging
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import IO, TypeAlias

from .aps import APS_START, aps_rows
from .columns import header_score, normalise, unique_headers
from .decoding import lines, open_text, wide_encoding
from .delimited import TABLE_SUFFIXES, Dialect, delimited_entries, sniff
from .drafts import count_headings, read_draft
from .errors import InputError
from .grids import Entry, HeaderScore, header_cells
from .objects import is_json, json_entries, parquet_entries
from .records import KEYS, Row, as_text, make_record
from .sources import NoPatentsError, Source, Unreadable, check_exists, open_sources
from .tables import table_rows
from .workbooks import workbook_tables
from .xml_stream import xml_rows

logger = logging.getLogger(__name__)

# A name for messages, the header's cells (None if each row names its own columns), and the rows.
_Table: TypeAlias = tuple[str, Sequence[str] | None, Iterator[Entry]]

_XML_START = re.compile(r"\s*<(?:\?xml|!DOCTYPE|!--|[A-Za-z][\w:.-]*[\s>/])", re.IGNORECASE)
_OTHER_FORMATS = {
    b"%PDF": "a PDF. Save its text as a .txt file",
    b"\xd0\xcf\x11\xe0": "an old or password-protected Office file. Save it as xlsx, CSV or plain text",
    b"{\\rtf": "rich text. Save it as plain text",
}


def read_rows(
    paths: str | Path | Iterable[str | Path], columns: Mapping[str, str] | None = None, *, labelled: bool = False
) -> Iterator[Row]:
    """Stream the records of files, folders, archives and stdin ("-"), in order.

    `columns` maps keys of the record to headers. With `labelled`, a table must have one column of labels.
    A bad record becomes a Row with an error; a bad file raises InputError.
    """
    given = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    for path in given:
        check_exists(path)
    if unknown := sorted(set(columns or ()) - set(KEYS)):
        raise InputError(f"A column cannot be read as {unknown[0]!r}. The keys are {', '.join(KEYS)}.")
    return _read_paths(given, columns or {}, labelled)


def read_sources(sources: Iterable[Source | Unreadable], columns: Mapping[str, str], labelled: bool) -> Iterator[Row]:
    """In a folder or an archive, a file of another kind is skipped and a damaged one counts as a bad record."""
    for source in sources:
        count = 0
        try:
            if isinstance(source, Unreadable):
                raise source.error
            for count, row in enumerate(_rows(source, columns, labelled), start=1):
                row.record["patent_id"] = row.record["patent_id"] or f"{source.short_name}:{count}"
                yield row
        except InputError as error:
            if isinstance(source, Source) and not source.is_member:
                raise
            if isinstance(error, NoPatentsError):
                logger.warning("Skipped: %s", error)
            else:
                yield Row(make_record({"patent_id": f"{source.short_name}:{count + 1}"}), source.name, error=str(error))


def read_table(path: str | Path, expected: Collection[str] = ()) -> Iterator[tuple[str, dict[str, str]]]:
    """Stream the (place, cells) of a table of any kind, as text under the file's own headers.

    The header is the row with the most of the `expected` names, in any case. A bad row raises InputError.
    """
    check_exists(path)
    return (row for source in open_sources(path) for row in read_source_table(source, expected))


def read_source_table(source: Source | Unreadable, expected: Collection[str]) -> Iterator[tuple[str, dict[str, str]]]:
    if isinstance(source, Unreadable):
        raise source.error
    names = set(map(normalise, expected))

    def score(cells: Sequence[str]) -> int:
        return len(names.intersection(map(normalise, cells))) if names else 1

    for _, _, entries in _binary_tables(source, score) or _text_tables(source, *_open(source), score):
        for place, cells, error in entries:
            if error:
                raise InputError(f"{place}: {error}")
            yield place, {header: as_text(cell) for header, cell in cells.items()}


def _read_paths(paths: list[str | Path], columns: Mapping[str, str], labelled: bool) -> Iterator[Row]:
    empty = []
    for path in paths:
        row = None
        for row in read_sources(open_sources(path), columns, labelled):
            yield row
        if row is None:
            empty.append("stdin" if str(path) == "-" else str(path))
    if empty and len(empty) == len(paths):
        raise InputError(f"No patents in {', '.join(empty)}: it is empty or has only a header. Check the file.")
    for name in empty:
        logger.warning("%s holds no patents.", name)


def _rows(source: Source, columns: Mapping[str, str], labelled: bool) -> Iterator[Row]:
    score = partial(header_score, columns=columns)
    tables = _binary_tables(source, score)
    if tables is None:
        if _is_xml(source):
            yield from xml_rows(source)
            return
        head, text = _open(source)
        if APS_START.search(head, 0, 1000):
            yield from aps_rows(lines(text, source.name), source.name)
            return
        if head.strip() and not is_json(head, source.suffix) and not _is_table(head, sniff(head, score), source):
            yield Row(read_draft(text, source.name), source.name)
            return
        tables = _text_tables(source, head, text, score)
    for name, header, entries in tables:
        headers = None if header is None else unique_headers(header_cells(header))
        yield from table_rows(entries, headers, name, columns, labelled)


def _binary_tables(source: Source, score: HeaderScore) -> Iterable[_Table] | None:
    if source.head.startswith(b"PK\x03\x04"):
        return workbook_tables(source, score)
    if source.head.startswith(b"PAR1"):
        return [(source.name, None, parquet_entries(source))]
    return None


def _text_tables(source: Source, head: str, text: IO[str], score: HeaderScore) -> Iterable[_Table]:
    if not head.strip():
        return []
    if is_json(head, source.suffix):
        return [(source.name, None, json_entries(head, text, source.name, score))]
    return [(source.name, *delimited_entries(text, sniff(head, score), source.name))]


def _open(source: Source) -> tuple[str, IO[str]]:
    for signature, advice in _OTHER_FORMATS.items():
        if source.head.startswith(signature):
            raise NoPatentsError(f"{source.name} is {advice}.")
    head, text = open_text(source)
    start = head[:4096]
    if len(re.findall(r"[\x00-\x08\x0e-\x19]", start)) > max(2, len(start) / 50):
        raise NoPatentsError(f"{source.name} is in no known format. Give XML, CSV, xlsx, JSON, Parquet or plain text.")
    return head, text


def _is_xml(source: Source) -> bool:
    start = source.head[:4096].decode(wide_encoding(source.head) or "utf-8-sig", "replace")
    return bool(_XML_START.match(start)) and (source.suffix != ".md" or "<?xml" in start)


def _is_table(head: str, dialect: Dialect, source: Source) -> bool:
    """Tell a table from a draft, whose lines hold commas too, and whose headings are the names of columns."""
    header = dialect.header
    starts_the_file = not any(map(any, dialect.rows[: header.position]))
    named_a_table, named_a_draft = source.suffix in TABLE_SUFFIXES, source.suffix in (".txt", ".md")
    has_a_header = header.width > 1 and (starts_the_file or named_a_table)
    if not has_a_header and count_headings(head) > (0 if source.suffix == ".md" else 1):
        return False
    if header.score > 1 or named_a_table:
        return True
    if dialect.is_regular():
        commas_of_prose = dialect.separator == "," and ", " in head.lstrip().partition("\n")[0]
        return header.score > 0 or not (named_a_draft and commas_of_prose)
    is_lone_column = header.score > 0 and starts_the_file and sum(map(any, dialect.rows)) > 2
    return is_lone_column and not named_a_draft
