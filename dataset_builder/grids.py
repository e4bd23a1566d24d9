"""What delimited text and worksheets share: rows of cells, with a header somewhere near the top."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from .columns import unique_headers
from .records import as_text

# Says how much a row looks like the header that the caller expects; 0 for not at all.
HeaderScore: TypeAlias = Callable[[Sequence[str]], int]


class Entry(NamedTuple):
    """A table's row or a JSON object, before its columns are given a meaning."""

    place: str
    cells: dict[str, Any]
    error: str | None = None


class Header(NamedTuple):
    score: int
    width: int  # the cells that are not blank
    position: int  # among the rows, from 0


def find_header(rows: Iterable[Sequence[Any]], score: HeaderScore) -> Header:
    """The best row by score, then by width, then the first."""
    best = Header(0, 0, 0)
    for position, row in enumerate(rows):
        cells = header_cells(row)
        found = Header(score(cells), sum(map(bool, cells)), position)
        if found[:2] > best[:2]:
            best = found
    return best


def header_cells(row: Sequence[Any]) -> list[str]:
    return [as_text(cell).lstrip("\ufeff") for cell in row]


def is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def grid_entries(
    rows: Iterable[tuple[Sequence[Any], str | None]], header: Sequence[Any], first_number: int, name: str
) -> Iterator[Entry]:
    """Name the cells of the (cells, error) rows below a header.

    Left out are blank rows, repeats of the header, and the fence that closes a Markdown code block.
    """
    names = header_cells(header)
    while names and not names[-1]:
        names.pop()
    headers = unique_headers(names)
    for number, (row, error) in enumerate(rows, start=first_number):
        if not error and (all(map(is_blank, row)) or _repeats(row, names) or row == ["```"]):
            continue
        cells = dict.fromkeys(headers, "") | dict(zip(headers, row, strict=False))
        if not all(map(is_blank, row[len(names) :])):
            wider = unique_headers(names + [""] * (len(row) - len(names)))
            cells |= {key: cell for key, cell in zip(wider, row, strict=True) if not is_blank(cell)}
        yield Entry(f"{name}, row {number}", cells, error)


def _repeats(row: Sequence[Any], names: list[str]) -> bool:
    return len(names) > 1 and header_cells(row[:1]) == names[:1] and header_cells(row[: len(names)]) == names
