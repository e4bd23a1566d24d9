"""Chooses cut-offs on held-out patents.

A cut-off for each label would overfit those with one or two patents, so all labels share two numbers: a logit, and
a slope on the log of the label's training count.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from ..taxonomy_thmm import Taxonomy

_SLOPES = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8)
_CUTS = torch.arange(-9.0, 9.01, 0.05)
_SMOOTHING = 9  # neighbouring cuts are averaged, so that a lucky spike is not chosen
_AIMS = {"macro": (1.0, 0.0), "micro": (0.0, 1.0), "balanced": (1.0, 1.0)}  # the weights of macro- and micro-F1


def _tallies(taxonomy: Taxonomy, logits: Tensor, truth: Tensor, cuts: Tensor) -> tuple[Tensor, Tensor]:
    """The numbers decided, and decided rightly, as [cuts, labels]."""
    passed = torch.bucketize(taxonomy.up(logits), cuts, right=True)

    def at_least(values: Tensor) -> Tensor:
        return torch.zeros(len(cuts) + 1, len(taxonomy)).scatter_add_(0, passed, values).flip(0).cumsum(0).flip(0)[1:]

    return at_least(torch.ones_like(logits)), at_least(truth.float())


def operating_points(taxonomy: Taxonomy, logits: Tensor, truth: Tensor, counts: Tensor) -> dict[str, list[float]]:
    """For each aim, the best [cut, slope]."""
    support, grid = truth.sum(0), []
    for slope in _SLOPES:
        decided, right = _tallies(taxonomy, logits - slope * counts.log1p(), truth, _CUTS)
        macro = (2 * right / (decided + support).clamp(min=1)).sum(1) / (counts > 0).sum()
        micro = 2 * right.sum(1) / (decided.sum(1) + support.sum()).clamp(min=1)
        grid.append(F.avg_pool1d(torch.stack([macro, micro]), _SMOOTHING, 1, _SMOOTHING // 2))
    figures = torch.stack(grid)  # [slopes, macro and micro, cuts]
    points = {}
    for aim, weights in _AIMS.items():
        # A slope must earn its place. Between equal cuts, the one nearest to a score of a half wins.
        merit = torch.tensor(weights) @ figures - 0.004 * torch.tensor(_SLOPES)[:, None] - 1e-5 * _CUTS.abs()
        slope, cut = divmod(int(merit.argmax()), len(_CUTS))
        points[aim] = [round(float(_CUTS[cut]), 2), _SLOPES[slope]]
    return points


def precision_curve(taxonomy: Taxonomy, logits: Tensor, truth: Tensor) -> list[list[float]]:
    """Pairs of micro precision and the lowest cut that reaches it."""
    decided, right = (tally.sum(1).tolist() for tally in _tallies(taxonomy, logits, truth, _CUTS))
    curve: list[list[float]] = []
    for cut, all_, good in zip(_CUTS.tolist(), decided, right, strict=True):
        if all_ and (not curve or round(good / all_, 3) > curve[-1][0]):
            curve.append([round(good / all_, 3), round(cut, 2)])
    return curve
