"""One linear SVM per label over sparse rows, in torch, so that training needs no further library."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F


@dataclass
class Sparse:
    """A matrix as its entries, sorted by row."""

    rows: Tensor
    columns: Tensor
    values: Tensor
    shape: tuple[int, int]

    def __post_init__(self) -> None:
        self.offsets = torch.searchsorted(self.rows, torch.arange(self.shape[0], device=self.rows.device).int()).int()

    def __matmul__(self, dense: Tensor) -> Tensor:
        return F.embedding_bag(self.columns, dense, self.offsets, mode="sum", per_sample_weights=self.values)

    def transposed(self) -> "Sparse":
        order = self.columns.argsort(stable=True)
        return Sparse(self.columns[order], self.rows[order], self.values[order], self.shape[::-1])


def fit_svm(x: Sparse, xt: Sparse, truth: Tensor, cost: float = 1.0, steps: int = 25) -> tuple[Tensor, Tensor]:
    """Weights [columns, labels] and biases [labels] for `truth` [rows, labels]. `xt` is `x` transposed.

    Minimises |w|² / 2 + cost · Σ max(0, 1 - y (w·x + b))² by conjugate gradients, all labels at once. The bias is
    the weight of a small constant column: at full size it would dominate the curvature and slow the descent.
    """
    constant = 0.1
    sign = truth.float() * 2 - 1
    weights = sign.new_zeros(x.shape[1] + 1, sign.shape[1])
    slack = 1 + sign  # every score starts at -1, which is right for all but a label's few patents
    direction, previous = torch.zeros_like(weights), None
    for _ in range(steps):
        pull = slack.relu().mul_(sign).mul_(-2 * cost)
        gradient = torch.cat([xt @ pull, constant * pull.sum(0, keepdim=True)]).add_(weights)
        if previous is not None:
            direction *= (_dot(gradient, gradient - previous) / _dot(previous, previous).clamp(min=1e-20)).relu()
        direction -= gradient
        previous = gradient

        change = (x @ direction[:-1]).add_(constant * direction[-1]).mul_(sign)
        along, length, squares = _dot(weights, direction), _dot(direction, direction).clamp(min=1e-20), change**2
        step = torch.zeros_like(along)
        for _ in range(3):  # Newton's method along the direction
            left = torch.addcmul(slack, change, -step).relu_()
            slope = along + step * length - 2 * cost * _dot(left, change)
            step -= slope / (length + 2 * cost * _dot(left.sign_(), squares))
        weights.addcmul_(direction, step)
        slack.addcmul_(change, -step)
    return weights[:-1], constant * weights[-1] - 1


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(0)
