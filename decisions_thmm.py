"""From scores to labels."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from .configuration_thmm import THMMConfig

Threshold = float | str | None
THRESHOLD_HELP = "a score from 0 to 1, or an aim: balanced, macro, micro or precision=0.9"


def parse_threshold(threshold: float | str) -> float | str:
    """A score, the name of an aim, or `precision=P`, checked."""
    text = str(threshold).strip().lower()
    if text in ("balanced", "macro", "micro"):
        return text
    try:
        value = float(text.removeprefix("precision="))
    except ValueError:
        value = math.nan
    if not 0 <= value <= 1:
        raise ValueError(f"The threshold is {THRESHOLD_HELP}; not {threshold!r}.")
    return text if text.startswith("precision=") else value


def cutoffs(config: THMMConfig, threshold: Threshold = None) -> tuple[Tensor, bool]:
    """The least logit at which each label is decided, and whether a patent gets its best label even below that."""
    aim = parse_threshold(config.threshold if threshold is None else threshold)
    if isinstance(aim, float):
        return torch.logit(torch.full((len(config.parents),), aim)), False
    if aim.startswith("precision=") and config.precision_curve:
        wanted = float(aim.removeprefix("precision="))
        reached = [cut for precision, cut in config.precision_curve if precision >= wanted]
        if not reached:
            best = max(precision for precision, _ in config.precision_curve)
            raise ValueError(f"This model reached a precision of {best:.2f} at most, on held-out patents. Aim lower.")
        return torch.full((len(config.parents),), min(reached)), False
    if aim not in config.operating_points:
        raise ValueError(f"This model was trained without patents to fit the aim {aim!r} on. Give a score from 0 to 1.")
    cut, slope = config.operating_points[aim]
    return cut + slope * torch.tensor(config.label_counts).log1p(), config.always_labelled


def apply_cutoffs(config: THMMConfig, logits: Tensor, cuts: Tensor, at_least_one: bool) -> Tensor:
    """Which labels are decided [records, labels], ancestors included."""
    taxonomy = config.taxonomy
    decided = logits >= cuts
    if at_least_one:
        leaves = torch.tensor(taxonomy.leaves)
        rows = (~decided.any(1)).nonzero()[:, 0]
        decided[rows, leaves[logits[rows][:, leaves].argmax(1)]] = True
    return taxonomy.up(decided.to(torch.uint8)).bool()


def decide(
    config: THMMConfig, logits: Tensor, threshold: Threshold = None, top_k: int | None = None
) -> list[list[int]]:
    """The decided labels of each record, ancestors included, in the taxonomy's order.

    `top_k` alone gives the k best leaves. With a threshold, it keeps the k best of the most specific labels that pass.
    """
    if top_k is not None and (not isinstance(top_k, int) or top_k < 1):
        raise ValueError(f"top_k is a whole number from 1 up, not {top_k!r}.")
    taxonomy, logits = config.taxonomy, logits.detach().float().cpu()
    if top_k is not None and threshold is None:
        leaves = torch.tensor(taxonomy.leaves)
        return [
            taxonomy.closed(row) for row in leaves[logits[:, leaves].topk(min(top_k, len(leaves))).indices].tolist()
        ]
    decided = [row.nonzero()[:, 0].tolist() for row in apply_cutoffs(config, logits, *cutoffs(config, threshold))]
    if top_k is None:
        return decided
    return [
        taxonomy.closed(sorted(most_specific(config, nodes), key=lambda node: -float(scores[node]))[:top_k])
        for nodes, scores in zip(decided, logits, strict=True)
    ]


def most_specific(config: THMMConfig, nodes: Sequence[int]) -> list[int]:
    """Those of the nodes that have no child among them."""
    parents = {config.parents[node] for node in nodes}
    return [node for node in nodes if node not in parents]
