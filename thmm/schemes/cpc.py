"""CPC and IPC, whose tree follows from the codes."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from ..dataset_builder.errors import InputError

LEVELS = ("section", "class", "subclass", "main_group")

_SYMBOL = re.compile(
    r"""([A-HY]) (?: \s*(\d\d) (?: \s*([A-Z])
        (?: (\d{4})\d{6}  |  \s*(\d{1,4}) (?: \s*[/:-]\s*\d{1,6} )?     # the 14-character form, or 9/32
          | /\d{1,6} )?                                                 # offices' files may lack the main group
    )? )? (?: \s*\(.*\) | \s+\d{8}\b.* )?                               # a version or a remark""",
    re.VERBOSE,
)
_LIKE_A_SYMBOL = re.compile(r"[A-HY](\d\d)?$|[A-Z]\s?\d\d\s?[A-Z](?![A-Z])")


@lru_cache(maxsize=2**16)
def path_of(symbol: str) -> tuple[str, ...]:
    """`H04L 9/32` -> H, H04, H04L, H04L9/00. Empty for what is no symbol."""
    match = _SYMBOL.fullmatch(symbol.strip().upper())
    if not match:
        return ()
    section, class_, subclass, padded, group = match.groups()
    number = int(padded or group or 0)
    parts = [part for part in (section, class_, subclass, number and f"{number}/00") if part]
    return tuple("".join(parts[: level + 1]) for level in range(len(parts)))


def look_like_symbols(labels: Iterable[str]) -> bool:
    """Whether most of these are meant as symbols, so that the others are mistakes rather than names."""
    votes = [bool(path_of(label) or _LIKE_A_SYMBOL.match(label)) for label in labels]
    return 2 * sum(votes) >= len(votes)


def labels_of(record: Mapping[str, Any], depth: int, place: str) -> list[str]:
    """A record's labels with their ancestors, cut to `depth` levels."""
    symbols = [*record["labels"], *record["codes"]] if depth == len(LEVELS) else record["labels"] or record["codes"]
    labels: dict[str, None] = {}
    for symbol in symbols:
        if not path_of(symbol):
            raise InputError(
                f"{place}: the label {symbol!r} is not a CPC or IPC code such as H04L or H04L 9/32. "
                "Correct it, or train with --taxonomy if the labels are your own."
            )
        labels |= dict.fromkeys(path_of(symbol)[:depth])
    return list(labels)


def parents_of(labels: Iterable[str]) -> dict[str, str | None]:
    paths = map(path_of, labels)
    return {label: path[i - 1] if i else None for path in paths for i, label in enumerate(path)}
