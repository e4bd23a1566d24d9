"""Cuts a field into passages: sentences, or the clauses of a claim."""

import re
from typing import NamedTuple

SHORTEST, LONGEST = 30, 400  # in characters

_END = re.compile(r"(?<!\b[A-Za-z])(?<!\bFIG)(?<!\bFig)(?<!\bFIGS)(?<!\bNo)(?<!\bPat)[.!?](?=\s)|[;:](?=\s)|。|\n\s*\n")
_START = re.compile(r"\S")


class Passage(NamedTuple):
    field: str
    start: int  # in the field's text
    text: str


def passages_of(field: str, text: str) -> list[Passage]:
    passages, position = [], 0
    while first := _START.search(text, position):
        start = first.start()
        position = _end(text, start)
        passages.append(Passage(field, start, text[start:position].rstrip()))
    return passages


def _end(text: str, start: int) -> int:
    """The first end of a sentence that leaves it long enough; failing that, the last comma or space that fits."""
    low, high = start + SHORTEST, start + LONGEST
    if end := _END.search(text, low, high):
        return end.end()
    if high >= len(text):
        return len(text)
    return next((found + 1 for mark in (", ", " ") if (found := text.rfind(mark, low, high)) > 0), high)
