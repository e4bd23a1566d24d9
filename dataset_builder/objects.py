"""JSON, JSON Lines and Parquet: files whose rows name their own columns."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import IO, Any

from . import limits
from .decoding import lines
from .errors import InputError
from .grids import Entry, HeaderScore
from .sources import NoPatentsError, Source

_REMARK = r"(?:```|#|//)[^\r\n]*"  # a comment, or the fence of a Markdown code block
_ONLY_A_REMARK = re.compile(rf"\s*(?:{_REMARK}\s*)?")
_OPENING = re.compile(rf"(?:\s|{_REMARK})*+")
_FIRST_VALUE = re.compile(r"""\{\s*["'}]|\[\s*(?:[{\]]|\[\s*")""")
_DECODER = json.JSONDecoder(strict=False)
_BETWEEN_VALUES = re.compile(r"(?:[\s,\ufeff]|```)*+")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_CHUNK = 2**20


def is_json(head: str, suffix: str) -> bool:
    """The suffix speaks only for a file whose first record is damaged."""
    named_so = suffix in (".json", ".jsonl", ".ndjson")
    starts_so = _FIRST_VALUE.match(head, _start(head))
    return bool(starts_so or (named_so and re.search(r"^\s*[\[{]", head[:4096], re.MULTILINE)))


def json_entries(head: str, text: IO[str], name: str, score: HeaderScore) -> Iterator[Entry]:
    start = _start(head)
    if _is_json_lines(head[start:]):
        yield from _line_entries(text, name, score)
        return
    text.read(start)
    in_array = head.startswith("[", start)
    values = _values(text, name, in_array)
    records = values if in_array else (record for value in values for record in _unwrap(value, name, score))
    for number, record in enumerate(records, start=1):
        yield _entry(record, f"{name}, record {number}")


def parquet_entries(source: Source) -> Iterator[Entry]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(source.stream, buffer_size=_CHUNK, pre_buffer=False)
        rows = (row for batch in file.iter_batches(batch_size=64, use_threads=False) for row in batch.to_pylist())
        for number, row in enumerate(rows, start=1):
            yield Entry(f"{source.name}, row {number}", row)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{source.name} is a damaged Parquet file ({error}). Write it again.") from error


def _start(head: str) -> int:
    return _OPENING.match(head).end()  # type: ignore[union-attr]


def _is_json_lines(head: str) -> bool:
    """Whether the first line is one whole object or, if it is a bad record, the second begins another."""
    first, _, rest = head.partition("\n")
    first = first.rstrip().removesuffix(",")
    if first.startswith("["):
        return False
    try:
        return _DECODER.raw_decode(first)[1] == len(first)
    except (ValueError, RecursionError):
        return not first.endswith(("[", ":", "{")) and (not rest or rest.lstrip("\r\n").startswith("{"))


def _line_entries(text: IO[str], name: str, score: HeaderScore) -> Iterator[Entry]:
    numbered = enumerate(lines(text, name), start=1)
    filled = ((number, line) for number, line in numbered if not _ONLY_A_REMARK.fullmatch(line))
    first = list(islice(filled, 2))
    for number, line in chain(first, filled):
        place = f"{name}, line {number}"
        try:
            value = _without_surrogates(_DECODER.decode(line.lstrip("\ufeff").rstrip().removesuffix(",")), line)
        except (ValueError, RecursionError) as error:
            yield Entry(place, {}, f"it is not valid JSON ({_cause(error)}). Correct or remove the line.")
            continue
        records = _unwrap(value, name, score) if len(first) == 1 else [value]  # a lone line can be a whole document
        for position, record in enumerate(records, start=1):
            yield _entry(record, f"{name}, record {position}" if len(records) > 1 else place)


def _values(text: IO[str], name: str, in_array: bool) -> Iterator[Any]:
    """The items of an array, or values that follow one another, without holding the whole file."""
    buffer = text.read(_CHUNK)
    position, count, closed = int(in_array), 0, not in_array
    while True:
        position = _BETWEEN_VALUES.match(buffer, position).end()  # type: ignore[union-attr]
        if in_array and buffer.startswith("[" if closed else "]", position):
            position, closed = position + 1, not closed
            continue
        try:
            value, end = _DECODER.raw_decode(buffer, position)
        except (ValueError, RecursionError) as error:
            buffer, position = buffer[position:], 0
            fits = len(buffer) <= limits.MAX_RECORD_BYTES
            if fits and (more := text.read(max(_CHUNK, len(buffer)))):
                buffer += more
                continue
            if not buffer and closed:
                return
            cause = _cause(error) if buffer else "the file ends before the closing ]"
            raise InputError(
                f"{name}, record {count + 1}: it is not valid JSON ({cause})"
                f"{'' if fits else ', or ' + limits.too_large('it')}. Correct it, or save the file as JSON Lines."
            ) from error
        yield _without_surrogates(value, buffer[position:end])
        position, count = end, count + 1


def _unwrap(value: Any, name: str, score: HeaderScore) -> list[Any]:
    """The records in a top-level object: itself, a list under some key, or one of pandas' layouts."""
    if not isinstance(value, dict) or not value:
        return [value]
    own_score = score(list(value))
    if isinstance(value.get("columns"), list) and isinstance(value.get("data"), list):
        names = list(map(str, value["columns"]))
        return [dict(zip(names, row, strict=False)) if isinstance(row, list) else row for row in value["data"]]
    scores = {key: _list_score(items, score) for key, items in value.items()}
    best = [key for key in scores if scores[key] == max(scores.values())]
    if own_score < 2 and scores[best[0]] > 2 * own_score:  # the wrapper may have a title of its own
        if len(best) > 1:
            raise NoPatentsError(f"{name} has several lists of records, such as {best[0]!r} and {best[1]!r}. Keep one.")
        return value[best[0]]
    if own_score and _are_columns(list(value.values())):
        cells = [column.values() if isinstance(column, dict) else column for column in value.values()]
        return [dict(zip(value, row, strict=True)) for row in zip(*cells, strict=True)]
    if not own_score and all(isinstance(item, dict) and score(list(item)) for item in value.values()):
        return [{"id": key} | item for key, item in value.items()]
    if not own_score:
        inner = (_unwrap(item, name, score) for item in value.values() if isinstance(item, dict))
        return next((items for items in inner if _list_score(items, score)), [value])
    return [value]


def _list_score(items: Any, score: HeaderScore) -> int:
    return score(list(items[0])) if isinstance(items, list) and items and isinstance(items[0], dict) else 0


def _are_columns(values: list[Any]) -> bool:
    if all(isinstance(value, dict) for value in values):
        return all(list(value) == list(values[0]) for value in values) and all(map(str.isdigit, values[0]))
    return len(values) > 1 and all(isinstance(value, list) and len(value) == len(values[0]) for value in values)


def _entry(value: Any, place: str) -> Entry:
    if isinstance(value, dict):
        return Entry(place, value)
    return Entry(place, {}, 'it is not a JSON object. Write each record as {"title": ..., "abstract": ...}.')


def _without_surrogates(value: Any, written: str) -> Any:
    """Half of an emoji is valid JSON, but no tokenizer or file takes it."""
    if "\\u" in written and _SURROGATE.search(written):
        return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    return value


def _cause(error: Exception) -> str:
    return "it is nested too deeply" if isinstance(error, RecursionError) else getattr(error, "msg", str(error))
