"""What the paper says of its corpus, for any corpus: missing fields, groups of labels and lengths."""

from typing import Any

import numpy as np
from torch import Tensor

from ..configuration_thmm import THMMConfig
from ..dataset_builder.records import FIELDS, Record
from ..evaluate_metric.evaluate_metric import FREQUENCY_BINS, SUBCLASS_LEVEL
from ..evaluation import scored_labels
from ..labelled import Labelled
from ..training.corpus import Corpus

PATENTS_TO_MEASURE = 1000
_BINS = 24


def sample_of(split: Labelled, most: int) -> list[Record]:
    """Patents from all over the split, evenly spaced."""
    return split.records(np.linspace(0, len(split) - 1, min(most, len(split)), dtype=int).tolist())


def missing_fields(corpus: Corpus) -> dict[str, dict[str, int]]:
    """For each field and split, the number of patents without it."""
    return {
        field: {name: int((~split.has_text[:, column]).sum()) for name, split in corpus.splits.items()}
        for column, field in enumerate(FIELDS)
    }


def label_groups(config: THMMConfig) -> dict[str, dict[str, list[int]]]:
    """The positions of the labels in each of the metric's groups."""
    taxonomy, counts = config.taxonomy, config.label_counts
    nodes = [taxonomy.index[label] for label in scored_labels(config)]
    subclasses = [node for node in nodes if taxonomy.depths[node] + 1 == SUBCLASS_LEVEL]
    binned = subclasses if config.scheme == "cpc" else taxonomy.leaves
    groups: dict[str, dict[str, list[int]]] = {"frequency": {}, "level": {}, "section": {}}
    for name, lowest, highest in FREQUENCY_BINS:
        if members := [node for node in binned if lowest <= counts[node] <= highest]:
            groups["frequency"][name] = members
    for node in nodes:
        groups["level"].setdefault(str(taxonomy.depths[node] + 1), []).append(node)
        groups["section"].setdefault(taxonomy.labels[taxonomy.path(node)[0]], []).append(node)
    return groups


def group_sizes(config: THMMConfig, truth: Tensor) -> dict[str, dict[str, dict[str, int]]]:
    """For each group, its labels and the patents that have any of them."""
    return {
        kind: {name: {"labels": len(nodes), "patents": int(truth[:, nodes].any(1).sum())} for name, nodes in by.items()}
        for kind, by in label_groups(config).items()
    }


def token_lengths(split: Labelled, fields: list[str], tokenizer: Any) -> dict[str, dict[str, Any]]:
    """The lengths of whole fields in a sample. The histogram's last bin takes the longest hundredth too."""
    records, result = sample_of(split, PATENTS_TO_MEASURE), {}
    for field in fields:
        if texts := [record[field] for record in records if record[field]]:
            batches = (texts[start : start + 32] for start in range(0, len(texts), 32))
            encoded = (tokenizer(batch, add_special_tokens=False, verbose=False)["input_ids"] for batch in batches)
            lengths = np.array([len(ids) for batch in encoded for ids in batch])
            width = int(np.quantile(lengths, 0.99)) // _BINS + 1
            result[field] = {
                "patents": len(lengths),
                "mean": float(lengths.mean()),
                "median": float(np.median(lengths)),
                "longest": int(lengths.max()),
                "bin_width": width,
                "histogram": np.bincount((lengths // width).clip(max=_BINS - 1)).tolist(),
            }
    return result
