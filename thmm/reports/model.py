"""One model's page: where it is good, where it fails, and what it takes for what."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..configuration_thmm import THMMConfig
from ..evaluation import scored_labels
from . import plots
from .document import Block, Heading, Plot, Table, percent, write_html
from .terminal import FIGURES, HEADINGS

_LISTED = 20
_LONGEST_TITLE = 80
_CUTS = torch.arange(-12.0, 12.0, 0.05)


def write_model_report(
    path: Path,
    title: str,
    config: THMMConfig,
    result: Mapping[str, Any],
    decided: Sequence[Sequence[int]],
    logits: Tensor,
    truth: Tensor,
) -> None:
    """`result` is the metric's for these decisions, with its groups and `per_label`."""
    blocks = [
        *_overall(result),
        *_curves(config, result, logits, truth),
        *_groups(result),
        *_worst_labels(config, result["per_label"]),
        *_confusions(config, decided, truth),
    ]
    write_html(path, title, blocks)


def _overall(result: Mapping[str, Any]) -> Iterator[Block]:
    yield f"Scores are in % on {result['rows']:,} patents, over {result['labels']:,} labels: {result['label_set']}."
    if absent := sum(not figures["support"] for figures in result["per_label"].values()):
        yield f"No patent here has {absent:,} of those labels. They score 0 and count in the macro figures."
    yield Table([*HEADINGS, "best label right"], [[percent(result[name]) for name in (*FIGURES, "top1_accuracy")]], 0)


def precision_and_recall(logits: Tensor, truth: Tensor) -> tuple[list[float], list[float]]:
    """Micro recalls and precisions, as one threshold for all labels falls."""
    passed = torch.bucketize(logits.contiguous(), _CUTS, right=True)
    decided, right = (
        part.bincount(minlength=len(_CUTS) + 1).flip(0).cumsum(0) for part in (passed.flatten(), passed[truth])
    )
    decided, right = decided[decided > 0], right[decided > 0]
    return (right / truth.sum().clamp(min=1)).tolist(), (right / decided).tolist()


def _curves(config: THMMConfig, result: Mapping[str, Any], logits: Tensor, truth: Tensor) -> Iterator[Block]:
    yield Heading("Precision against recall")
    yield "As one threshold for all labels moves. A label counts as given when it or one below it passes."
    taxonomy = config.taxonomy
    logits, nodes = taxonomy.up(logits), [taxonomy.index[label] for label in scored_labels(config)]
    parts = {"all labels": nodes}
    if len(taxonomy.levels) > 1:
        for node in nodes:
            parts.setdefault(f"level {taxonomy.depths[node] + 1}", []).append(node)
    curves = {name: precision_and_recall(logits[:, part], truth[:, part]) for name, part in parts.items()}
    png = plots.precision_recall(curves, (result["micro_recall"], result["micro_precision"]))
    yield Plot("curve", "Micro precision against micro recall, for all labels and for each level", png)


def _groups(result: Mapping[str, Any]) -> Iterator[Block]:
    yield Heading("Groups of labels")
    yield "Frequency is the number of training patents that a label has."
    groups = {kind: result["groups"][kind] for kind in ("level", "frequency", "section") if result["groups"][kind]}
    panels = {
        kind: {f"{mean}-F1": {name: one[f"{mean}_f1"] for name, one in by.items()} for mean in ("macro", "micro")}
        for kind, by in groups.items()
    }
    yield Plot("groups", "F1 by level, frequency group and section", plots.grouped_bars(panels, "F1 (%)"))
    lines = [
        [f"{kind} {name}", f"{figures['labels']:,}", *(percent(figures[figure]) for figure in FIGURES)]
        for kind, by in groups.items()
        for name, figures in by.items()
    ]
    yield Table(["group", "labels", *HEADINGS], lines)


def _worst_labels(config: THMMConfig, per_label: Mapping[str, Mapping[str, float]]) -> Iterator[Block]:
    yield Heading("The worst labels")
    wrong = [label for label, figures in per_label.items() if figures["support"] and figures["f1"] < 1]
    if not wrong:
        yield "Every label that these patents have was found without a mistake."
        return
    yield "The lowest F1 among the labels that these patents have; on a tie, the commonest first."
    lines = []
    for label in sorted(wrong, key=lambda label: (per_label[label]["f1"], -per_label[label]["support"]))[:_LISTED]:
        node, figures = config.taxonomy.index[label], per_label[label]
        counts = (config.label_counts[node], figures["support"], figures["predicted"])
        scores = (percent(figures[name]) for name in ("precision", "recall", "f1"))
        lines.append([_named(config, node), *(f"{count:,}" for count in counts), *scores])
    yield Table(["label", "in training", "true", "given", "P", "R", "F1"], lines)


def confused_pairs(config: THMMConfig, decided: Sequence[Sequence[int]], truth: Tensor) -> list[tuple[int, int, int]]:
    """A leaf that was missed, one that was wrongly given to the same patent, and how often; the commonest first."""
    leaves = set(config.taxonomy.leaves)
    pairs: Counter[tuple[int, int]] = Counter()
    for nodes, row in zip(decided, truth, strict=True):
        given, true = leaves.intersection(nodes), leaves.intersection(row.nonzero()[:, 0].tolist())
        pairs.update(product(sorted(true - given), sorted(given - true)))
    return [(missed, wrong, count) for (missed, wrong), count in pairs.most_common(_LISTED)]


def _confusions(config: THMMConfig, decided: Sequence[Sequence[int]], truth: Tensor) -> Iterator[Block]:
    yield Heading("The most confused pairs")
    pairs = confused_pairs(config, decided, truth)
    lines = [[_named(config, missed), _named(config, wrong), f"{count:,}"] for missed, wrong, count in pairs]
    yield (
        Table(["missed", "given instead", "patents"], lines, 2) if lines else "No label was given in place of another."
    )


def _named(config: THMMConfig, node: int) -> str:
    label, title = config.taxonomy.labels[node], config.titles[node]
    if len(title) > _LONGEST_TITLE:
        title = f"{title[:_LONGEST_TITLE]}…"
    return label if label.endswith(config.titles[node]) else f"{label}: {title}"
