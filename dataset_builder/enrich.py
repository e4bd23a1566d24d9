"""The paper's enrichment step: join local PatentsView tables onto a list of patents, out of core.

The engine is SQLite, which keeps long texts on disk. DuckDB, limited to 2 GB, ran out of memory on 2.5 GB of
detailed descriptions.
"""

import csv
import json
import logging
import re
import sqlite3
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import IO

from . import limits
from .decoding import lines, open_text
from .errors import InputError
from .labels import full_symbols, subclasses
from .patent_lists import read_patent_list
from .records import Record
from .sources import Unreadable, check_exists, open_sources

logger = logging.getLogger(__name__)

# A table is known by its columns: PatentsView's name -> the key of the record, and the column that orders its rows.
_COLUMNS = {
    "patent_title": ("title", None),
    "patent_abstract": ("abstract", None),
    "claim_text": ("claims", "claim_sequence"),
    "summary_text": ("brief_summary", None),
    "draw_desc_text": ("fig_desc", "draw_desc_sequence"),
    "description_text": ("detail_desc", None),
    "cpc_subclass": ("labels", "cpc_sequence"),
    "cpc_group": ("codes", "cpc_sequence"),
}
_NUMBER = re.compile(r"(?:US)?([A-Z]{0,2})0*(\d+)(?:[A-Z]\d?)?")
_SCHEMA = """
    PRAGMA journal_mode = OFF;
    PRAGMA synchronous = OFF;
    CREATE TABLE wanted (number TEXT, record TEXT);
    CREATE TABLE parts (number TEXT, key TEXT, sequence INTEGER, value TEXT);
    CREATE INDEX wanted_by_number ON wanted (number);
    CREATE INDEX parts_in_order ON parts (number, key, sequence);
"""
_KEEP_IF_WANTED = "INSERT INTO parts SELECT ?1, ?2, ?3, ?4 WHERE EXISTS (SELECT 1 FROM wanted WHERE number = ?1)"
_PARTS_OF = "SELECT key, sequence, value FROM parts WHERE number = ? ORDER BY key, sequence"


def enrich(
    patents: str | Path, tables: Sequence[str | Path], scratch: Path, columns: Mapping[str, str] | None = None
) -> Iterator[tuple[Record, bool]]:
    """Each patent in the list's order, and whether any table has it. What the list already gives is kept.

    The wanted rows of the tables are held in a temporary database under `scratch`.
    """
    for path in (patents, *tables):
        check_exists(path)
    records = read_patent_list(patents, columns or {})
    with (
        tempfile.TemporaryDirectory(prefix=".thmm-enrich-", dir=scratch) as folder,
        closing(sqlite3.connect(Path(folder, "join.sqlite"))) as database,
    ):
        try:
            database.executescript(_SCHEMA)
            wanted = ((patentsview_id(record["patent_id"]), json.dumps(record)) for record in records)
            database.executemany("INSERT INTO wanted VALUES (?, ?)", wanted)
            _load_tables(database, tables)
            yield from _joined(database)
        except sqlite3.OperationalError as error:
            raise InputError(f"The join in {scratch} failed ({error}). Check the free space there.") from error


def patentsview_id(patent_id: str) -> str:
    """US 7,654,321 B2 and 07654321 are both 7654321; D0612345 is D612345."""
    if patent_id.isdigit():
        return patent_id.lstrip("0")
    compact = re.sub(r"[\s,./-]", "", patent_id.upper())
    return match[1] + match[2] if (match := _NUMBER.fullmatch(compact)) else compact


def _load_tables(database: sqlite3.Connection, tables: Sequence[str | Path]) -> None:
    keys: set[str] = set()
    for source in (source for path in tables for source in open_sources(path)):
        if isinstance(source, Unreadable):
            raise source.error
        head, text = open_text(source)
        header = [name.strip().strip('"').strip().lower() for name in re.split("[\r\n]", head)[0].split("\t")]
        if "patent_id" in header and not _COLUMNS.keys().isdisjoint(header):
            logger.info("Reading %s", source.name)
            database.executemany(_KEEP_IF_WANTED, _parts(source.name, text, header))
            keys.update(_COLUMNS[name][0] for name in header if name in _COLUMNS)
        else:
            logger.info("Skipped %s: it has none of the columns that are joined.", source.name)
    if not keys:
        raise InputError(
            f"No PatentsView table in {', '.join(map(str, tables))}. Give tab-separated files such as "
            f"g_patent.tsv.zip, with the column patent_id and one of {', '.join(_COLUMNS)}."
        )
    if absent := [name for name, (key, _) in _COLUMNS.items() if key not in keys]:
        logger.warning("No table has the column %s, so that is not filled in.", " or ".join(absent))


def _parts(table: str, text: IO[str], header: list[str]) -> Iterator[tuple[str, str, str, str]]:
    """The (number, key, sequence, value) of each cell that is joined."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_RECORD_BYTES))
    id_at = header.index("patent_id")
    taken = [
        (key, header.index(name), header.index(order) if order and order in header else None)
        for name, (key, order) in _COLUMNS.items()
        if name in header
    ]
    rows = csv.reader(lines(text, table), delimiter="\t", strict=True)
    try:
        next(rows)
        for row in rows:
            if not any(map(str.strip, row)):
                continue
            if len(row) != len(header):
                raise csv.Error(f"{len(row)} cells under a header of {len(header)}")
            number = patentsview_id(row[id_at])
            for key, value_at, order_at in taken:
                yield number, key, "0" if order_at is None else row[order_at], row[value_at].strip()
    except csv.Error as error:
        raise InputError(f"{table}, line {rows.line_num} is damaged ({error}). Download it again.") from error


def _joined(database: sqlite3.Connection) -> Iterator[tuple[Record, bool]]:
    for number, written in database.execute("SELECT number, record FROM wanted ORDER BY rowid"):
        record = json.loads(written)
        values: dict[str, list[str]] = {}
        for key, _, value in dict.fromkeys(database.execute(_PARTS_OF, (number,))):  # the tables repeat some rows
            values.setdefault(key, []).extend([value] if value else [])
        for key, texts in values.items():
            join = {"labels": subclasses, "codes": full_symbols}.get(key, "\n".join)
            record[key] = record[key] or join(texts)
        yield record, bool(values)
