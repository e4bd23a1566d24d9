"""APS text, the format of US grants from 1976 to 2001: a four-letter key and a value on each line."""

import re
from collections.abc import Iterable, Iterator

from .records import Row, make_record

APS_START = re.compile(r"^PATN *\r?\nWKU ", re.MULTILINE)

_SECTIONS = {
    "ABST": "abstract",
    "BSUM": "brief_summary",
    "DRWD": "fig_desc",
    "DETD": "detail_desc",
    "CLMS": "claims",
    "DCLM": "claims",
}


def aps_rows(lines: Iterable[str], name: str) -> Iterator[Row]:
    parts: dict[str, list[str]] | None = None
    place = section = ""
    field: str | None = None
    for number, line in enumerate(lines, start=1):
        key, value = line[:4].strip(), " ".join(line[4:].split())
        if key == "PATN":
            if parts is not None:
                yield _row(parts, place)
            parts, place, section = {}, f"{name}, line {number}", key
        elif parts is None:  # a weekly file opens with a line about the tape
            continue
        elif len(key) == 4 and not value:
            section, field = key, None
        elif key:
            field = {"WKU": "patent_id", "TTL": "title"}.get(key) if section == "PATN" else _SECTIONS.get(section)
            if field and key != "NUM":  # a claim's text repeats its number
                parts.setdefault(field, []).append(f"\n{value}")
        elif field and value:
            parts.setdefault(field, []).append(f" {value}")
    if parts is not None:
        yield _row(parts, place)


def _row(parts: dict[str, list[str]], place: str) -> Row:
    record = make_record({field: "".join(texts).strip() for field, texts in parts.items()})
    record["patent_id"] = record["patent_id"][:8]  # the ninth character is a check digit
    return Row(record, place)
