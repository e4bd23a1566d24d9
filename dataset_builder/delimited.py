"""CSV, TSV and their kin."""

import csv
import io
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import IO

from . import limits
from .decoding import lines
from .grids import Entry, Header, HeaderScore, find_header, grid_entries

SEPARATORS = ",\t;|"
TABLE_SUFFIXES = (".csv", ".tsv", ".tab")

_GUARDED = tuple(f"'{start}" for start in "=+-@\t\r")  # what a spreadsheet would take for a formula


@dataclass
class Dialect:
    separator: str
    header: Header
    rows: list[list[str]]  # the first ones, which the choice rests on

    def is_regular(self) -> bool:
        """Whether this is a table and not prose: most rows are as wide as the header, whose cells are short."""
        if not self.rows:
            return False
        header, *below = self.rows[self.header.position :]
        widths = [len(row) for row in below if any(row)]
        as_wide = widths.count(len(header)) >= max(1, 0.7 * len(widths))
        return len(header) > 1 and as_wide and (self.header.score > 1 or max(map(len, header)) < 40)


def sniff(head: str, score: HeaderScore) -> Dialect:
    """The separator under which the best header appears."""
    dialects = []
    for separator in SEPARATORS:
        parsed = _Parser(iter(io.StringIO(head, newline="")), separator, skip_spaces=True).rows()
        rows = [row for row, _ in islice(parsed, limits.MAX_ROWS_ABOVE_HEADER + 1)]
        dialects.append(Dialect(separator, find_header(rows, score), rows))
    best = max(dialects, key=lambda dialect: dialect.header[:2])
    if best.header.score:
        return best
    return max(dialects, key=lambda dialect: (dialect.is_regular(), -dialect.header.position, dialect.header.width))


def delimited_entries(text: IO[str], dialect: Dialect, name: str) -> tuple[list[str], Iterator[Entry]]:
    """The header's cells and the rows below it."""
    parser = _Parser(lines(text, name), dialect.separator, skip_spaces=True)
    rows = parser.rows()
    header, _ = next(islice(rows, dialect.header.position, None))
    parser.width = len(header)
    parser.skip_spaces = f"{dialect.separator} " in parser.last_line
    return header, grid_entries(parser.rows(), header, dialect.header.position + 2, name)


class _Parser:
    """A strict CSV reader that outlives a stray quote: the fault costs one line, not the rest of the file."""

    def __init__(self, source: Iterator[str], separator: str, skip_spaces: bool) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_RECORD_BYTES))
        self.width: int | None = None
        self.skip_spaces = skip_spaces
        self.last_line = ""
        self._source = source
        self._separator = separator
        self._taken: list[str] = []  # the lines of the row being read
        self._again: deque[str] = deque()

    def rows(self) -> Iterator[tuple[list[str], str | None]]:
        reader = self._reader()
        while True:
            self._taken.clear()
            try:
                row, error = next(reader), None
            except StopIteration:
                return
            except csv.Error:
                self._again.extendleft(reversed(self._taken[1:]))
                row, error = self._line_with_stray_quote(self._taken[0].rstrip("\r\n"))
                reader = self._reader()
            if self.width == 1 and len(row) > 1 and not error:  # a lone column needs no quotes
                row = [self._separator.join(row)]
            elif self.width and not error and any(cell.strip() for cell in row[self.width :]):
                error = (
                    f"it has {len(row)} cells and the header has {self.width}. "
                    f"Put double quotes round text that holds {self._separator!r}."
                )
            yield [cell[1:] if cell.startswith(_GUARDED) else cell for cell in row], error

    def _reader(self) -> Iterator[list[str]]:
        return csv.reader(self._lines(), delimiter=self._separator, skipinitialspace=self.skip_spaces, strict=True)

    def _lines(self) -> Iterator[str]:
        while line := self._again.popleft() if self._again else next(self._source, ""):
            self._taken.append(line)
            self.last_line = line
            yield line

    def _line_with_stray_quote(self, line: str) -> tuple[list[str], str | None]:
        separator = re.escape(self._separator)
        cell = rf'{separator}(?: *"((?:[^"]|"")*+)" *(?={separator}|$)|([^{separator}]*))'
        row = [quoted.replace('""', '"') or bare for quoted, bare in re.findall(cell, f"{self._separator}{line}")]
        quotes_are_text = self._separator == "\t" or line.count('"') % 2 == 0
        if quotes_are_text and len(row) == self.width:
            return row, None
        return row, 'a double quote is not closed. Close it, and write a quote inside a quoted cell as "".'
