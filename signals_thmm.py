"""Evidence beside the heads. Each signal maps documents to [records, labels, channels].

Their tables are buffers, filled by training; `sizes` gives their shapes.
"""

import json
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .features_thmm import Features
from .taxonomy_thmm import Taxonomy

NEIGHBOURS = 30
VOTE_TEMPERATURE = 0.1


class WordScorer(nn.Module):
    """A sparse linear map from a text's tf-idf vector to a score for each target."""

    hashes: Tensor  # the vocabulary, sorted
    idf: Tensor
    offsets: Tensor  # where each target's entries start in `columns` and `weights`
    columns: Tensor
    weights: Tensor

    def __init__(self, targets: int, words: int, entries: int) -> None:
        super().__init__()
        self.register_buffer("hashes", torch.zeros(words, dtype=torch.int32))
        self.register_buffer("idf", torch.zeros(words))
        self.register_buffer("offsets", torch.zeros(targets, dtype=torch.int32))
        self.register_buffer("columns", torch.zeros(entries, dtype=torch.int32))
        self.register_buffer("weights", torch.zeros(entries))

    def tfidf(self, words: Sequence[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        """The rows, columns and values of unit-length sublinear tf-idf vectors."""
        device = self.hashes.device
        hashes, counts = torch.cat(list(words)).to(device).T.contiguous()
        lengths = torch.tensor([len(record) for record in words], dtype=torch.int32, device=device)
        rows = torch.repeat_interleave(lengths)
        columns = torch.searchsorted(self.hashes, hashes, out_int32=True).clamp_(max=len(self.hashes) - 1)
        known = self.hashes[columns] == hashes
        rows, columns = rows[known], columns[known]
        values = (1 + counts[known].log()) * self.idf[columns]
        norms = values.new_zeros(len(words)).index_add_(0, rows, values.square()).sqrt_()
        return rows, columns, values / norms[rows]

    def forward(self, words: Sequence[Tensor]) -> Tensor:
        rows, columns, values = self.tfidf(words)
        texts = self.weights.new_zeros(len(self.hashes), len(words))
        texts[columns, rows] = values.to(texts.dtype)
        return F.embedding_bag(self.columns, texts, self.offsets, mode="sum", per_sample_weights=self.weights).T


class Titles(nn.Module):
    """What the labels mean. A passage is the title of a label, or of a place under it in the scheme.

    Channels: the closest passage under the label, the mean of its passages, and the passage closest in words.
    """

    channels = 3
    vectors: Tensor  # [passages, hidden]
    owners: Tensor  # [passages]: the label that each belongs to
    means: Tensor  # [labels, hidden]

    def __init__(self, taxonomy: Taxonomy, hidden: int, sizes: Mapping[str, int]) -> None:
        super().__init__()
        self.taxonomy = taxonomy
        passages = sizes.get("passages", 0)
        self.register_buffer("vectors", torch.zeros(passages, hidden))
        self.register_buffer("owners", torch.zeros(passages, dtype=torch.int64))
        self.register_buffer("means", torch.zeros(len(taxonomy), hidden))
        self.words = WordScorer(passages, sizes.get("passage_words", 0), sizes.get("passage_entries", 0))

    def sizes(self) -> dict[str, int]:
        return {
            "passages": len(self.vectors),
            "passage_words": len(self.words.hashes),
            "passage_entries": len(self.words.columns),
        }

    def forward(self, directions: Tensor, features: Features) -> Tensor:
        closest, in_words = self._best(directions @ self.vectors.T), self._best(self.words(features.words))
        return torch.stack([closest, directions @ self.means.T, in_words], -1)

    def _best(self, similarities: Tensor) -> Tensor:
        own = similarities.new_zeros(len(similarities), len(self.taxonomy))
        own.scatter_reduce_(1, self.owners.expand_as(similarities), similarities, "amax", include_self=False)
        return self.taxonomy.up(own)


class Memory(nn.Module):
    """Training patents. Channels: the vote of the nearest ones, and the closeness of the nearest with the label."""

    channels = 2
    vectors: Tensor  # [patents, hidden]
    fingerprints: Tensor  # [patents]
    labels: Tensor  # [patents, most labels], ancestors included, padded with the number of labels
    catalogue: Tensor  # the bytes of a JSON list with each patent's id and title

    def __init__(self, taxonomy: Taxonomy, hidden: int, sizes: Mapping[str, int]) -> None:
        super().__init__()
        self.num_labels = len(taxonomy)
        patents = sizes.get("memory", 0)
        self.register_buffer("vectors", torch.zeros(patents, hidden))
        self.register_buffer("fingerprints", torch.zeros(patents, dtype=torch.int64))
        self.register_buffer("labels", torch.zeros(patents, sizes.get("memory_labels", 0), dtype=torch.int32))
        self.register_buffer("catalogue", torch.zeros(sizes.get("catalogue", 0), dtype=torch.uint8))

    def sizes(self) -> dict[str, int]:
        return {"memory": len(self.vectors), "memory_labels": self.labels.shape[1], "catalogue": len(self.catalogue)}

    def patents(self) -> list[list[str]]:
        """The id and the title of each patent held."""
        return json.loads(self.catalogue.cpu().numpy().tobytes())

    def similarities(self, directions: Tensor, features: Features) -> Tensor:
        """Cosines [records, patents]. A patent is as far from itself as can be, so it has no say in its own labels."""
        itself = features.fingerprints[:, None] == self.fingerprints
        return (directions @ self.vectors.T).masked_fill_(itself, -1)

    def forward(self, directions: Tensor, features: Features) -> Tensor:
        nearest = self.similarities(directions, features).topk(min(NEIGHBOURS + 1, len(self.vectors)))
        # Weights fall to nothing at the last neighbour, so that rounding cannot tip a score by changing who that is.
        floor = nearest.values[:, -1:]
        weights = ((nearest.values - floor).float() / VOTE_TEMPERATURE).expm1()
        weights = (weights / weights.sum(1, keepdim=True).clamp(min=1e-3)).to(directions.dtype)
        labels = self.labels[nearest.indices].long()

        def by_label(values: Tensor, reduce: str) -> Tensor:
            spread = values[..., None].expand_as(labels).flatten(1)
            table = values.new_zeros(len(values), self.num_labels + 1)
            return table.scatter_reduce_(1, labels.flatten(1), spread, reduce)[:, :-1]

        votes, closeness = by_label(weights, "sum"), by_label(nearest.values - floor, "amax") + floor
        return torch.stack([(votes + 0.003).log(), closeness], -1)


class Lexical(nn.Module):
    """A linear SVM on the words of the whole text, however long."""

    channels = 1
    bias: Tensor

    def __init__(self, taxonomy: Taxonomy, hidden: int, sizes: Mapping[str, int]) -> None:
        super().__init__()
        self.words = WordScorer(len(taxonomy), sizes.get("words", 0), sizes.get("word_entries", 0))
        self.register_buffer("bias", torch.zeros(len(taxonomy)))

    def sizes(self) -> dict[str, int]:
        return {"words": len(self.words.hashes), "word_entries": len(self.words.columns)}

    def forward(self, directions: Tensor, features: Features) -> Tensor:
        return (self.words(features.words) + self.bias)[..., None]


SIGNALS: dict[str, type[Titles | Memory | Lexical]] = {"titles": Titles, "memory": Memory, "lexical": Lexical}
