"""The rows of the study: the paper's Table 4, a cheap peer and two ablations, for the fields that a corpus has."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from ..dataset_builder.errors import InputError

# In the order in which the paper adds them.
LETTERS = {"title": "t", "abstract": "a", "claims": "c", "detail_desc": "d", "brief_summary": "bs", "fig_desc": "fd"}
_FORMS = {
    "twistbytes": "TwistBytes, tf-idf({joined})",
    "svm": "Flat SVM, tf-idf({joined}), tuned",
    "finetuned": "THMM e_f({joined})",
    "single": "THMM {summed}",
    "concat": "THMM {concatenated}",
    "sum": "THMM {summed}",
    "unlinked": "No parent link, {summed}",
    "flat": "One linear layer, {summed}",
}


@dataclass(frozen=True)
class Row:
    kind: str
    fields: tuple[str, ...]

    @property
    def name(self) -> str:
        return f"{self.kind}-{'+'.join(LETTERS[field] for field in self.fields)}"

    @property
    def title(self) -> str:
        """In the paper's notation."""
        letters = [LETTERS[field] for field in self.fields]
        vectors = [f"e({letter})" for letter in letters]
        return _FORMS[self.kind].format(
            joined="+".join(letters), summed=" ⊕ ".join(vectors), concatenated="; ".join(vectors)
        )

    @property
    def neural(self) -> bool:
        return self.kind not in ("twistbytes", "svm")

    @property
    def options(self) -> dict[str, Any]:
        """The options of training that make a neural row what it is."""
        tuned = self.kind == "finetuned"
        return {
            "fields": ["+".join(self.fields)] if tuned else list(self.fields),
            "freeze_encoder": not tuned,
            "aggregation": "concat" if self.kind == "concat" else "sum",
            "heads": self.kind if self.kind in ("unlinked", "flat") else "node",
        }


def plan(available: Collection[str], levels: int) -> list[Row]:
    """The rows in the order of the table. The cumulative ones pass over a field that is not available."""
    order = list(LETTERS)
    growing = [tuple(field for field in order[:count] if field in available) for count in range(2, len(order) + 1)]
    short, whole = growing[0], growing[-1]
    steps = [fields for fields in dict.fromkeys(growing) if fields]
    return [
        *(Row("twistbytes", fields) for fields in steps),
        Row("svm", whole),
        *([Row("finetuned", short)] if short else []),
        *(Row("single", (field,)) for field in whole),
        *(Row(kind, fields) for kind in ("concat", "sum") for fields in steps if len(fields) > 1),
        *([Row("unlinked", whole)] if levels > 1 else []),
        Row("flat", whole),
    ]


def fullest(rows: Sequence[Row], *kinds: str) -> Row | None:
    """The row of these kinds that reads the most fields."""
    return max((row for row in rows if row.kind in kinds), key=lambda row: len(row.fields), default=None)


def select(rows: Sequence[Row], wanted: Collection[str]) -> list[Row]:
    """The rows with one of these names or kinds."""
    known = dict.fromkeys([*(row.kind for row in rows), *(row.name for row in rows)])
    for name in wanted:
        if name not in known:
            raise InputError(f"--rows {name}: this corpus has no such row. Choose among {', '.join(known)}.")
    return [row for row in rows if row.name in wanted or row.kind in wanted]
