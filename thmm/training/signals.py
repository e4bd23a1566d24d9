"""Fills the signals' tables."""

import json
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from ..features_thmm import Features, centre_and_spread
from ..signals_thmm import Lexical, Memory, Titles, WordScorer
from .corpus import Passage
from .featurise import words_of
from .svm import Sparse, fit_svm

MAX_WORDS = 100_000
MAX_WEIGHTS = 1_600_000  # of the lexical signal, over all labels
_LABELS_AT_ONCE = 64


def _learn_words(scorer: WordScorer, words: Sequence[Tensor]) -> Sparse:
    """Give the scorer the vocabulary of these texts, and return their tf-idf vectors."""
    device = scorer.hashes.device
    # The one entry more keeps the vocabulary from being empty when the texts have no letters.
    seen = [record[:, 0] for record in words] + [torch.zeros(1, dtype=torch.int32)]
    hashes, documents = torch.cat(seen).to(device).unique(return_counts=True)
    kept = documents.argsort(descending=True, stable=True)[:MAX_WORDS].sort().values
    scorer.hashes, scorer.idf = hashes[kept], ((1 + len(words)) / (1 + documents[kept])).log() + 1
    return Sparse(*scorer.tfidf(words), (len(words), len(kept)))


def fit_titles(titles: Titles, passages: Sequence[Passage], vectors: Tensor) -> None:
    """`vectors` are the encoder's, of the passages' titles. Titles have a style of their own, so a centre too."""
    device, taxonomy = titles.means.device, titles.taxonomy
    centre, spread = centre_and_spread(vectors)
    titles.vectors = F.normalize((vectors - centre) / spread, dim=1).to(device)
    titles.owners = torch.tensor([passage.owner for passage in passages], device=device)
    sums = torch.zeros_like(titles.means).index_add_(0, titles.owners, titles.vectors)
    for level in taxonomy.levels[:0:-1]:
        sums.index_add_(0, torch.tensor(taxonomy.parents[level], device=device), sums[level].clone())
    titles.means = F.normalize(sums, dim=1)
    matrix = _learn_words(titles.words, [words_of(passage.words) for passage in passages])
    titles.words.offsets, titles.words.columns, titles.words.weights = matrix.offsets, matrix.columns, matrix.values


def fit_memory(
    memory: Memory, directions: Tensor, features: Features, truth: Tensor, names: Sequence[Sequence[str]], size: int
) -> None:
    """Keep `size` patents at most. Those with a rare label go last, since each of them is hard to replace."""
    counts = truth.sum(0).float()
    rarity = torch.cat([(rows / counts.clamp(min=1)).amax(1) for rows in truth.split(4096)]).cpu()
    luck = torch.rand(len(truth), generator=torch.Generator().manual_seed(0))
    kept = (rarity.clamp(min=1 / len(truth)) / luck).topk(min(size, len(truth))).indices.sort().values
    held = truth[kept].to(torch.uint8)
    flags, labels = held.topk(max(1, int(held.sum(1).max())), dim=1)
    memory.labels = labels.masked_fill(flags == 0, truth.shape[1]).int()
    memory.vectors, memory.fingerprints = directions[kept], features.fingerprints[kept]
    catalogue = json.dumps([names[row] for row in kept.tolist()], separators=(",", ":")).encode()
    memory.catalogue = torch.frombuffer(bytearray(catalogue), dtype=torch.uint8).to(directions.device)


def fit_lexical(lexical: Lexical, features: Features, truth: Tensor) -> None:
    x = _learn_words(lexical.words, features.words)
    xt, labels = x.transposed(), truth.shape[1]
    kept = min(x.shape[1], max(256, MAX_WEIGHTS // labels))  # of each label's weights, the largest
    columns, weights, biases = [], [], []
    for part in truth.split(_LABELS_AT_ONCE, dim=1):
        dense, bias = fit_svm(x, xt, part)
        largest = dense.T.abs().topk(kept).indices.sort().values
        columns.append(largest.int().flatten())
        weights.append(dense.T.gather(1, largest).flatten())
        biases.append(bias)
    lexical.words.offsets = torch.arange(labels, dtype=torch.int32, device=truth.device) * kept
    lexical.words.columns, lexical.words.weights, lexical.bias = (
        torch.cat(columns),
        torch.cat(weights),
        torch.cat(biases),
    )
