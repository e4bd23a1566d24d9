"""From a cell to a list of labels, however they were joined."""

import ast
import json
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

from .records import as_text

SEPARATOR = " > "  # between the steps of a path
NO_CATEGORY = {"none", "n/a", "-", "no category"}

_SYMBOL = r"[A-HY]\d\d(?: ?[A-Z](?![A-Z])(?: *\d{1,4} */ *\d{1,6}|\d+)?)?(?![A-Z0-9])"
_REMARK = r"(?: *\((?:[A-Z]{2}(?:, ?[A-Z]{2})*|[\d.]+)\))?"  # Espacenet's (EP,US), or a version such as (2006.01)
_SYMBOL_IN_LIST = re.compile(rf"({_SYMBOL}){_REMARK}[\s,;|/+]*", re.IGNORECASE)
_GROUP = re.compile(r"([A-HY]\d\d[A-Z])0*(\d+/\d+)")
_SUBCLASS = re.compile(r"[A-HY]\d\d[A-Z](?=\d|$)")
_BETWEEN_LABELS = re.compile(r"[;|\r\n\t]")
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")


class LabelSplitter:
    """Splits the cells of one column.

    A comma can join two labels or be part of a name, and one cell does not say which. It joins labels when the
    parts are used as labels on their own elsewhere in `sample`, the column's first cells.
    """

    def __init__(self, sample: Iterable[Any] = ()) -> None:
        cells = [_items(cell) for cell in sample if isinstance(cell, str) and not _is_literal(cell.strip())]
        items = {item for cell in cells for item in cell}
        self._known = {item.casefold() for item in items if "," not in item}
        with_comma = [item for item in items if "," in item]
        joined = sum(any(map(self._stands_alone, _parts(item))) or ", " not in item for item in with_comma)
        self._commas_join = all(len(cell) < 2 for cell in cells) and joined > len(with_comma) / 2
        self.names_with_commas = sorted(item for item in with_comma if not self._is_joined(item))

    def __call__(self, cell: Any) -> list[str]:
        if isinstance(cell, list | tuple):
            labels = [as_text(item.get("label", item) if isinstance(item, dict) else item) for item in cell]
        elif _is_literal(text := as_text(cell)):
            labels = _literal(text)
        else:
            labels = [label for item in _items(text) for label in (_parts(item) if self._is_joined(item) else [item])]
        return list(dict.fromkeys(unicodedata.normalize("NFC", label) for label in labels if label))

    def _stands_alone(self, part: str) -> bool:
        return part.casefold() in self._known or bool(_symbols(part) or re.fullmatch(r"[A-HY]", part))

    def _is_joined(self, item: str) -> bool:
        parts = _parts(item)
        return self._commas_join or all(self._stands_alone(part) or ">" in part for part in parts)


def continued(paths: list[str], steps: list[str]) -> list[str] | None:
    """The paths with the next level's steps: all under a single path, or one under each. None if neither fits."""
    if not paths or not steps:
        return paths or steps
    if len(paths) not in (1, len(steps)):
        return None
    pairs = zip(paths * (len(steps) // len(paths)), steps, strict=True)
    return [path if step.casefold() in NO_CATEGORY else path + SEPARATOR + step for path, step in pairs]


def full_symbols(labels: Iterable[str]) -> list[str]:
    """Those labels that are CPC or IPC groups, in the form H04L9/32."""
    matches = (_GROUP.fullmatch(_compact(label)) for label in labels)
    return list(dict.fromkeys(match[1] + match[2] for match in matches if match))


def subclasses(symbols: Iterable[str]) -> list[str]:
    """The distinct subclasses, sorted. What is no symbol is kept, for training to name it."""
    return sorted({match[0] if (match := _SUBCLASS.match(_compact(symbol))) else symbol for symbol in symbols})


def _compact(symbol: str) -> str:
    return "".join(symbol.split()).upper()


def _items(text: str) -> list[str]:
    pieces = filter(None, map(str.strip, _BETWEEN_LABELS.split(text.replace("\xa0", " "))))
    return [item for piece in pieces for item in _symbols(piece) or [piece]]


def _symbols(text: str) -> list[str]:
    """The symbols in `text`, if it holds nothing else."""
    symbols, position = [], 0
    while match := _SYMBOL_IN_LIST.match(text, position):
        symbols.append(match[1])
        position = match.end()
    return symbols if position == len(text) else []


def _parts(item: str) -> list[str]:
    return [part.strip() for part in re.split(r",(?![^(),]*(?:,[^(),]*){0,9}\))", item) if part.strip()]


def _is_literal(text: str) -> bool:
    return text[:1] + text[-1:] in ("[]", "{}") or (text.startswith(("('", '("')) and text.endswith(")"))


def _literal(text: str) -> list[str]:
    """A list as Python, NumPy, JSON or Postgres prints it."""
    inner = text[1:-1]
    if _QUOTED.sub("", inner).strip(", \r\n\t"):
        return [part.strip("'\"") for item in _items(inner) for part in _parts(item)]
    return [_unquote(item).strip() for item in _QUOTED.findall(inner)]


def _unquote(item: str) -> str:
    try:
        return item[1:-1] if "\\" not in item else json.loads(item) if item[0] == '"' else ast.literal_eval(item)
    except (ValueError, SyntaxError):
        return item[1:-1]


split_cell = LabelSplitter()  # for a cell on its own, such as one of symbols
