"""The card of a built data set."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from .records import FIELDS, Record

MARK = "<!-- Written by thmm dataset build -->"

_OWN_DATA = """---
task_categories: [text-classification]
tags: [patents, thmm]
---

# Labelled patents

Each row has a `patent_id`, the texts `title`, `abstract`, `claims`, `brief_summary`, `fig_desc` and `detail_desc`
(empty where missing), its `labels`, and its full CPC or IPC symbols in `codes` where they are known.

## Licence and credit

The source's terms apply. None were recorded when this copy was built.
"""


@dataclass
class Statistics:
    rows: int = 0
    labels: Counter[str] = field(default_factory=Counter)
    filled: Counter[str] = field(default_factory=Counter)
    characters: Counter[str] = field(default_factory=Counter)

    def count(self, record: Record) -> Record:
        self.rows += 1
        self.labels.update(record["labels"])
        for name in FIELDS:
            self.filled[name] += bool(record[name])
            self.characters[name] += len(record[name])
        return record


def write_card(
    path: Path, files: dict[str, str], statistics: dict[str, Statistics], origin: str, uspto70k: bool
) -> None:
    """`files` and `statistics` are by split; `origin` is a sentence on what this copy was made from."""
    from huggingface_hub import DatasetCard

    card = DatasetCard(Path(__file__).with_name("README.md").read_text(encoding="utf-8") if uspto70k else _OWN_DATA)
    data_files = [{"split": split, "path": file} for split, file in files.items()]
    card.data["configs"] = [{"config_name": "default", "data_files": data_files}]
    splits = statistics.values()
    table = {
        "": list(statistics),
        "---": ["---:"] * len(splits),
        "patents": [f"{split.rows:,}" for split in splits],
        "distinct labels": [f"{len(split.labels):,}" for split in splits],
        "labels a patent": [f"{split.labels.total() / split.rows:.2f}" for split in splits],
    } | {f"`{name}`: present, mean characters": [_coverage(split, name) for split in splits] for name in FIELDS}
    rows = "\n".join(f"| {' | '.join([name, *cells])} |" for name, cells in table.items())
    card.text += f"\n## Statistics of this copy\n\n{origin}\n\n{rows}\n\n{MARK}\n"
    card.save(path)


def _coverage(split: Statistics, name: str) -> str:
    filled = split.filled[name]
    return f"{filled / split.rows:.1%}, {split.characters[name] / filled:,.0f}" if filled else "none"
