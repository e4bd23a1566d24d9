"""The fields and codes of one parsed USPTO or EPO document."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from lxml import etree
from lxml.etree import _Element as Element

from .headings import split_description
from .labels import full_symbols, subclasses

# In version 4 the parts of the description lie between pairs of processing instructions with these names.
_MARKS = {
    "BRFSUM": "brief_summary",
    "summary-of-invention": "brief_summary",
    "brief-description-of-drawings": "fig_desc",
    "DETDESC": "detail_desc",
    "detailed-description": "detail_desc",
}
# Elements that part words, even with no white space round them.
_BLOCKS = ("claim-text", "entry", "li", "dt", "dd", "br", "PARA", "H", "ENTRY", "paragraph")
_WRAPPERS = {"description-of-drawings", "BTEXT", "CL", "section"}
_EPO_SYMBOL = re.compile(r"\s*([A-HY]\d\d[A-Z]\s*\d+/\d+)")


def _uspto(root: Element) -> dict[str, Any]:
    """Grants and applications since 2005."""
    front = next((child for child in root if str(child.tag).startswith("us-bibliographic-data")), root)
    symbols = map(_uspto_symbol, front.iterfind("classifications-cpc//classification-cpc"))
    return {
        "patent_id": front.findtext("publication-reference/document-id/doc-number", "").strip(),
        "title": _short_text(front.find("invention-title")),
        "abstract": _text(root.iterchildren("abstract")),
        "claims": _text(root.iterchildren("claims")),
        **_marked_description(root.find("description")),
        **_classes(symbols),
    }


def _uspto_symbol(cpc: Element) -> str:
    parts = {part.tag: (part.text or "").strip() for part in cpc}
    subclass = "".join(parts.get(tag, "") for tag in ("section", "class", "subclass"))
    return f"{subclass}{parts.get('main-group', '')}/{parts.get('subgroup', '')}"


def _uspto_grant_2001(root: Element) -> dict[str, Any]:
    """Grants of 2001 to 2004, version 2.5."""
    parts = {
        "abstract": "SDOAB",
        "claims": "SDOCL",
        "brief_summary": "*/BRFSUM",
        "fig_desc": "*/DRWDESC",
        "detail_desc": "*/DETDESC",
    }
    return {
        "patent_id": _short_text(root.find("SDOBI/B100/B110")),
        "title": _short_text(root.find("SDOBI/B500/B540")),
        **{field: _text(root.iterfind(path)) for field, path in parts.items()},
    }


def _uspto_application_2001(root: Element) -> dict[str, Any]:
    """Applications of 2001 to 2004."""
    etree.strip_elements(root, "number", with_tail=False)  # of paragraphs
    parts = {
        "abstract": ["subdoc-abstract"],
        "claims": ["subdoc-claims"],
        "brief_summary": ["background-of-invention", "summary-of-invention"],
        "fig_desc": ["brief-description-of-drawings"],
        "detail_desc": ["detailed-description"],
    }
    return {
        "patent_id": root.findtext("subdoc-bibliographic-information/document-id/doc-number", "").strip(),
        "title": _short_text(root.find(".//title-of-invention")),
        **{field: _text(root.iter(*tags)) for field, tags in parts.items()},
    }


def _epo(root: Element) -> dict[str, Any]:
    def english(tag: str) -> list[Element]:
        return [part for part in root.iterchildren(tag) if part.get("lang", "en").lower() == "en"][:1]

    titles = {
        _short_text(language).lower(): _short_text(language.getnext()) for language in root.iterfind("SDOBI//B540/B541")
    }
    symbols = (_EPO_SYMBOL.match(_short_text(cpc)) for cpc in root.iterfind("SDOBI//classification-cpc"))
    description = next(iter(english("description")), None)
    return {
        "patent_id": "".join(root.get(key, "") for key in ("country", "doc-number", "kind")),
        "title": titles.get("en", ""),
        "abstract": _text(english("abstract")),
        "claims": _text(english("claims")),
        **({} if description is None else _headed_description(_spaced(description))),
        **_classes(symbol[1] for symbol in symbols if symbol),
    }


READERS: dict[str, Callable[[Element], dict[str, Any]]] = {
    "us-patent-grant": _uspto,
    "us-patent-application": _uspto,
    "PATDOC": _uspto_grant_2001,
    "patent-application-publication": _uspto_application_2001,
    "ep-patent-document": _epo,
}


def _classes(symbols: Iterable[str]) -> dict[str, list[str]]:
    written = [symbol.strip() for symbol in symbols]
    return {"labels": subclasses(symbol[:4] for symbol in written if len(symbol) > 4), "codes": full_symbols(written)}


def _marked_description(description: Element | None) -> dict[str, str]:
    if description is None:
        return {}
    parts: dict[str, list[str]] = {field: [] for field in _MARKS.values()}
    opened: list[str] = []  # the drawings can stand inside another part
    for child in _spaced(description):
        if isinstance(child, etree._ProcessingInstruction):
            if (field := _MARKS.get(str(child.target))) and child.get("end") == "lead":
                opened.append(field)
            elif field in opened:
                opened.remove(field)
        elif opened:
            parts[opened[-1]] += _paragraphs(child) if child.tag in _WRAPPERS else [_line(child)]
    if not any(parts.values()):
        return _headed_description(description)
    return {field: "\n".join(filter(None, texts)) for field, texts in parts.items()}


def _headed_description(description: Element) -> dict[str, str]:
    drawings = description.find("description-of-drawings")
    children = [child for child in description.iterchildren("*") if child is not drawings]
    parts = split_description((_line(child), child.tag == "heading") for child in children)
    return parts if drawings is None else parts | {"fig_desc": _text([drawings])}


def _text(parts: Iterable[Element]) -> str:
    """The text of whole parts, with a paragraph or a claim on each line."""
    return "\n".join(text for part in parts for text in _paragraphs(_spaced(part)) if text)


def _short_text(element: Element | None) -> str:
    return "" if element is None else " ".join(_line(_spaced(element)).split())


def _paragraphs(wrapper: Element) -> Iterator[str]:
    if (wrapper.text or "").strip() or any((child.tail or "").strip() for child in wrapper):
        yield _line(wrapper)  # it is a paragraph itself
        return
    for child in wrapper.iterchildren("*"):
        if child.tag in _WRAPPERS:
            yield from _paragraphs(child)
        else:
            yield _line(child)


def _line(element: Element) -> str:
    text = etree.tostring(element, method="text", encoding=str, with_tail=False) if len(element) else element.text
    text = (text or "").strip()
    return " ".join(text.split()) if "\n" in text else text


def _spaced(part: Element) -> Element:
    for block in part.iter(*_BLOCKS):
        block.text = f"\n{block.text or ''}"
    return part
