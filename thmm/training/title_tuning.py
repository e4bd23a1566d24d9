"""The preset `tuned`: before it is frozen, the encoder learns to put a patent near the titles of its labels."""

import copy
import random
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import TrainingArguments

from ..encoder_thmm import encode_windows
from ..modeling_thmm import THMMModel
from ..processing_thmm import THMMProcessor, pad
from ..schemes import cpc
from .corpus import Corpus
from .settings import Settings

_PATENT_TOKENS, _TITLE_TOKENS = 96, 32
_BATCH_SIZE = 64  # the other patents' titles are the wrong answers, so a batch must be large
_SHARPNESS = 20.0
_NEAR = 0.3  # the credit for a title under the right label that is not one of the patent's own main groups


class OnTitles(nn.Module):
    """A contrastive loss between a batch of patents and one title drawn for each of them."""

    def __init__(self, model: THMMModel, processor: THMMProcessor, corpus: Corpus) -> None:
        super().__init__()
        self.encoder, self.pooling = model.encoder, model.config.pooling
        self.truth = corpus.splits["train"].truth(corpus.taxonomy)
        self.collate = _Pairs(processor, corpus)

    def forward(self, rows: Tensor, patents: Tensor, titles: Tensor, credit: Tensor) -> dict[str, Tensor]:
        similarities = _SHARPNESS * self._embed(patents) @ self._embed(titles).T
        loss = sum(
            F.cross_entropy(scores.float(), F.normalize(wanted, p=1))
            for scores, wanted in ((similarities, credit), (similarities.T, credit.T))
        )
        return {"loss": torch.as_tensor(loss)}

    def _embed(self, ids: Tensor) -> Tensor:
        return F.normalize(encode_windows(self.encoder, ids.clamp(min=0), (ids >= 0).sum(1), self.pooling))


class _Pairs:
    def __init__(self, processor: THMMProcessor, corpus: Corpus) -> None:
        self.corpus, self.processor, self.parent_of = corpus, processor, corpus.taxonomy.parent_of
        self.by_code = {passage.code: i for i, passage in enumerate(corpus.passages)}

    def __call__(self, rows: Sequence[int]) -> dict[str, Tensor]:
        train, passages, taxonomy = self.corpus.splits["train"], self.corpus.passages, self.corpus.taxonomy
        records, own, labels = train.records(rows), [], []
        for row, record in zip(rows, records, strict=True):
            specific = set(train.labels[row]) - {self.parent_of[label] for label in train.labels[row]}
            groups = [path[-1] for path in map(cpc.path_of, record["codes"]) if path and self.corpus.scheme == "cpc"]
            own.append(self._passages(groups) or self._passages(sorted(specific)))
            labels.append({taxonomy.index[label] for label in specific})
        drawn = sorted({random.choice(choices) for choices in own if choices}) or [0]
        credit = [
            [(i in choices) + _NEAR * (passages[i].owner in nodes) for i in drawn]
            for choices, nodes in zip(own, labels, strict=True)
        ]
        texts = [" ".join(self.processor.field_texts(record)) for record in records]
        return {
            "rows": torch.tensor(rows),
            "patents": pad(self.processor.openings(texts, _PATENT_TOKENS), -1),
            "titles": pad(self.processor.openings([passages[i].title for i in drawn], _TITLE_TOKENS), -1),
            "credit": torch.tensor(credit, dtype=torch.float32),
        }

    def _passages(self, codes: Sequence[str]) -> list[int]:
        return [self.by_code[code] for code in codes if code in self.by_code]


def tuning_arguments(args: TrainingArguments, settings: Settings) -> TrainingArguments:
    args = copy.copy(args)
    args.learning_rate = settings.encoder_learning_rate or args.learning_rate
    args.num_train_epochs, args.max_steps = settings.first_stage_epochs or 1, -1
    args.per_device_train_batch_size = _BATCH_SIZE
    args.warmup_steps, args.max_grad_norm, args.weight_decay = 0.1, 1.0, 0.01
    return args
