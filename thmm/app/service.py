"""What the page and the API do, with no word of Gradio."""

import io
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import IO, Any

from ..classifying.inputs import in_batches
from ..classifying.lines import Labeller, Line, Options
from ..classifying.sheet import Result, write_results
from ..classifying.tally import Tally
from ..dataset_builder.errors import InputError
from ..dataset_builder.reading import read_sources
from ..dataset_builder.records import FIELDS, Record, Row, as_text, make_record
from ..dataset_builder.sources import open_stream
from ..pipeline_thmm import BATCH_SIZE

_HEADINGS = {
    "abstract": "Abstract",
    "claims": "Claims",
    "brief_summary": "Summary",
    "fig_desc": "Brief description of the drawings",
    "detail_desc": "Detailed description",
}


def given_patent(patent: Any) -> Row:
    """Pasted text, read as a draft is, or an object of fields."""
    if isinstance(patent, Mapping):
        if not patent.keys() & set(FIELDS):
            raise InputError(f"A patent needs one of the keys {', '.join(FIELDS)}.")
        return Row(make_record({key: as_text(patent.get(key)) for key in ("patent_id", *FIELDS)}), "The patent")
    if not isinstance(patent, str) or not patent.strip():
        raise InputError("Paste a patent's text, or open its file.")
    return _only(_read(io.BytesIO(patent.encode(errors="replace")), "The text", "pasted.md", {}), "The text")


def uploaded_patent(path: str) -> Row:
    return _only(_uploaded_rows([path], {}), Path(path).name)


def as_draft(record: Record) -> str:
    """The record as text that can be edited and classified again."""
    parts = [f"# {record['title']}"] if record["title"] else []
    for field, heading in _HEADINGS.items():
        if text := record[field]:
            parts.append(f"## {heading}\n\n{text}")
    return "\n\n".join(parts)


def classify_patent(labeller: Labeller, row: Row, options: Options) -> Line:
    options.check(labeller.config)
    line = labeller([row], options)[0]
    if "error" in line:
        raise InputError(line["error"])
    return line


def write_workbook(
    labeller: Labeller,
    paths: Sequence[str],
    columns: Mapping[str, str],
    options: Options,
    output: Path,
    on_progress: Callable[[int], Any],
) -> str:
    """Classify the uploads as `thmm classify` would, and return its closing words."""
    options.check(labeller.config)
    tally = Tally(labeller.config)

    def results() -> Iterator[Result]:
        for batch in in_batches(_uploaded_rows(paths, columns), BATCH_SIZE):
            yield from zip(batch, labeller(batch, options), strict=True)
            on_progress(tally.records)

    write_results(output, labeller.config, tally.counted(results()), options.explain)
    return "\n".join([str(tally), *tally.warnings()])


def _uploaded_rows(paths: Sequence[str], columns: Mapping[str, str]) -> Iterator[Row]:
    """Messages name each file as its owner knows it, and not by its place on the server."""
    for path in map(Path, paths):
        with path.open("rb") as file:
            yield from _read(file, path.name, path.name, columns)


def _read(stream: IO[bytes], name: str, short_name: str, columns: Mapping[str, str]) -> Iterator[Row]:
    row = None
    for row in read_sources(open_stream(stream, name, short_name), columns, labelled=False):
        yield row
    if row is None:
        raise InputError(f"{name} holds no patents: it is empty or has only a header.")


def _only(rows: Iterable[Row], name: str) -> Row:
    first, *others = islice(rows, 2)
    if others:
        raise InputError(f'{name} holds several patents. Classify them as a file, under "Many patents".')
    return first
