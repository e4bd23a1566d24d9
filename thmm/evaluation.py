"""Scores a model's logits with the metric. Training, `thmm evaluate` and the baselines report through here."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from tqdm.auto import tqdm

from .configuration_thmm import THMMConfig
from .dataset_builder.errors import InputError
from .dataset_builder.splits import load_splits
from .decisions_thmm import Threshold, decide
from .evaluate_metric.evaluate_metric import hierarchical_scores
from .labelled import Labelled, label_reader
from .pipeline_thmm import PatentClassificationPipeline

logger = logging.getLogger(__name__)

_LEAST_SCORE = 0.05  # nearly all pairs of patent and label score about 0, and would make any model look calibrated


def read_split(
    config: THMMConfig, source: str, split: str | None = None, columns: Mapping[str, str] | None = None
) -> Labelled:
    """A split, with its labels read as the model's. By default it is test, or all of a source that names no splits."""
    splits = load_splits(source, columns)
    name = split or ("test" if len(splits) > 1 else next(iter(splits)))
    if name not in splits:
        raise InputError(f"{source} has no {name} split. Choose one of {', '.join(splits)} with --split.")
    read = Labelled.read(splits[name], label_reader(config), needs_label=config.scheme == "cpc", needs_text=False)
    scored = set(scored_labels(config))
    if unscored := [label for labels in read.labels for label in labels if label not in scored]:
        logger.warning(
            f"{len(unscored):,} of {sum(map(len, read.labels)):,} true labels, such as {unscored[0]}, were not in the "
            "model's training data. Precision, recall and F1 leave them out."
        )
    return read


def predict(classifier: PatentClassificationPipeline, split: Labelled) -> tuple[Tensor, Tensor]:
    """The logits of every record, and whether it has text."""
    records = (record for batch in split.batches() for record in batch)
    outputs = []
    with tqdm(total=len(split), desc="Classifying", unit=" patents", disable=None) as progress:
        for output in classifier.scores(records):
            outputs.append(output)
            progress.update(len(output["logits"]))
    return torch.cat([part["logits"].float() for part in outputs]), torch.cat([part["has_text"] for part in outputs])


def scored_labels(config: THMMConfig) -> list[str]:
    """The paper's label set, which is that of the training split. In a custom taxonomy, every category."""
    counts = config.label_counts
    return [label for label, count in zip(config.labels, counts, strict=True) if count or config.scheme == "custom"]


def decisions(
    config: THMMConfig, logits: Tensor, has_text: Tensor, threshold: Threshold = None, top_k: int | None = None
) -> list[list[int]]:
    decided = decide(config, logits, threshold, top_k)
    return [nodes if read else [] for nodes, read in zip(decided, has_text, strict=True)]


def score_decisions(
    config: THMMConfig, decided: Sequence[Sequence[int]], truth: Tensor, groups: bool = False, per_label: bool = False
) -> dict[str, Any]:
    labels, label_set = config.labels, scored_labels(config)
    figures = hierarchical_scores(
        [[labels[node] for node in nodes] for nodes in decided],
        [[labels[node] for node in row.nonzero()[:, 0].tolist()] for row in truth],
        labels=label_set,
        parents=config.taxonomy.parent_of if config.scheme == "custom" else None,
        train_counts=dict(zip(labels, config.label_counts, strict=True)),
        per_label=per_label,
        groups=groups,
    )
    which = "every category of the taxonomy" if config.scheme == "custom" else "those of the training split, all levels"
    return {"rows": len(truth), "labels": len(label_set), "label_set": which, **figures}


def score_logits(
    config: THMMConfig,
    logits: Tensor,
    truth: Tensor,
    has_text: Tensor | None = None,
    threshold: Threshold = None,
    top_k: int | None = None,
    groups: bool = False,
    per_label: bool = False,
) -> dict[str, Any]:
    """`logits` and `truth` are [records, labels]. A record without text gets no labels, and counts."""
    has_text = torch.ones(len(truth), dtype=torch.bool) if has_text is None else has_text
    decided = decisions(config, logits, has_text, threshold, top_k)
    leaves = torch.tensor(config.taxonomy.leaves)
    best_is_right = truth[torch.arange(len(truth)), leaves[logits[:, leaves].argmax(1)]] & has_text
    # In a company's taxonomy, a patent may have no leaf to find.
    asked = int(truth[:, leaves].any(1).sum()) if config.scheme == "custom" else len(truth)
    return {
        "top1_accuracy": int(best_is_right.sum()) / max(1, asked),
        "calibration_error": calibration_error(logits[has_text].sigmoid(), truth[has_text]),
    } | score_decisions(config, decided, truth, groups, per_label)


def calibration_error(scores: Tensor, truth: Tensor) -> float:
    """The expected gap between a score and the share that is right, over ten equal bins of the scores from 0.05."""
    counted = scores >= _LEAST_SCORE
    scores, truth = scores[counted], truth[counted]
    gaps = torch.zeros(10).index_add_(0, (scores * 10).long().clamp(max=9), scores - truth.float())
    return float(gaps.abs().sum() / max(1, len(scores)))
