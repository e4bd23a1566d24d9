"""A company's own taxonomy, from a table or from labels written as paths."""

import difflib
import logging
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from ..dataset_builder.columns import LEVEL_HEADERS, level_columns, normalise
from ..dataset_builder.errors import InputError
from ..dataset_builder.labels import NO_CATEGORY, SEPARATOR
from ..dataset_builder.reading import read_table

logger = logging.getLogger(__name__)

MAX_DEPTH = 64

_STEP = re.compile(r"\s*(?:->|>+|›|»|→)\s*")
_HEADERS = {
    "code": ("code", "id", "key", "path", "categoryid", "categorycode"),
    "parent": ("parent", "parentcode", "parentid", "parentcategory", "parentname"),
    "title": ("title", "name", "category", "categoryname", "label"),
    "description": ("description", "descriptions", "definition", "scope"),
}
_MARKS = (", ", "; ", " | ", ",", ";", "|")  # at which the reader splits a cell
_LONGEST_NAME = 6  # in parts between them
_RARE = 2  # uses of a label that may be a misspelling


@dataclass
class Category:
    label: str  # what the model calls it: its code, or its path where codes are missing or repeat
    parent: str | None
    title: str
    description: str = ""


class Categories:
    """Finds the category that a user's label means: by code, by title or by path, in any letter case."""

    def __init__(self, categories: Iterable[Category]) -> None:
        self.by_label = {category.label: category for category in categories}
        self._exact: dict[tuple[str, ...], set[str]] = {}
        self._loose: dict[tuple[str, ...], set[str]] = {}
        for label in self.by_label:
            self._exact.setdefault(_key(label), set()).add(label)
            path = self.path(label)
            for names in ([c.title for c in path], [_steps(c.label)[-1] for c in path]):
                for start in range(len(names)):
                    self._loose.setdefault(_key(SEPARATOR.join(names[start:])), set()).add(label)

    def path(self, label: str) -> list[Category]:
        path = [self.by_label[label]]
        while path[0].parent is not None:
            path.insert(0, self.by_label[path[0].parent])
        return path

    def labels_of(self, written: Iterable[str], place: str) -> list[str]:
        """The labels meant, with their ancestors."""
        found = [label for text in self._rejoined(list(written)) for label in self._find(text, place)]
        return list(dict.fromkeys(category.label for label in found for category in self.path(label)))

    def _rejoined(self, parts: list[str]) -> list[str]:
        """Undo the reader's splitting of a name that has a comma, a semicolon or a bar in it."""
        names = []
        while parts:
            joins = ((n, mark.join(parts[:n])) for n in range(min(len(parts), _LONGEST_NAME), 1, -1) for mark in _MARKS)
            used, name = next(((n, text) for n, text in joins if self._matches(text)), (1, parts[0]))
            names.append(name)
            parts = parts[used:]
        return names

    def _matches(self, text: str) -> set[str]:
        return {text} & self.by_label.keys() or self._exact.get(_key(text)) or self._loose.get(_key(text)) or set()

    def _find(self, text: str, place: str) -> list[str]:
        matches = self._matches(text)
        if len(matches) > 1:
            choices = " or ".join(map(repr, sorted(matches)))
            raise InputError(f"{place}: the label {text!r} fits several categories. Write {choices}.")
        if matches or text.casefold() in NO_CATEGORY:
            return list(matches)
        if len(parts := text.split(",")) > 1 and all(map(self._matches, parts)):
            return [label for part in parts for label in self._find(part, place)]
        names = {name for category in self.by_label.values() for name in (category.label, category.title)}
        close = difflib.get_close_matches(text, sorted(names), n=1)
        remedy = f"Did you mean {close[0]!r}?" if close else "Correct it, or add it to the taxonomy."
        raise InputError(f"{place}: the label {text!r} is not in the taxonomy. {remedy}")


def from_paths(labels: Iterable[str]) -> Categories:
    """The tree that labels such as `Battery > Anode > Silicon` imply. The commonest spelling names each step."""
    spellings: dict[tuple[str, ...], Counter[str]] = {}
    for label, count in Counter(labels).items():
        steps, key = _steps(label), _key(label)
        if len(steps) > MAX_DEPTH:
            raise InputError(f"The label {label[:60]!r} is over {MAX_DEPTH} levels deep. Shorten it.")
        if label.casefold() not in NO_CATEGORY:
            for depth, step in enumerate(steps, start=1):
                spellings.setdefault(key[:depth], Counter())[step] += count
    categories: dict[tuple[str, ...], Category] = {}
    for key in sorted(spellings, key=len):
        title, parent = spellings[key].most_common(1)[0][0], categories.get(key[:-1])
        label = parent.label + SEPARATOR + title if parent else title
        categories[key] = Category(label, parent.label if parent else None, title)
    _warn_of_misspellings({categories[key].label: uses.total() for key, uses in spellings.items()})
    return Categories(categories.values())


def _warn_of_misspellings(uses: dict[str, int]) -> None:
    """Without a table of categories, a slip of the keyboard makes a new one."""
    common = {label for label, count in uses.items() if count > 2 * _RARE}
    for label in [label for label, count in uses.items() if count <= _RARE][:100]:
        above, mark, name = label.rpartition(SEPARATOR)
        siblings = [step for parent, _, step in (other.rpartition(SEPARATOR) for other in common) if parent == above]
        close = difflib.get_close_matches(name, siblings, n=1, cutoff=0.8)
        if close and re.findall(r"\d+", name) == re.findall(r"\d+", close[0]):
            logger.warning(
                f"{label!r} becomes a category of its own. If {above + mark + close[0]!r} was meant, correct it."
            )


@dataclass(eq=False)
class _Entry:
    place: str
    code: str
    parent: str
    title: str
    description: str
    label: str = ""  # a code that stands beside a path


def from_table(path: str | Path) -> Categories:
    """Read a table of code, parent, title and description. A code or a title is enough, and a code may be a path."""
    entries = _with_implied_parents(_entries(path))
    parents = _parents(entries)
    lines = {entry: _line(entry, parents) for entry in entries}
    uses = Counter(_key(entry.code) for entry in entries)
    labels = {
        entry: entry.label
        or (entry.code if uses[_key(entry.code)] == 1 else SEPARATOR.join(_steps(e.code)[-1] for e in line))
        for entry, line in lines.items()
    }
    seen: dict[tuple[str, ...], _Entry] = {}
    for entry, label in labels.items():
        if (first := seen.setdefault(_key(label), entry)) is not entry:
            raise InputError(
                f"{entry.place}: {entry.label or entry.code!r} is already defined at {first.place}. Keep one of them."
            )
    return Categories(
        Category(labels[entry], labels[parents[entry]] if entry in parents else None, entry.title, entry.description)
        for entry in entries
    )


def _entries(path: str | Path) -> list[_Entry]:
    entries: list[_Entry] = []
    steps: list[str] = []
    for place, cells in read_table(path, [*LEVEL_HEADERS, *chain(*_HEADERS.values())]):
        row = {normalise(header): cell.strip() for header, cell in cells.items()}
        chosen = [next((name for name in names if name in row), "") for names in _HEADERS.values()]
        code, parent, title, description = (row[name] if name else "" for name in chosen)
        label = ""
        if levels := level_columns(row):
            steps = _filled_down([row[name] for name in levels], steps)
            label, code, parent, title = code, SEPARATOR.join(filter(None, steps)), "", ""
            chosen = [*levels, chosen[0], chosen[-1]]
        if not entries:
            _check_headers(path, [header for header in cells if normalise(header) not in chosen], chosen)
        if not _steps(code or title):
            raise InputError(
                f"{place}: a category needs a code or a title. The columns are code, parent, title and description; "
                f"this table has {', '.join(cells)}."
            )
        entries.append(_Entry(place, code or title, parent, title or _steps(code)[-1], description, label))
    if not entries:
        raise InputError(f"{path} holds no categories. Give it rows of code, parent, title and description.")
    return entries


def _filled_down(steps: list[str], above: list[str]) -> list[str]:
    """In an outline, the upper levels are written only where they change."""
    first = next((level for level, step in enumerate(steps) if step), 0)
    return above[:first] + steps[first:]


def _check_headers(path: str | Path, ignored: list[str], chosen: list[str]) -> None:
    if ignored:
        message = f"{path}: the columns {', '.join(ignored)} are not among code, parent, title and description."
        if sum(map(bool, chosen)) < 2:
            raise InputError(f"{message} Rename or remove them.")
        logger.warning(f"{message} They are not read.")


def _with_implied_parents(entries: list[_Entry]) -> list[_Entry]:
    """A code written as a path names its own parent, which need not have a row."""
    known = {_key(entry.code) for entry in entries}
    for entry in entries:  # the list grows as it is walked
        above = _steps(entry.code)[:-1]
        if above and not entry.parent:
            entry.parent = SEPARATOR.join(above)
            if _key(entry.parent) not in known:
                known.add(_key(entry.parent))
                entries.append(_Entry(entry.place, entry.parent, "", above[-1], ""))
    return entries


def _parents(entries: Sequence[_Entry]) -> dict[_Entry, _Entry]:
    by_code: dict[tuple[str, ...], list[_Entry]] = {}
    by_name: dict[tuple[str, ...], list[_Entry]] = {}
    for entry in entries:
        by_code.setdefault(_key(entry.code), []).append(entry)
        for name in {_key(entry.title), _key(entry.parent) + _key(entry.code)}:
            by_name.setdefault(name, []).append(entry)
    parents = {}
    for entry in entries:
        key = _key(entry.parent)
        found = by_code.get(key) or by_name.get(key) or by_name.get(key[-2:]) or []
        if len(found) > 1:
            raise InputError(
                f"{entry.place}: the parent {entry.parent!r} fits several rows ({'; '.join(e.place for e in found)}). "
                "Give those categories codes of their own, and name the parent by its code."
            )
        if found:
            parents[entry] = found[0]
        elif key and entry.parent.casefold() not in NO_CATEGORY:
            raise InputError(
                f"{entry.place}: the parent {entry.parent!r} of {entry.code!r} is not in the taxonomy. "
                "Add a row for it, or leave the parent empty for a top category."
            )
    return parents


def _line(entry: _Entry, parents: dict[_Entry, _Entry]) -> list[_Entry]:
    """The entry's ancestors from the top down, and the entry."""
    line = [entry]
    while parent := parents.get(line[0]):
        if parent in line:
            cycle = SEPARATOR.join(e.code for e in [parent, *line[: line.index(parent) + 1]])
            raise InputError(f"{parent.place}: the parents form a cycle, {cycle}. Leave one of their parents empty.")
        if len(line) == MAX_DEPTH:
            raise InputError(f"{entry.place}: {entry.code!r} is over {MAX_DEPTH} levels deep. Flatten the taxonomy.")
        line.insert(0, parent)
    return line


def _steps(text: str) -> list[str]:
    return [" ".join(step.split()) for step in _STEP.split(text) if step.strip()]


def _key(text: str) -> tuple[str, ...]:
    return tuple(step.casefold() for step in _steps(text))
