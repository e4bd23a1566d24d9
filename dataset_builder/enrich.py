"""The paper's enrichment step: join local PatentsView tables onto a list of patents, out of core, with DuckDB."""

import logging
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from . import limits
from .errors import InputError, require
from .labels import full_symbols, subclasses
from .patent_lists import read_patent_list
from .records import KEYS, Record, make_record
from .sources import Source, Unreadable, check_exists, open_sources

logger = logging.getLogger(__name__)

MEMORY_LIMIT = "2GB"  # DuckDB spills to disk beyond it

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


def enrich(
    patents: str | Path, tables: Sequence[str | Path], scratch: Path, columns: Mapping[str, str] | None = None
) -> Iterator[tuple[Record, bool]]:
    """Each patent in the list's order, and whether any table has it. What the list already gives is kept.

    Packed tables are unpacked under `scratch`, one at a time.
    """
    duckdb = require("duckdb", "enrich")
    for path in (patents, *tables):
        check_exists(path)
    with tempfile.TemporaryDirectory(prefix=".thmm-enrich-", dir=scratch) as folder:
        settings = {
            "memory_limit": MEMORY_LIMIT,
            "preserve_insertion_order": False,
            "autoinstall_known_extensions": False,
        }
        with duckdb.connect(str(Path(folder, "join.duckdb")), config=settings) as database:
            database.execute("SET enable_progress_bar = false")
            _load_list(database, read_patent_list(patents, columns or {}))
            _load_tables(database, tables, Path(folder, "table.tsv"))
            yield from _joined(database)


def patentsview_id(patent_id: str) -> str:
    """US 7,654,321 B2 and 07654321 are both 7654321; D0612345 is D612345."""
    compact = re.sub(r"[\s,./-]", "", patent_id.upper())
    return match[1] + match[2] if (match := _NUMBER.fullmatch(compact)) else compact


def _load_list(database: Any, records: Iterator[Record]) -> None:
    import pyarrow as pa

    from .arrow import batches, record_schema

    schema = record_schema().append(pa.field("position", pa.int64())).append(pa.field("number", pa.string()))
    keyed = (
        record | {"position": position, "number": patentsview_id(record["patent_id"])}
        for position, record in enumerate(records)
    )
    database.from_arrow(schema.empty_table()).create("wanted")
    for batch in batches(keyed, schema):
        database.from_arrow(pa.Table.from_batches([batch])).insert_into("wanted")


def _load_tables(database: Any, tables: Sequence[str | Path], copy: Path) -> None:
    database.execute("CREATE TABLE parts (number TEXT, key TEXT, sequence INTEGER, value TEXT)")
    keys: set[str] = set()
    for source in (source for path in tables for source in open_sources(path)):
        if isinstance(source, Unreadable):
            raise source.error
        first_line = source.head.decode("utf-8-sig", "replace").partition("\n")[0]
        header = [name.strip().strip('"') for name in first_line.split("\t")]
        if "patent_id" in header and not _COLUMNS.keys().isdisjoint(header):
            logger.info("Reading %s", source.name)
            _load_table(database, source, header, copy)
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


def _load_table(database: Any, source: Source, header: list[str], copy: Path) -> None:
    """Keep the rows of the wanted patents."""
    file = Path(source.name)
    if not file.is_file() or source.name.endswith(".gz") or re.search(r"[*?\[]", source.name):  # DuckDB would glob
        with (file := copy).open("wb") as unpacked:
            shutil.copyfileobj(source.stream, unpacked)
    parts = ", ".join(
        f"{{'key': '{key}', 'sequence': try_cast({order if order in header else 0} AS INTEGER), 'value': {name}}}"
        for name, (key, order) in _COLUMNS.items()
        if name in header
    )
    query = rf"""
        INSERT INTO parts
        SELECT regexp_replace(upper(trim(patent_id)), '^([A-Z]*)0+', '\1') AS number,
               unnest([{parts}], recursive := true)
        FROM read_csv($file, columns = $columns, header = true, auto_detect = false, delim = '\t', quote = '"',
                      escape = '"', compression = 'none', max_line_size = $longest, buffer_size = $longest,
                      parallel = false)
        WHERE number IN (SELECT number FROM wanted)
    """
    try:
        arguments = {"file": str(file), "columns": dict.fromkeys(header, "TEXT"), "longest": limits.MAX_RECORD_BYTES}
        database.execute(query, arguments)
    except require("duckdb", "enrich").Error as error:
        lines = [line for line in str(error).partition("Possible ")[0].splitlines() if 0 < len(line) < 200]
        cause = " ".join(line for line in lines[:4] if not line.startswith("Original Line"))
        raise InputError(f"{source.name} could not be joined ({cause}). Download the table again.") from error
    finally:
        copy.unlink(missing_ok=True)


def _joined(database: Any) -> Iterator[tuple[Record, bool]]:
    """Sorting spills to disk where DuckDB's ordered aggregates do not, so the parts are put together here."""
    own = database.cursor().execute(f"SELECT {', '.join(KEYS)} FROM wanted ORDER BY position")
    parts = database.execute(
        "SELECT position, key, sequence, value FROM wanted LEFT JOIN parts USING (number) ORDER BY ALL"
    )
    for _, rows in groupby(iter(parts.fetchone, None), key=lambda row: row[0]):
        record = make_record(dict(zip(KEYS, own.fetchone(), strict=True)))
        values: dict[str, list[str]] = {}
        for _, key, _, value in dict.fromkeys(rows):  # the tables repeat some rows
            if key:
                values.setdefault(key, []).extend([value.strip()] if value and value.strip() else [])
        for key, texts in values.items():
            join = {"labels": subclasses, "codes": full_symbols}.get(key, "\n".join)
            record[key] = record[key] or join(texts)
        yield record, bool(values)
