"""Results on stdout: JSON Lines for a program, a table for a person."""

import json
import shutil
import sys
import textwrap
from collections.abc import Iterable, Iterator

from ..configuration_thmm import THMMConfig
from ..explaining.wording import KINDS, in_words
from .lines import Line, needs_review, specific_labels

_PATENT_WIDTH = 20
_LEAST_TITLE_WIDTH = 30


def print_lines(config: THMMConfig, lines: Iterable[Line]) -> None:
    for text in _table(config, lines) if sys.stdout.isatty() else map(json.dumps, lines):
        print(text, flush=True)


def _table(config: THMMConfig, lines: Iterable[Line]) -> Iterator[str]:
    """The widths are fixed beforehand, so that rows can appear as they are ready."""
    label_width = max(map(len, ["label", *config.labels]))
    columns = shutil.get_terminal_size().columns

    def row(patent: str, label: str, score: str, review: str, title: str) -> str:
        start = f"{_printable(patent):{_PATENT_WIDTH}}  {_printable(label):{label_width}}  {score:5}  {review:6}  "
        room = max(_LEAST_TITLE_WIDTH, columns - len(start))
        return (start + _printable(title if len(title) <= room else title[: room - 3] + "...")).rstrip()

    for number, line in enumerate(lines):
        if not number:
            yield row("patent", "label", "score", "review", "title")
        patent, review = line["patent_id"], "yes" if needs_review(config, line) else ""
        if not line["labels"]:
            yield f"{row(patent, '-', '', review, '')}     {_printable(line.get('error', 'no label was decided'))}"
        for entry in specific_labels(config, line):
            yield row(patent, entry["label"], f"{entry['score']:.2f}", review, entry["title"])
            patent = review = ""
            for kind in KINDS if "evidence" in entry else ():
                for text in in_words(entry["evidence"], kind):
                    yield textwrap.fill(_printable(text), columns, initial_indent=" " * 4, subsequent_indent=" " * 6)


def _printable(text: str) -> str:
    """Without line breaks, and without the control characters that a terminal would obey."""
    return "".join(character if character.isprintable() else " " for character in text)
