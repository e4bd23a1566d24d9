"""Patents with their labels resolved: what training, the baselines and evaluation all start from."""

import hashlib
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow.compute as pc
import torch
from datasets import Dataset
from torch import Tensor

from .configuration_thmm import THMMConfig
from .dataset_builder.errors import InputError
from .dataset_builder.records import FIELDS, Record
from .schemes import cpc
from .schemes.custom import Categories, Category
from .taxonomy_thmm import Taxonomy

logger = logging.getLogger(__name__)

_FEW_TEXTS = 20

LabelReader = Callable[[Mapping[str, Any], str], list[str]]  # a record and its place -> labels, with ancestors


def label_reader(config: THMMConfig) -> LabelReader:
    """Reads labels into a trained model's taxonomy."""
    taxonomy = config.taxonomy
    if config.scheme == "cpc":
        return lambda record, place: cpc.labels_of(record, len(taxonomy.levels), place)
    pairs = zip(taxonomy.parent_of.items(), config.titles, strict=True)
    categories = Categories(Category(label, parent, title) for (label, parent), title in pairs)
    return lambda record, place: categories.labels_of(record["labels"], place)


@dataclass
class Labelled:
    data: Dataset
    labels: list[list[str]]  # with ancestors
    has_text: np.ndarray  # [records, FIELDS]

    @classmethod
    def read(cls, data: Dataset, labels_of: LabelReader, needs_label: bool, needs_text: bool) -> "Labelled":
        """Resolve the labels, and leave out, with a warning, the records that are of no use."""
        batches = data.select_columns(list(FIELDS)).with_format("arrow").iter(1000)
        has_text = np.concatenate([np.stack([pc.binary_length(b[f]) for f in FIELDS], 1) > 0 for b in batches])
        rows = data.select_columns(["labels", "codes", "place"]).to_list()
        whole = cls(data, [labels_of(row, row["place"]) for row in rows], has_text)
        usable = np.ones(len(rows), bool)
        lacks = {"label": needs_label & np.array([not labels for labels in whole.labels])}
        lacks["text"] = needs_text & ~has_text.any(1)
        for what, lacking in lacks.items():
            if lacking.any():
                usable &= ~lacking
                first = rows[lacking.argmax()]["place"]
                if not usable.any():
                    raise InputError(
                        f"{first}: there is no {what} here, and no other patent to use. Check the columns."
                    )
                logger.warning(f"Left out {lacking.sum():,} of {len(rows):,} patents with no {what}, from {first} on.")
        return whole if usable.all() else whole.subset(usable.nonzero()[0].tolist())

    def __len__(self) -> int:
        return len(self.labels)

    def subset(self, rows: Sequence[int]) -> "Labelled":
        return Labelled(
            self.data.select(rows, keep_in_memory=True), [self.labels[i] for i in rows], self.has_text[rows]
        )

    def records(self, rows: Sequence[int]) -> list[Record]:
        columns = self.data[rows]
        return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]

    def batches(self, size: int = 256) -> Iterator[list[Record]]:
        return (self.records(range(start, min(start + size, len(self)))) for start in range(0, len(self), size))

    def originals(self) -> list[int]:
        """For each record, the first one with the same text. Copies must not test a model that was trained on one.

        With very few texts, holding out all of one's copies would take whole labels from training, so each is its own.
        """
        first: dict[bytes, int] = {}
        texts = ("\0".join(record[name] for name in FIELDS) for batch in self.batches() for record in batch)
        found = [first.setdefault(hashlib.sha256(text.encode()).digest(), row) for row, text in enumerate(texts)]
        return found if len(first) >= _FEW_TEXTS else list(range(len(found)))

    def share_with(self, field: str) -> float:
        """The share of the records that have text in a field, or in one of several joined with `+`."""
        return float(self.has_text[:, [FIELDS.index(name) for name in field.split("+")]].any(1).mean())

    def truth(self, taxonomy: Taxonomy) -> Tensor:
        """[records, labels]. A label that the taxonomy lacks is dropped; its ancestors stay."""
        truth = np.zeros((len(self), len(taxonomy)), bool)
        for row, labels in zip(truth, self.labels, strict=True):
            row[[taxonomy.index[label] for label in labels if label in taxonomy.index]] = True
        return torch.from_numpy(truth)
