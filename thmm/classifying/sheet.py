"""Results as a table to review and correct, and the portfolio by class."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ..configuration_thmm import THMMConfig
from ..dataset_builder.labels import SEPARATOR, split_cell
from ..dataset_builder.records import FIELDS, Row
from ..explaining.wording import KINDS, in_words
from ..writers import write_table
from ..writers.table import as_text
from .lines import Line, needs_review, specific_labels, trained_fields

Result = tuple[Row, Line]
Cells = dict[str, Any]

_EARLIER = "thmm_earlier_labels"
_REPLACED = {_EARLIER, *(f"thmm_{name}" for name in ("labels", "titles", "scores", "needs_review", "error", *KINDS))}


def write_results(path: str | Path, config: THMMConfig, results: Iterable[Result], explained: bool = False) -> None:
    """JSON Lines holds the lines as they are. Every other format is a table."""
    if Path(path).suffix.lower() == ".jsonl":
        write_table(path, (line for _, line in results))
    else:
        sheet = Sheet(config, explained)
        write_table(path, sheet.rows(results), sheet.summary)


class Sheet:
    """Makes the rows, and counts them for the summary as they pass."""

    def __init__(self, config: THMMConfig, explained: bool = False) -> None:
        self.config, self.explained = config, explained
        self._spellings: dict[str, str] = {}
        self._by_label: dict[str, Counter[str]] = defaultdict(Counter)
        self._totals = {name: Counter[str]() for name in ("All patents", "No label", "Not classified")}

    def rows(self, results: Iterable[Result]) -> Iterator[Cells]:
        for row, line in results:
            added = self._added_cells(line)
            if earlier := _earlier_labels(row, added["thmm_labels"]):
                added[_EARLIER] = earlier
            self._count(line, added["thmm_needs_review"])
            yield (self._own_cells(row) if row.cells else self._record_cells(row, line)) | added

    def summary(self) -> list[Cells]:
        """The totals, then each class that has a patent, under its parent. A patent counts for the ancestors too."""
        taxonomy, everything = self.config.taxonomy, self._totals["All patents"]["patents"]
        nodes = sorted((taxonomy.index[label] for label in self._by_label), key=taxonomy.path)
        groups = [(name, None, None, count) for name, count in self._totals.items() if count] + [
            (taxonomy.labels[i], self.config.titles[i], taxonomy.depths[i] + 1, self._by_label[taxonomy.labels[i]])
            for i in nodes
        ]
        return [
            {
                "label": label,
                "title": title,
                "level": level,
                "patents": count["patents"],
                "percent": round(100 * count["patents"] / everything, 1),
                "to_review": count["to_review"],
            }
            for label, title, level, count in groups
        ]

    def _own_cells(self, row: Row) -> Cells:
        """A table's cells, less an earlier result. One file's "Title" and another's "title" share a column."""
        cells: Cells = {}
        for header, value in row.cells.items():
            if header.casefold() not in _REPLACED:
                shared = self._spellings.setdefault(header.casefold(), header)
                cells[header if shared in row.cells or shared in cells else shared] = value
        return cells

    def _record_cells(self, row: Row, line: Line) -> Cells:
        """For XML and drafts: enough to recognise the patent, and the text that its labels came from."""
        record, read = row.record, FIELDS if "warning" in line else trained_fields(self.config)
        keys = [key for key in FIELDS if key in ("title", "abstract") or (key in read and record[key])]
        cells = {key: record[key] for key in ("patent_id", *keys)}
        if record["labels"]:
            cells["labels"] = record["labels"]
        return {self._spellings.setdefault(key, key): value for key, value in cells.items()}

    def _added_cells(self, line: Line) -> Cells:
        labels = specific_labels(self.config, line)
        cells = {
            "thmm_labels": [entry["label"] for entry in labels],
            "thmm_titles": " | ".join(self._title(entry["label"]) for entry in labels),  # CPC's titles hold semicolons
            "thmm_scores": [round(entry["score"], 3) for entry in labels],
            "thmm_needs_review": needs_review(self.config, line),
            "thmm_error": line.get("error"),
        }
        for kind in KINDS if self.explained else ():
            cells[f"thmm_{kind}"] = "\n".join(
                f"{entry['label']}: {text}" for entry in labels for text in in_words(entry["evidence"], kind)
            )
        return cells

    def _title(self, label: str) -> str:
        """In a company's taxonomy, a title such as "Other" means little without those above it."""
        taxonomy = self.config.taxonomy
        path = taxonomy.path(taxonomy.index[label])
        return SEPARATOR.join(self.config.titles[i] for i in (path if self.config.scheme == "custom" else path[-1:]))

    def _count(self, line: Line, flagged: bool) -> None:
        counts = [self._totals["All patents"], *(self._by_label[entry["label"]] for entry in line["labels"])]
        if not line["labels"]:
            counts.append(self._totals["Not classified" if "error" in line else "No label"])
        for count in counts:
            count.update(patents=1, to_review=int(flagged))


def _earlier_labels(row: Row, labels: list[str]) -> str:
    """What a result's row said before, where it was something else, the latest first: it may be a correction."""
    cells = {header.casefold(): value for header, value in row.cells.items()}
    earlier = as_text(cells.get(_EARLIER)).splitlines()
    if "thmm_labels" in cells:
        before = split_cell(as_text(cells["thmm_labels"]))
        if set(before) != set(split_cell(as_text(labels))):
            earlier.insert(0, as_text(before) or "none")
    return "\n".join(dict.fromkeys(earlier))
