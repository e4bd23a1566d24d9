"""Which field a free-text heading opens."""

import re
from collections.abc import Iterable

_NUMBERING = re.compile(r"^(?:\(?(?:\d[\d.]*|[ivx]+|[a-h])[.)]|\d[\d.]*)\s+")
_OF_IT = r"(?: (?:of|for) (?:the |this )?(?:present )?(?:invention|disclosure|application|utility model))?"
_DRAWINGS = r"(?:drawings?|figures?)"
# Whole headings, since in a plain text any short line might be one.
_USUAL = {
    "title": rf"(?:invention |patent )?title{_OF_IT}",
    "abstract": rf"abstract{_OF_IT}",
    "claims": r"(?:patent |the )?claims?|what is claimed(?: is)?|(?:i|we|i/we) claim|the invention claimed is",
    "fig_desc": rf"(?:(?:brief |short )?(?:description|explanation|list) of [a-z ]{{0,40}})?{_DRAWINGS}"
    r"(?: descriptions?)?|fig desc",
    "detail_desc": r"detailed description(?: (?:of|and) [a-z ()-]{0,70})?|detail desc|examples?|embodiments?"
    r"|description of (?:[a-z]+ ){0,4}embodiments?|(?:best )?modes? (?:for|of) carrying out the invention",
    "brief_summary": rf"(?:technical field|field|background|background art|(?:brief )?summary|disclosure|objects?)"
    rf"{_OF_IT}|(?:description of (?:the )?)?(?:related|prior) art|background and summary{_OF_IT}",
    "description": rf"(?:description|specification){_OF_IT}",
}
# For lines known to be headings, a telling word is enough. The first match wins.
_TELLING = {
    "detail_desc": r"detailed desc|description of .*embodiment|modes? (?:for|of) carrying|best mode",
    "fig_desc": rf"\b{_DRAWINGS}\b",
    "brief_summary": r"^(?:background|summary|technical field)",
}
_USUAL_HEADING = re.compile("|".join(f"(?P<{field}>{pattern})" for field, pattern in _USUAL.items()))


def field_of_heading(line: str, is_marked: bool = True) -> str | None:
    """The field, "description" for a heading over the whole description, or None.

    `is_marked` says that markup shows the line to be a heading.
    """
    if len(line) > 120:
        return None
    words = " ".join(line.lower().replace("_", " ").replace("(s)", "s").split()).strip("[]<>【】*:. ")
    words = _NUMBERING.sub("", words)
    if match := _USUAL_HEADING.fullmatch(words):
        return match.lastgroup
    if not is_marked:
        return None
    return next((field for field, pattern in _TELLING.items() if re.search(pattern, words)), None)


def split_description(paragraphs: Iterable[tuple[str, bool]]) -> dict[str, str]:
    """Share out a description's (text, is_heading) paragraphs among its three fields."""
    parts: dict[str, list[str]] = {"brief_summary": [], "fig_desc": [], "detail_desc": []}
    field, was_split = "brief_summary", False
    for text, is_heading in paragraphs:
        opened = field_of_heading(text) if is_heading else None
        # A "Summary" among the examples does not lead back to the start.
        if opened in parts and not (opened == "brief_summary" and field == "detail_desc"):
            field, was_split = opened, True
        elif is_heading and field == "fig_desc":
            field = "detail_desc"
        if text:
            parts[field].append(text)
    if not was_split:
        return {"detail_desc": "\n".join(parts["brief_summary"])}
    return {field: "\n".join(texts) for field, texts in parts.items()}
