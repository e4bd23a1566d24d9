"""The Excel workbook: a sheet of patents made for review, and a summary."""

import datetime
import logging
import re
import tempfile
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError
from xlsxwriter.format import Format
from xlsxwriter.utility import xl_rowcol_to_cell
from xlsxwriter.worksheet import Worksheet

from ..dataset_builder.errors import InputError
from .table import Row, Table, as_text, plain_row
from .text import FORMULA_STARTS

logger = logging.getLogger(__name__)

# Excel's limits
MAX_ROWS = 1_048_576
MAX_COLUMNS = 16_384
MAX_CELL_LENGTH = 32_767  # in UTF-16 units
MAX_DIGITS = 15
FIRST_YEAR = 1901  # there are older patents, but no older dates; and Excel's 1900 has a day too many

CUT_MARK = " [... cut at Excel's limit]"
REVIEW_COLUMN = "thmm_needs_review"

_OTHER_FORMATS = ".csv, .tsv, .jsonl and .parquet"
_ILLEGAL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_HEADER_STYLE = {"bold": True, "bg_color": "#D9E1F2", "bottom": 1}
_REVIEW_STYLE = {"bg_color": "#FFF2CC"}


def within_sheet(rows: Iterable[Row]) -> Iterator[Row]:
    """Pass the rows on, and stop at the first that no longer fits below the header."""
    for number, row in enumerate(rows, start=2):
        if number > MAX_ROWS:
            raise InputError(
                f"An Excel sheet holds {MAX_ROWS - 1:,} rows below its header, and there are more. "
                f"Split the input, or choose another format: {_OTHER_FORMATS} have no limit."
            )
        yield row


def write_workbook(path: Path, table: Table, summary: list[Row] | None) -> None:
    with tempfile.TemporaryDirectory(prefix=".thmm-", dir=path.parent) as scratch:
        book = _Book(path, scratch)
        book.add_sheet("Patents", table)
        if summary is not None:
            with Table(path.parent) as summary_table:
                summary_table.extend(within_sheet(map(plain_row, summary)))
                book.add_sheet("Summary", summary_table)
        book.close()


class _Book:
    """Writes each value under its own type, never by guessing from its text, and notes what Excel could not hold."""

    def __init__(self, path: Path, scratch: str) -> None:
        self.workbook = Workbook(path, {"constant_memory": True, "tmpdir": scratch, "use_zip64": True})
        self.formats: dict[tuple, Format] = {}
        self.cut = _Cells()
        self.cleaned = _Cells()

    def add_sheet(self, title: str, table: Table) -> None:
        columns = table.columns
        if len(columns) > MAX_COLUMNS:
            raise InputError(
                f"An Excel sheet holds {MAX_COLUMNS:,} columns, and there are {len(columns):,}. "
                f"Choose another format: {_OTHER_FORMATS} have no limit."
            )
        sheet = self.workbook.add_worksheet(title)
        if not columns:
            return
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, len(table), len(columns) - 1)
        for column, (name, width) in enumerate(_widths(table).items()):
            sheet.set_column(column, column, width)
            self.write(sheet, 0, column, name, _HEADER_STYLE)
        for number, row in enumerate(table, start=1):
            style = _REVIEW_STYLE if row.get(REVIEW_COLUMN) is True else {}
            for column, name in enumerate(columns):
                self.write(sheet, number, column, row.get(name), style)

    def write(self, sheet: Worksheet, row: int, column: int, value: Any, style: dict[str, Any]) -> None:
        if isinstance(value, bool):
            sheet.write_boolean(row, column, value, self.format(style))
        elif isinstance(value, float) or (isinstance(value, int) and abs(value) < 10**MAX_DIGITS):
            sheet.write_number(row, column, value, self.format(style))
        elif isinstance(value, datetime.date) and value.year >= FIRST_YEAR and not getattr(value, "tzinfo", None):
            timed = isinstance(value, datetime.datetime) and value.time() != datetime.time()
            shown = "yyyy-mm-dd hh:mm:ss" if timed else "yyyy-mm-dd"
            sheet.write_datetime(row, column, value, self.format(style | {"num_format": shown}))
        elif text := self.fit(as_text(value), sheet, row, column):
            if text.startswith(FORMULA_STARTS):  # stays text even after someone edits the cell
                style = style | {"quote_prefix": True}
            sheet.write_string(row, column, text, self.format(style))
        else:
            sheet.write_blank(row, column, None, self.format(style))

    def format(self, style: dict[str, Any]) -> Format | None:
        key = tuple(style.items())
        if key and key not in self.formats:
            self.formats[key] = self.workbook.add_format(style)
        return self.formats.get(key)

    def fit(self, text: str, sheet: Worksheet, row: int, column: int) -> str:
        text, illegal = _ILLEGAL.subn(" ", text.replace("\r\n", "\n").replace("\r", "\n"))
        if illegal:
            self.cleaned.add(sheet, row, column)
        units = text[: MAX_CELL_LENGTH + 1].encode("utf-16-le")
        if len(units) <= 2 * MAX_CELL_LENGTH:
            return text
        self.cut.add(sheet, row, column)
        return units[: 2 * (MAX_CELL_LENGTH - len(CUT_MARK))].decode("utf-16-le", errors="ignore") + CUT_MARK

    def close(self) -> None:
        try:
            self.workbook.close()
        except FileCreateError as error:
            raise error.args[0] from None  # the OSError that it wraps
        for cells, change in (
            (self.cut, f"Text was cut at Excel's limit of {MAX_CELL_LENGTH:,} characters"),
            (self.cleaned, "Control characters, which Excel cannot hold, became spaces"),
        ):
            if cells.count:
                logger.warning("%s in %s. The formats %s keep the text whole.", change, cells, _OTHER_FORMATS)


class _Cells:
    """A count of cells, and the address of the first."""

    def __init__(self) -> None:
        self.count = 0
        self.first = ""

    def add(self, sheet: Worksheet, row: int, column: int) -> None:
        self.count += 1
        self.first = self.first or f"{sheet.name}!{xl_rowcol_to_cell(row, column)}"

    def __str__(self) -> str:
        return f"cell {self.first}" if self.count == 1 else f"{self.count:,} cells, the first being {self.first}"


def _widths(table: Table) -> dict[str, int]:
    """Wide enough for the header with its filter button, and for the first rows, up to a limit."""
    widths = {name: len(name) + 4 for name in table.columns}
    for row in islice(table, 1000):
        for name, value in row.items():
            widths[name] = max(widths[name], 8 if isinstance(value, float) else len(as_text(value)) + 2)
    return {name: min(width, 60) for name, width in widths.items()}
