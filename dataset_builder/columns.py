"""Which column of a table holds which part of a record."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from .errors import InputError
from .records import FIELDS, KEYS
from .sources import NoPatentsError

_ALSO_WRITTEN = {"id": "patent_id", "label": "labels", "code": "codes"}
# The headers of each key, in ranks parted by ">". The best rank present wins; two columns within it are ambiguous.
_CPC = "cpc, cpc codes, cpc code, cpc classifications, cpc classification, cpc labels, cpc classes, cpc class, cpcs"
_IPC = "ipc, ipc codes, ipc code, ipc classifications, ipcr classifications, ipc classification, ipc class, ipcr"
_SCHEMES = f"{_CPC} > cpc subclass, cpc subclasses, cpc group, cpc symbols, main cpc > {_IPC}"
_HEADERS = {
    "patent_id": "patent id > publication number, publication no, pub no, publication id, display key"
    " > patent number, patent no, patent nr, document number, doc number, document id, doc id, pn > id"
    " > application number, application no, lens id, patent, publication, number",
    "title": "title > patent title, invention title, title of invention, title of the invention",
    "abstract": "abstract > patent abstract, abstract text > text",
    "claims": "claims > claim, claims text, claim text > independent claims > first claim, main claim, claim 1",
    "brief_summary": "brief summary > brief desc, summary text, summary of the invention, summary of invention"
    " > summary",
    "fig_desc": "fig desc > figure description, figure descriptions, drawing description, drawings description,"
    " draw desc text, description of drawings, description of the drawings, brief description of drawings,"
    " brief description of the drawings",
    "detail_desc": "detail desc > detailed description, description text > description > full description, full text",
    "labels": "thmm labels > labels, label > category, categories, class, classes, classification, classifications,"
    " tags, tag, topic, topics, taxonomy, taxonomy path, category path, subclass, subclasses"
    f" > {_SCHEMES} > codes, code",
    "codes": f"codes > {_SCHEMES}",
}
LEVEL_HEADERS = ("category", "subcategory", "subsubcategory", *(f"level{number}" for number in range(10)))
_SIGNS_OF_AN_EXPORT = {"lensid", "displaykey", "cpcclassifications", "earliestpriority", "familynumber"}
_QUALIFIED = re.compile(r"(.+?)\s*[(\[](.*)[)\]]|(.+?)[\s_-]+(en|english|original)", re.IGNORECASE)


def normalise(header: str) -> str:
    return re.sub(r"[\W_]+", "", header.replace("#", " no")).casefold()


_RANKS = {
    key: {normalise(name): rank for rank, names in enumerate(ranks.split(">")) for name in names.split(",")}
    for key, ranks in _HEADERS.items()
}


@dataclass(frozen=True)
class Layout:
    headers: dict[str, str]  # for each key that has a column
    cut_labels: bool  # the labels are a search export's own symbols, to be cut to subclasses
    lower_levels: tuple[str, ...] = ()  # columns that continue the labels' paths, as Subcategory does Category


def unique_headers(cells: Iterable[str]) -> list[str]:
    """Name blank headers and number repeated ones, so that no column is lost."""
    headers: dict[str, None] = {}
    for position, cell in enumerate(cells, start=1):
        name = base = cell or f"column {position}"
        copy = 1
        while name in headers:
            copy += 1
            name = f"{base} ({copy})"
        headers[name] = None
    return list(headers)


def header_score(cells: Sequence[str], columns: Mapping[str, str]) -> int:
    """How many of a row's cells name a part of a record; 0 if none names a text."""
    wanted = {normalise(header): key for key, header in columns.items()}
    short = [cell for cell in cells if 0 < len(cell) < 200]
    keys = {wanted.get(normalise(cell)) or next(iter(_ranks(cell)), None) for cell in short}
    return 0 if keys.isdisjoint(FIELDS) else len(keys - {None})


def choose_layout(headers: Sequence[str], columns: Mapping[str, str], name: str, labelled: bool) -> Layout:
    """Match headers to keys, and refuse a table that lacks what is needed or is ambiguous."""
    for key, header in columns.items():
        if _find(header, headers) is None:
            raise InputError(f"{name} has no column {header!r}, which --column gives for {key}. {_listing(headers)}")
    candidates = _candidates(headers, columns)
    if not any(candidates[key] for key in FIELDS):
        raise NoPatentsError(
            f"{name} has no column of text, such as title, abstract or claims. {_listing(headers)} "
            "Name one, as in --column title=HEADER."
        )
    if labelled and not candidates["labels"]:
        raise InputError(f"{name} has no column of labels. {_listing(headers)} Name it with --column labels=HEADER.")
    for key in (*FIELDS, "labels") if labelled else FIELDS:
        if len(found := candidates[key]) > 1:
            raise InputError(
                f"{name} is ambiguous: {key} could be the column {' or '.join(map(repr, found))}. "
                f'Choose with --column {key}="{found[0]}".'
            )
    return match_layout(headers, columns)


def match_layout(headers: Sequence[str], columns: Mapping[str, str]) -> Layout:
    """Match what can be matched, and refuse nothing."""
    return _match_layout(tuple(headers), tuple(columns.items()))


@lru_cache(maxsize=256)  # each row of a JSON file asks
def _match_layout(headers: tuple[str, ...], columns: tuple[tuple[str, str], ...]) -> Layout:
    candidates = _candidates(headers, dict(columns))
    if len(candidates["labels"]) > 1:
        candidates["labels"] = []
    chosen = {key: found[0] for key, found in candidates.items() if found}
    names = set(map(normalise, headers))
    is_export = bool(names & _SIGNS_OF_AN_EXPORT) or {"publicationnumber", "cpc", "no"} <= names
    levels = level_columns(headers)
    is_path = "labels" not in dict(columns) and levels[:1] == candidates["labels"]
    cut_labels = is_export and "codes" in _ranks(chosen.get("labels", ""))
    return Layout(chosen, cut_labels, lower_levels=tuple(levels[1:]) if is_path else ())


def level_columns(headers: Iterable[str]) -> list[str]:
    """The columns that each hold a step of a path, from the top down. One alone makes no path."""
    by_name = {normalise(header): header for header in headers}
    levels = [by_name[name] for name in LEVEL_HEADERS if name in by_name]
    return levels if len(levels) > 1 else []


def id_headers() -> list[str]:
    return list(_RANKS["patent_id"])


def _candidates(headers: Sequence[str], columns: Mapping[str, str]) -> dict[str, list[str]]:
    given = {key: found for key, header in columns.items() if (found := _find(header, headers)) is not None}
    candidates = {}
    for key in KEYS:
        taken = () if key == "codes" else given.values()
        ranks = {header: _ranks(header)[key] for header in headers if key in _ranks(header) and header not in taken}
        if key == "labels" and (levels := level_columns(header for header in headers if header not in taken)):
            ranks[levels[0]] = (_RANKS["labels"]["category"], -1)
        best = min(ranks.values(), default=None)
        candidates[key] = [given[key]] if key in given else [header for header in ranks if ranks[header] == best]
    return candidates


@lru_cache(maxsize=4096)
def _ranks(header: str) -> dict[str, tuple[int, int]]:
    """The keys that a header can stand for, and how well: "Title" beats "Title (EN)", which beats "Title (DE)"."""
    if exact := {key: (ranks[name], 0) for key, ranks in _RANKS.items() if (name := normalise(header)) in ranks}:
        return exact
    if not (match := _QUALIFIED.fullmatch(header)):
        return {}
    name, qualifier = normalise(match[1] or match[3]), normalise(match[2] or match[4] or "")
    if qualifier == "s":  # "Label(s)"
        return _ranks(name)
    distance = 0 if qualifier.isdigit() else 1 if qualifier in ("en", "english") else 2  # a number marks a repeat
    return {key: (ranks[name], distance) for key, ranks in _RANKS.items() if name in ranks}


def _find(wanted: str, headers: Sequence[str]) -> str | None:
    if wanted in headers:
        return wanted
    return next((header for header in headers if normalise(header) == normalise(wanted) != ""), None)


def _listing(headers: Sequence[str]) -> str:
    shown = ", ".join(repr(header[:40]) for header in headers[:40])
    return f"Its columns are {shown}{', ...' if len(headers) > 40 else ''}."


def parse_columns(values: Iterable[str] | None) -> dict[str, str]:
    """Turn `--column` values into {key: header}."""
    columns: dict[str, str] = {}
    for value in values or ():
        key, _, header = (part.strip() for part in value.partition("="))
        key = key.lower().replace("-", "_")
        key = _ALSO_WRITTEN.get(key, key)
        if key not in KEYS or not header:
            raise InputError(
                f"--column {value}: write KEY=HEADER, as in title=Bezeichnung, with a key among {', '.join(KEYS)}."
            )
        if columns.setdefault(key, header) != header:
            raise InputError(f"--column gives {key} twice, as {columns[key]!r} and {header!r}. Keep one.")
    return columns
