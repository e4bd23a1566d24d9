"""Cuts a stream of XML into its patents, and parses each without its DTD.

Only the patent's own element reaches the parser. The DOCTYPE before it never does, so there is no DTD to fetch
and no entity to expand.
"""

import codecs
import logging
import re
from collections.abc import Iterator
from html.entities import html5
from typing import IO

from lxml import etree

from . import limits
from .decoding import fall_back_to, wide_encoding
from .office_xml import READERS
from .records import Row, make_record
from .sources import NoPatentsError, Source

logger = logging.getLogger(__name__)

_CUT_OFF = "the document is cut off before its end. Download the file again."
_CHUNK = 2**20
_LONGEST_BOUNDARY = 200
_BOUNDARY = re.compile(rb"<(?:(/?)(%b)(?=[\s>])|\?xml\s[^<>]{0,150}>)" % "|".join(READERS).encode())
_ENCODING = re.compile(rb"encoding\s*=\s*[\"']([\w.-]+)")
_NUMBER = re.compile(rb"(?:<doc-number>|doc-number=\"|<B110><DNUM><PDAT>)\s*(\w+)")
_CITATIONS = re.compile(rb"<((?:us-)?references-cited>)")
_ENTITY = re.compile(r"&(?!#\d+;|#x[0-9a-fA-F]+;)(?:([A-Za-z][\w.-]*);)?")
_STRAY_BRACKET = re.compile(r"""<(?![!?]|/?[A-Za-z_][\w:.-]*(?:\s+[\w:.-]+\s*=\s*(?:"[^"<]*"|'[^'<]*'))*\s*/?>)""")
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")
_CDATA = re.compile(r"<!\[CDATA\[(.*?)(?:\]\]>|\Z)", re.DOTALL)
# ISO's names for Greek letters, as in &agr; and &Dgr;, which the older USPTO formats use and HTML does not have.
_GREEK_NAMES = "a b g d e z ee th i k l m n x o p r sf s t u ph kh ps oh"
_GREEK = {f"{name}gr": chr(0x3B1 + position) for position, name in enumerate(_GREEK_NAMES.split())}


def xml_rows(source: Source) -> Iterator[Row]:
    parser = etree.XMLParser(resolve_entities=False, no_network=True, collect_ids=False, remove_comments=True)
    documents = _Documents(source)
    count = 0
    for count, (data, encoding, fault) in enumerate(documents, start=1):
        place = f"{source.name}, document {count + documents.skipped}"
        if not fault:
            try:
                root = _without_namespace(_parse(data, encoding, parser))
            except etree.XMLSyntaxError as error:
                fault = _explain(error)
            else:
                yield Row(make_record(READERS[root.tag](root)), place)
                continue
        number = _NUMBER.search(data)
        yield Row(make_record({"patent_id": number[1].decode() if number else ""}), place, error=f"{place}: {fault}")
    if not count:
        raise NoPatentsError(
            f"{source.name} is XML or HTML, but holds no patent: it has none of the elements {', '.join(READERS)}. "
            "Give USPTO or EPO full-text XML, or a table."
        )
    if documents.skipped:
        noun = "document that is not a patent" if documents.skipped == 1 else "documents that are not patents"
        logger.info("%s: skipped %d %s", source.name, documents.skipped, noun)


class _Documents:
    """Yields (bytes, encoding, fault) for each patent, and counts the other documents, which are never held whole."""

    def __init__(self, source: Source) -> None:
        self.skipped = 0
        self._stream: IO[bytes] | codecs.StreamRecoder = source.stream
        self._recoded = wide_encoding(source.head)
        if self._recoded:
            self._stream = codecs.EncodedFile(source.stream, "utf-8", self._recoded, "replace")

    def __iter__(self) -> Iterator[tuple[bytes, str, str | None]]:
        pieces: list[bytes] = []
        size, encoding, declared, inside = 0, "utf-8", False, False
        for text, boundary in self._pieces():
            if inside:
                size += len(text)
                pieces.append(text)
                if size > limits.MAX_RECORD_BYTES:
                    yield b"".join(pieces[:2]), encoding, f"{limits.too_large('the document')}."
                    inside = False
            if boundary is None:
                continue
            if inside and boundary[1]:
                yield b"".join([*pieces, boundary[0], b">"]), encoding, None
            elif inside:
                yield b"".join(pieces[:2]), encoding, _CUT_OFF
            inside = bool(boundary[2]) and not boundary[1]
            pieces, size = [boundary[0]], 0
            if not boundary[2]:
                self.skipped += declared
                named = None if self._recoded else _ENCODING.search(boundary[0])
                encoding = named[1].decode().lower() if named else "utf-8"
            declared = not boundary[2]
        self.skipped += declared
        if inside:
            yield b"".join(pieces[:2]), encoding, _CUT_OFF

    def _pieces(self) -> Iterator[tuple[bytes, re.Match[bytes] | None]]:
        """Stretches of the stream, each with the boundary that ends it, if one does."""
        rest = b""
        while chunk := self._stream.read(_CHUNK):
            chunk, start = rest + chunk, 0
            for boundary in _BOUNDARY.finditer(chunk):
                yield chunk[start : boundary.start()], boundary
                start = boundary.end()
            keep = max(start, len(chunk) - _LONGEST_BOUNDARY)
            yield chunk[start:keep], None
            rest = chunk[keep:]
        yield rest, None


def _without_citations(data: bytes) -> bytes:
    """They can be half of a grant's elements, and nothing is read from them."""
    opening = _CITATIONS.search(data, 0, 2**15)
    end = data.find(b"</" + opening[1], opening.end()) if opening else -1
    return data[: opening.end()] + data[end:] if opening and end > 0 else data


def _parse(data: bytes, encoding: str, parser: etree.XMLParser) -> etree._Element:
    if encoding == "utf-8":
        try:
            return etree.fromstring(_without_citations(data), parser)
        except etree.XMLSyntaxError:
            pass
    try:
        text = data.decode(encoding)
    except (LookupError, UnicodeError):
        text = data.decode("utf-8", fall_back_to("cp1252"))
    return etree.fromstring(_repair(text), parser)


def _without_namespace(root: etree._Element) -> etree._Element:
    """The offices use none, but some archives add one."""
    if root.tag.startswith("{"):
        for element in root.iter("*"):
            element.tag = element.tag.rpartition("}")[2]
    return root


def _repair(text: str) -> str:
    """Mend what the offices themselves publish: entities of an absent DTD, and a bare < or & in the text."""
    text = _CDATA.sub(lambda match: _as_references(match[1]), _CONTROL.sub(" ", text))
    return _STRAY_BRACKET.sub("&lt;", _ENTITY.sub(_resolve, text))


def _resolve(entity: re.Match[str]) -> str:
    name = entity[1] or ""
    greek = _GREEK.get(name) or _GREEK.get(name.lower(), "").upper()
    return _as_references(html5.get(f"{name};") or greek or entity[0])


def _as_references(text: str) -> str:
    return text.replace("&", "&#38;").replace("<", "&#60;").replace(">", "&#62;").replace('"', "&#34;")


def _explain(error: etree.XMLSyntaxError) -> str:
    if "depth" in error.msg:
        return "its elements are nested deeper than the limit of 256."
    if "HUGE" in error.msg:
        return "one paragraph is over the limit of 10 MB."
    return f"it is not well-formed XML ({error.msg} of the document). Correct it, or download the file again."
