"""What the classifier knows of each patent once the encoder has run, and how its fields become one vector."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_TINY = 1e-4  # torch's own epsilon is zero in float16, and an empty field would give 0 / 0


@dataclass
class Features:
    fields: Tensor  # [records, fields, hidden]
    present: Tensor  # [records, fields]: which of them hold text
    fingerprints: Tensor  # [records]: a hash of the text
    words: list[Tensor]  # for each record, [distinct words, 2]: hash and count

    def __len__(self) -> int:
        return len(self.fields)

    def __getitem__(self, rows: Tensor) -> "Features":
        words = [self.words[row] for row in rows.tolist()]
        return Features(self.fields[rows], self.present[rows], self.fingerprints[rows], words)

    def to(self, device: torch.device) -> "Features":
        return Features(self.fields.to(device), self.present.to(device), self.fingerprints.to(device), self.words)

    @classmethod
    def joined(cls, parts: Sequence["Features"]) -> "Features":
        tensors = (torch.cat([getattr(part, name) for part in parts]) for name in ("fields", "present", "fingerprints"))
        fields, present, fingerprints = tensors
        return cls(fields, present, fingerprints, [words for part in parts for words in part.words])


def unpad_words(records: int, word_ids: Tensor | None, word_counts: Tensor | None) -> list[Tensor]:
    if word_ids is None or word_counts is None:
        return [torch.zeros(0, 2, dtype=torch.int32)] * records
    used = word_counts > 0
    return list(torch.stack([word_ids[used], word_counts[used]], 1).int().split(used.sum(1).tolist()))


def centre_and_spread(vectors: Tensor) -> tuple[Tensor, Tensor]:
    """Each dimension's mean and deviation, drawn toward neutral values when there are few vectors.

    The floor keeps a constant dimension (MiniLM has three) from turning rounding noise into a feature.
    """
    count = len(vectors)
    if count < 2:
        return vectors.new_zeros(vectors.shape[1]), vectors.new_ones(vectors.shape[1])
    variance = vectors.var(0)
    typical = variance.mean().clamp(min=1e-3 * float(vectors.square().mean()) + 1e-12)
    variance = (count * variance + 50 * typical) / (count + 50)
    return vectors.mean(0) * count / (count + 5), variance.clamp(min=0.05 * typical).sqrt()


class FieldMixer(nn.Module):
    """Standardises the field vectors and joins them. An empty field adds nothing."""

    centre: Tensor
    spread: Tensor

    def __init__(self, fields: int, hidden: int, aggregation: str, dropout: float) -> None:
        super().__init__()
        self.aggregation, self.dropout = aggregation, dropout
        self.outputs = hidden * (fields if aggregation == "concat" else 1)
        self.register_buffer("centre", torch.zeros(fields, hidden))
        self.register_buffer("spread", torch.ones(fields, hidden))
        self.log_weights = nn.Parameter(torch.zeros(fields), requires_grad=aggregation == "weighted")

    def standardise_on(self, features: Features) -> None:
        for i, present in enumerate(features.present.T):
            self.centre[i], self.spread[i] = centre_and_spread(features.fields[present, i])

    def forward(self, fields: Tensor, present: Tensor) -> Tensor:
        """The document vectors that the heads read."""
        if self.training and self.dropout:
            draws = torch.rand(present.shape, device=present.device) * present
            present = present & ((draws >= self.dropout) | (draws == draws.amax(1, keepdim=True)))
        if self.aggregation == "weighted":
            return self.direction(fields, present) * fields.shape[-1] ** 0.5
        vectors = self._standardised(fields, present)
        return vectors.flatten(1) if self.aggregation == "concat" else vectors.sum(1)

    def direction(self, fields: Tensor, present: Tensor) -> Tensor:
        """A unit vector for each document, of the same kind however many fields it has."""
        vectors = F.normalize(self._standardised(fields, present), dim=-1, eps=_TINY)
        return F.normalize((vectors * self.log_weights.exp()[:, None]).sum(1), dim=-1, eps=_TINY)

    def _standardised(self, fields: Tensor, present: Tensor) -> Tensor:
        return (fields.to(self.centre.dtype) - self.centre) / self.spread * present[..., None]
