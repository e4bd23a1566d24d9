"""Joins the heads and the signals into one calibrated logit per label."""

import torch
from torch import Tensor, nn

from .taxonomy_thmm import Taxonomy

_WIDTH = 32


class Fusion(nn.Module):
    """One small network shared by all labels, so that what it learns on common labels serves the rare ones.

    For each label it reads every channel, the channel's lead over the best rival of the same level, the parent's
    channel, the label's training count and place in the tree, and which fields the patent has.
    """

    centre: Tensor
    spread: Tensor

    def __init__(self, taxonomy: Taxonomy, channels: int, fields: int) -> None:
        super().__init__()
        self.taxonomy = taxonomy
        inputs = 3 * channels + 3 + fields
        self.register_buffer("centre", torch.zeros(inputs))
        self.register_buffer("spread", torch.ones(inputs))
        self.linear = nn.Linear(inputs, 1)
        self.network = nn.Sequential(nn.Linear(inputs, _WIDTH), nn.Tanh(), nn.Linear(_WIDTH, 1, bias=False))

    def inputs(self, channels: Tensor, counts: Tensor, present: Tensor) -> Tensor:
        """[records, labels, inputs], from `channels` [records, labels, channels] and the labels' training counts."""
        taxonomy = self.taxonomy
        records, labels = channels.shape[:2]
        leads = torch.cat([lead(channels[:, level]) for level in taxonomy.levels], 1)
        parents = channels[:, [i if parent < 0 else parent for i, parent in enumerate(taxonomy.parents)]]
        places = torch.tensor([[depth, i not in taxonomy.children] for i, depth in enumerate(taxonomy.depths)])
        of_labels = torch.cat([counts.cpu().log1p()[:, None], places], 1).to(channels).expand(records, -1, -1)
        return torch.cat(
            [channels, leads, parents, of_labels, present.to(channels)[:, None].expand(-1, labels, -1)], -1
        )

    def forward(self, inputs: Tensor) -> Tensor:
        standardised = (inputs - self.centre) / self.spread
        return (self.linear(standardised) + self.network(standardised))[..., 0]


class Described(nn.Module):
    """Scores a category that has a description and no example, from the titles' channels alone."""

    def __init__(self, taxonomy: Taxonomy, channels: int) -> None:
        super().__init__()
        self.taxonomy = taxonomy
        self.linear = nn.Linear(2 * channels, 1)

    def inputs(self, channels: Tensor) -> Tensor:
        return torch.cat([channels, torch.cat([lead(channels[:, level]) for level in self.taxonomy.levels], 1)], -1)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.linear(inputs)[..., 0]


def lead(values: Tensor) -> Tensor:
    """How far each of `values` [records, rivals, channels] is above the best of the others."""
    if values.shape[1] < 2:
        return torch.zeros_like(values)
    first, second = values.topk(2, dim=1).values.split(1, dim=1)
    return values - torch.where(values == first, second, first)
