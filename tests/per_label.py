"""The paper's heads written the plain way, a module per label: the reference for tests and the peer for benchmarks."""

import torch
from torch import nn


class PerLabelHeads(nn.Module):
    def __init__(self, taxonomy, inputs, width, dropout, linked=True):
        super().__init__()
        self.parents = [parent if linked else -1 for parent in taxonomy.parents]
        self.bodies = nn.ModuleList(
            nn.Sequential(
                nn.Linear(inputs + width * (parent >= 0), width),
                nn.ReLU(),
                nn.Dropout(dropout),
                nn.Linear(width, width),
                nn.ReLU(),
                nn.Dropout(dropout),
            )
            for parent in self.parents
        )
        self.outputs = nn.ModuleList(nn.Linear(width, 1) for _ in self.parents)

    def forward(self, documents):
        hidden = []
        for body, parent in zip(self.bodies, self.parents, strict=True):
            hidden.append(body(documents if parent < 0 else torch.cat([documents, hidden[parent]], 1)))
        return torch.cat([output(state) for output, state in zip(self.outputs, hidden, strict=True)], 1)

    def beside(self, heads, take=lambda parameter: parameter):
        """Pairs of one of these parameters, and what `take` gives for the same numbers in the batched `heads`."""
        nodes = [(level, i) for level in heads.levels for i in range(len(level.hidden.weight))]
        for body, output, (level, i) in zip(self.bodies, self.outputs, nodes, strict=True):
            first = [level.document] if level.link is None else [level.document, level.link]
            for linear, layers in ((body[0], first), (body[3], [level.hidden]), (output, [level.output])):
                yield linear.weight, torch.cat([take(layer.weight)[i] for layer in layers], 1)
                yield linear.bias, take(layers[0].bias)[i, :, 0]

    @torch.no_grad()
    def copy_from(self, heads):
        for own, theirs in self.beside(heads):
            own.copy_(theirs)
        return self
