"""From the rows of any table to records."""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

from .columns import Layout, choose_layout, match_layout
from .grids import Entry
from .hupd import hupd_record, is_hupd
from .labels import LabelSplitter, continued, full_symbols, split_cell, subclasses
from .records import FIELDS, Record, Row, as_text, make_record

logger = logging.getLogger(__name__)

_SAMPLE_ROWS = 1000
_SAMPLE_CHARACTERS = 2**23
_BROKEN_LIST = re.compile(r"""\[\s*['"]""")


def table_rows(
    entries: Iterator[Entry], headers: Sequence[str] | None, name: str, columns: Mapping[str, str], labelled: bool
) -> Iterator[Row]:
    """`headers` is None where each row names its own columns, as in JSON."""
    sample = _take_sample(entries)
    found = headers or list(dict.fromkeys(key for entry in sample for key in entry.cells))
    layout = choose_layout(found, columns, name, labelled) if found else Layout({}, False)
    split_labels = LabelSplitter(entry.cells.get(layout.headers.get("labels", "")) for entry in sample)
    if labelled and split_labels.names_with_commas and not layout.cut_labels:
        example = split_labels.names_with_commas[0]
        logger.warning("%s: %r is read as one label. To give several, join them with a semicolon.", name, example)
    if labelled and "thmm_labels" in found and layout.headers["labels"] != "thmm_labels":
        logger.warning("%s: the labels come from --column, so corrections in thmm_labels are not read.", name)
    elif labelled and "thmm_labels" in found:
        logger.warning(
            "%s: the labels come from thmm_labels, so those that nobody corrected are a model's own. "
            "To read another column, add --column labels=HEADER. If that model had a --taxonomy, train with it again.",
            name,
        )
    if headers and any(key != header for key, header in layout.headers.items()):
        logger.info("%s: %s", name, ", ".join(f"{key} from {header!r}" for key, header in layout.headers.items()))
    for place, cells, error in chain(sample, entries):
        if not columns and is_hupd(cells):
            record = hupd_record(cells)
        else:
            record, doubt = record_of(cells, layout if headers else match_layout(list(cells), columns), split_labels)
            if labelled:
                error = error or doubt
        if labelled and not error and (broken := next(filter(_BROKEN_LIST.match, record["labels"]), None)):
            error = f"the labels {broken[:60]!r} are a list without its end. Write them as ['A01B', 'G06F']."
        yield Row(record, place, cells, error and f"{place}: {error}")


def _take_sample(entries: Iterator[Entry]) -> list[Entry]:
    sample, size = [], 0
    for entry in entries:
        sample.append(entry)
        size += sum(len(as_text(cell)) for cell in entry.cells.values())
        if len(sample) == _SAMPLE_ROWS or size > _SAMPLE_CHARACTERS:
            break
    return sample


def record_of(
    cells: Mapping[str, object], layout: Layout, split_labels: LabelSplitter = split_cell
) -> tuple[Record, str | None]:
    """The record, and what is wrong with its labels, if anything."""
    values = {key: cells.get(header) for key, header in layout.headers.items()}
    record = make_record({key: as_text(values.get(key)) for key in ("patent_id", *FIELDS)})
    record["patent_id"] = record["patent_id"].partition("\n")[0].strip()  # Espacenet lists each stage of publication
    labels = split_labels(values.get("labels"))
    record["labels"] = subclasses(labels) if layout.cut_labels else labels
    is_reviewed = layout.headers.get("labels") == "thmm_labels"  # then the old codes must not undo a correction
    codes = [] if is_reviewed else split_cell(values.get("codes"))
    record["codes"] = codes if layout.headers.get("codes") == "codes" else full_symbols(codes)
    for header in layout.lower_levels:
        if (paths := continued(record["labels"], split_cell(cells.get(header)))) is None:
            return record, f"it is unclear which label each {header} lies under. Empty it; write labels as in A > B."
        record["labels"] = paths
    return record, None
