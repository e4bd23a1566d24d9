"""Records of the Harvard USPTO Patent Dataset."""

import re
from collections.abc import Mapping
from typing import Any

from .headings import field_of_heading
from .labels import split_cell, subclasses
from .records import Record, as_text, make_record

_HEADING = re.compile(r"<SOH>([^<]*)<EOH>")


def is_hupd(cells: Mapping[str, Any]) -> bool:
    return "full_description" in cells and "cpc_labels" in cells and "thmm_labels" not in cells


def hupd_record(cells: Mapping[str, Any]) -> Record:
    """HUPD writes codes without their slash, so only the subclasses are kept."""
    values: dict[str, Any] = {key: as_text(cells.get(key)) for key in ("title", "abstract", "claims")}
    values["patent_id"] = as_text(cells.get("publication_number") or cells.get("application_number"))
    values["labels"] = subclasses(split_cell(cells["cpc_labels"]))
    parts: dict[str, list[str]] = {"brief_summary": [], "fig_desc": []}
    description = as_text(cells["full_description"])
    for key in ("background", "summary"):
        pieces = ["", *_HEADING.split(as_text(cells.get(key)))]
        for heading, text in zip(pieces[::2], pieces[1::2], strict=True):
            field = "fig_desc" if field_of_heading(heading) == "fig_desc" else "brief_summary"
            parts[field] += filter(None, (heading.strip(), text.strip()))
            description = _after(text, description)
    return make_record(values | {key: "\n".join(texts) for key, texts in parts.items()} | {"detail_desc": description})


def _after(text: str, description: str) -> str:
    """What follows `text` in the description, which repeats it with other spacing."""
    words = text.split()
    start, end = (r"\s*".join(map(re.escape, "".join(part))) for part in (words[:12], words[-12:]))
    opening = re.search(start, description) if words else None
    closing = opening and re.compile(end).search(description, opening.start())
    return description[closing.end() :].strip() if closing else description
