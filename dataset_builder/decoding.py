"""Bytes to text, for files that do not say how they are encoded."""

import codecs
import io
import logging
import re
from collections.abc import Iterator
from functools import cache
from typing import IO

from . import limits
from .errors import InputError
from .sources import Source

logger = logging.getLogger(__name__)

_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_LATIN = ("cp1252", "mac_roman", "cp850", "cp1250")  # the likeliest first
_NOT_LATIN = ["cp1251", "cp1253", "cp932", "euc_jp", "gb18030", "big5", "cp949"]
_INSIDE_A_WORD = re.compile("(?<=[a-z])[\udc80-\udcff](?=[a-z])|(?<=[A-Z])[\udc80-\udcff](?=[a-z])")
_LIKELY_INSIDE_A_WORD = set("àáâãäåæçèéêëìíîïñòóôõöøùúûüýßœšžąćčďęěłńňőřśşťůűźż’–—\xa0\xad")


def wide_encoding(head: bytes) -> str | None:
    """UTF-16 or UTF-32, with or without a byte order mark."""
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if head.startswith(mark):
            return encoding
    even, odd = head[0:200:2], head[1:200:2]
    for high, low, encoding in ((odd, even, "utf-16-le"), (even, odd, "utf-16-be")):
        if high.count(0) > len(high) / 2 and 0 not in low:
            return encoding
    return None


def open_text(source: Source) -> tuple[str, IO[str]]:
    """The start of the text, and the whole of it as a stream. Line ends are left as they are."""
    encoding, errors = _choose(source)
    head = source.head.decode(encoding, errors)
    return head, io.TextIOWrapper(source.stream, encoding, errors, newline="")


def lines(text: IO[str], name: str) -> Iterator[str]:
    while line := text.readline(limits.MAX_RECORD_BYTES + 1):
        if len(line) > limits.MAX_RECORD_BYTES:
            raise InputError(f"{name}: {limits.too_large('a line')}. Check that this is the right file.")
        yield line


def _choose(source: Source) -> tuple[str, str]:
    if wide := wide_encoding(source.head):
        return wide, "replace"
    sample = codecs.getincrementaldecoder("utf-8")("surrogateescape").decode(source.head)
    strays = re.findall("[\udc80-\udcff]+", sample)
    in_runs = sum(len(run) for run in strays if len(run) > 2)
    is_binary = "\0" in sample
    if not is_binary and in_runs > max(4, sum(map(len, strays)) / 4) and (encoding := _guess_script(source.head)):
        logger.warning("%s is not UTF-8 and is read as %s. If that is wrong, save it as UTF-8.", source.name, encoding)
        return encoding, "replace"
    # Espacenet mixes UTF-8 and Windows-1252 in one file, so the choice is made byte by byte.
    letters = "".join(_INSIDE_A_WORD.findall(sample)).encode("utf-8", "surrogateescape")
    unlikely = {name: sum(c not in _LIKELY_INSIDE_A_WORD for c in letters.decode(name, "replace")) for name in _LATIN}
    best = min(_LATIN, key=unlikely.__getitem__)
    return "utf-8-sig", fall_back_to(best if unlikely[_LATIN[0]] > len(letters) / 4 else _LATIN[0])


def _guess_script(head: bytes) -> str | None:
    from charset_normalizer import from_bytes

    sample = b"\n".join(line for line in head.splitlines()[:1000] if not line.isascii())
    match = from_bytes(sample, cp_isolation=_NOT_LATIN).best()
    return match.encoding if match else None


@cache
def fall_back_to(encoding: str) -> str:
    """The name of an error handler that reads in `encoding` whatever is not UTF-8."""

    def handle(error: UnicodeError) -> tuple[str, int]:
        assert isinstance(error, UnicodeDecodeError)
        return error.object[error.start : error.end].decode(encoding, "replace"), error.end

    codecs.register_error(f"thmm-{encoding}", handle)
    return f"thmm-{encoding}"
