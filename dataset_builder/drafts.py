"""A draft in plain text or Markdown, split on its headings."""

import re
from collections.abc import Iterator
from typing import IO

from . import limits
from .errors import InputError
from .headings import field_of_heading, split_description
from .records import Record, make_record

_MARKED = re.compile(r"#{1,6}\s+(.*)|\*\*([^*]+)\*\*:?|__([^_]+)__:?")
_LEAD_IN = re.compile(r"[*_]{0,2}([A-Za-z /]{3,50})(?::[*_]{0,2}|[*_]{2}:)\s+(\S.*)")  # "Title: A hinge"
_RULE = re.compile(r"={3,}|-{3,}|\*{3,}")
_OWN_FIELDS = ("title", "abstract", "claims")
_LONGEST_TITLE = 300
_LONGEST_ABSTRACT = 3000


def count_headings(text: str) -> int:
    return len({field_of_heading(line, is_marked) for line, is_marked in _lines(text)} - {None})


def read_draft(stream: IO[str], name: str) -> Record:
    text = stream.read(limits.MAX_RECORD_BYTES + 1)
    if len(text) > limits.MAX_RECORD_BYTES:
        raise InputError(f"{name}: {limits.too_large('the text')}. Give one draft a file.")
    parts: dict[str, list[str]] = {key: [] for key in ("opening", *_OWN_FIELDS)}
    description: list[tuple[str, bool]] = []
    part = "opening"
    for number, (line, is_marked) in enumerate(_lines(text)):
        # "# Apparatus for drawing wire" is a title, so the first line must be a usual heading to count as one.
        opened = field_of_heading(line, is_marked and number > 0)
        if opened and opened in (*_OWN_FIELDS, "description"):
            part = opened
        elif opened or part == "description" or (is_marked and part in ("title", "abstract") and parts[part]):
            part = "description"
            description.append((line, is_marked or bool(opened)))
        else:
            parts[part].append(line)
    opening = parts.pop("opening")
    has_more = len(opening) > 1 or description or any(parts.values())
    if opening and not parts["title"] and has_more and _is_title(opening):
        parts["title"] = [opening.pop(0)]
    if not parts["abstract"] and sum(map(len, opening)) <= _LONGEST_ABSTRACT:
        parts["abstract"], opening = opening, []
    values = {field: "\n".join(texts) for field, texts in parts.items()} | {"title": " ".join(parts["title"])}
    return make_record(values | split_description([(line, False) for line in opening] + description))


def _is_title(opening: list[str]) -> bool:
    """A short first line is the title, unless its sentence runs on in the next."""
    return len(opening[0]) <= _LONGEST_TITLE and not (len(opening) > 1 and opening[1][0].islower())


def _lines(text: str) -> Iterator[tuple[str, bool]]:
    """Each line that is not blank, without its markup, and whether that made it a heading."""
    lines = [line.strip() for line in text.splitlines()]
    for line, below in zip(lines, [*lines[1:], ""], strict=False):
        if not line or _RULE.fullmatch(line) or (line.startswith("<!--") and line.endswith("-->")):
            continue
        if marked := _MARKED.fullmatch(line):
            line = (marked[1] or marked[2] or marked[3]).strip("#* ")
        if (lead := _LEAD_IN.fullmatch(line)) and field_of_heading(lead[1], is_marked=False):
            yield lead[1], True
            yield lead[2], False
        elif line:
            yield line, bool(marked or _RULE.fullmatch(below))
