"""Excel workbooks."""

import logging
import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

from . import limits
from .columns import normalise
from .errors import InputError
from .grids import Entry, Header, HeaderScore, find_header, grid_entries, header_cells
from .sources import NoPatentsError, Source

logger = logging.getLogger(__name__)

_MERGED = re.compile(rb'mergeCell ref="([A-Z]+)(\d+):\1(\d+)"')


class _Sheet(NamedTuple):
    title: str
    header: Header
    cells: list[str]  # of the header

    @property
    def names(self) -> set[str]:
        return set(map(normalise, self.cells)) - {""}


def workbook_tables(source: Source, score: HeaderScore) -> Iterator[tuple[str, list[str], Iterator[Entry]]]:
    """The name, header and rows of the sheet that fits best, and of every other sheet with the same columns."""
    if "xl/workbook.xml" not in zipfile.ZipFile(source.stream).namelist():
        raise NoPatentsError(f"{source.name} is an office document, but not xlsx. Save it as xlsx, CSV or plain text.")
    book = _Workbook(source)
    sheets = []
    for title in book.visible_titles():
        top = list(islice(book.rows(title), limits.MAX_ROWS_ABOVE_HEADER + 1))
        if (header := find_header(top, score)).width:
            sheets.append(_Sheet(title, header, header_cells(top[header.position])))
    if not sheets:
        return
    best = max(sheets, key=lambda sheet: (sheet.header.score and "thmmlabels" in sheet.names, sheet.header.score))
    chosen = [sheet for sheet in sheets if sheet.names == best.names]
    for sheet in sheets:
        name = f"{source.name}, sheet {sheet.title}" if len(sheets) > 1 else source.name
        if sheet in chosen:
            rows = ((row, None) for row in islice(book.rows(sheet.title), sheet.header.position + 1, None))
            yield name, sheet.cells, grid_entries(rows, sheet.cells, sheet.header.position + 2, name)
        elif sheet.header.score and sheet.title != "Summary":
            logger.warning("%s is left out: its columns differ from those of sheet %s.", name, best.title)


class _Workbook:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._as_written = self._load(results=False)

    def visible_titles(self) -> list[str]:
        return [sheet.title for sheet in self._as_written.worksheets if sheet.sheet_state == "visible"]

    def rows(self, title: str) -> Iterator[list[Any]]:
        """A formula gives its stored result, or its own text if it has none, as when a script wrote "=1 ring"."""
        results: Iterator[tuple[int, Any]] | None = None
        merged = self._merged_downwards(title)
        carried: dict[int, tuple[int, Any]] = {}  # column -> the last row of its merged cell, and the value
        for number, row in enumerate(self._cells(self._as_written, title)):
            values = list(map(_value, row))
            if any(cell.data_type == "f" for cell in row):
                results = results or enumerate(self._cells(self._results, title))
                stored = next(cells for position, cells in results if position == number)
                values = [
                    value if cell.value is None and cell.data_type != "str" else _value(cell)
                    for value, cell in zip(values, stored, strict=True)
                ]
            carried = {column: span for column, span in carried.items() if span[0] >= number}
            carried |= {
                column: (last, values[column]) for column, last in merged.get(number, ()) if column < len(values)
            }
            for column, (_, value) in carried.items() if any(values) else ():
                values += [""] * (column + 1 - len(values))
                values[column] = value
            yield values

    def _merged_downwards(self, title: str) -> dict[int, list[tuple[int, int]]]:
        """First row -> (column, last row), from 0. openpyxl leaves merged cells out when it streams a sheet."""
        from openpyxl.utils import column_index_from_string

        merged, rest = defaultdict(list), b""
        with self._reading(), self._as_written[title]._get_source() as xml:
            while chunk := xml.read(2**20):
                for column, first, last in _MERGED.findall(rest + chunk):
                    if first != last:
                        merged[int(first) - 1].append((column_index_from_string(column.decode()) - 1, int(last) - 1))
                rest = chunk[-100:]
        return merged

    @cached_property
    def _results(self) -> Any:
        return self._load(results=True)

    def _load(self, results: bool) -> Any:
        from openpyxl import load_workbook

        with self._reading():
            return load_workbook(self._source.stream, read_only=True, data_only=results, keep_links=False)

    def _cells(self, book: Any, title: str) -> Iterator[Any]:
        sheet = book[title]
        sheet.reset_dimensions()  # some programs store a wrong size, which would cut the sheet short
        rows = sheet.iter_rows()
        while True:
            with self._reading():
                row = next(rows, None)
            if row is None:
                return
            yield row

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which we do not read
                yield
        except Exception as error:  # openpyxl has no exception of its own for a damaged file
            raise InputError(f"{self._source.name} is a damaged workbook ({error}). Save it again.") from error


def _value(cell: Any) -> Any:
    from openpyxl.utils.escape import unescape

    if isinstance(cell.value, str):
        return unescape(cell.value)
    if type(cell.value) is int and len(cell.number_format) > 1 and not cell.number_format.strip("0"):
        return str(cell.value).zfill(len(cell.number_format))  # an id shown with its leading zeros
    return "" if cell.value is None else cell.value
