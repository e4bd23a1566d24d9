"""Scores one patent with parts of it taken out, without running the encoder again for each part.

The encoder reads the patent once whole and once passage by passage. Taking passages out moves their field's vector
as far as it moves the mean of the passages' vectors, and takes their words out of the word counts.
"""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from itertools import groupby
from typing import Any

import torch
from torch import Tensor

from ..features_thmm import Features
from ..processing_thmm import PATENT_FIELDS, count_words, text_of
from .passages import Passage, passages_of

_BATCH = 64  # variants scored at once


class Occlusion:
    """A span is a range of `passages` within one field."""

    def __init__(self, model: Any, processor: Any, record: Mapping[str, Any]) -> None:
        self.model, self.processor, self.record = model, processor, record
        sources = {slot: field.split("+") for slot, field in enumerate(processor.fields)}
        patent: Any = record
        if not any(text_of(record, field) for field in processor.fields):  # all its text is read as one field
            patent = text_of(record, "+".join(PATENT_FIELDS))
            sources = {slot: list(PATENT_FIELDS) for slot, text in enumerate(processor.field_texts(patent)) if text}
        inputs = processor(patent).to(model.device)
        self.whole: Features = model.features(**inputs)
        self._logits = model.score(self.whole)[0]
        self._effects: dict[range, Tensor] = {}

        self.passages: list[Passage] = []
        self.fields: dict[str, range] = {}
        self._slots: list[int] = []  # the model's field that each passage goes into
        self._tokens: list[int] = []  # how much of each passage the encoder reads
        for slot, names in sources.items():
            self._add_slot(slot, names, inputs["attention_mask"][0, slot])
        self.encoded = [i for i, tokens in enumerate(self._tokens) if tokens]
        self.unread = self._unread_spans() if processor.words else []
        self._vectors = self._encode()

    def effects(self, spans: Sequence[range], node: int) -> list[float]:
        """How far the node's logit falls without each span."""
        new = [span for span in dict.fromkeys(spans) if span not in self._effects]
        for start in range(0, len(new), _BATCH):
            batch = new[start : start + _BATCH]
            logits = self.model.score(Features.joined([self._without(span) for span in batch]))
            self._effects.update(zip(batch, (self._logits - logits).float().cpu(), strict=True))
        return [float(self._effects[span][node]) for span in spans]

    @cached_property
    def scores_by_field(self) -> dict[str, Tensor]:
        """The scores of all labels from each field alone. Fields repeat each other, so taking one out says little."""
        everything = set(range(len(self.passages)))
        variants = Features.joined([self._without(everything.difference(span)) for span in self.fields.values()])
        return dict(zip(self.fields, self.model.score(variants).float().sigmoid().cpu(), strict=True))

    def _add_slot(self, slot: int, names: Sequence[str], mask: Tensor) -> None:
        tokenizer = self.processor.tokenizer
        left = int(mask.sum() - mask.any(1).sum() * tokenizer.num_special_tokens_to_add())
        for name in names:
            passages = passages_of(name, text_of(self.record, name))
            if passages:
                self.fields[name] = range(len(self.passages), len(self.passages) + len(passages))
            for passage in passages:
                tokens = left and min(left, len(tokenizer.tokenize(passage.text.encode(errors="replace").decode())))
                left -= tokens
                self.passages.append(passage)
                self._slots.append(slot)
                self._tokens.append(tokens)

    def _unread_spans(self) -> list[range]:
        runs = (groupby(span, key=lambda i: not self._tokens[i]) for span in self.fields.values())
        unread = [list(run) for field in runs for is_unread, run in field if is_unread]
        return [range(run[0], run[-1] + 1) for run in unread]

    def _encode(self) -> dict[int, Tensor]:
        """The vector of each passage that the encoder reaches, read on its own."""
        if not self.encoded:
            return {}
        keys = [field.split("+")[0] for field in self.processor.fields]
        inputs = self.processor([{keys[self._slots[i]]: self.passages[i].text} for i in self.encoded])
        fields = self.model.features(**inputs.to(self.model.device)).fields
        return {i: vectors[self._slots[i]] for i, vectors in zip(self.encoded, fields, strict=True)}

    def _without(self, gone: Collection[int]) -> Features:
        fields, present = self.whole.fields.clone(), self.whole.present.clone()
        for slot, group in groupby(self.encoded, key=self._slots.__getitem__):
            read = list(group)
            kept = [i for i in read if i not in gone]
            if not kept:
                fields[0, slot], present[0, slot] = 0, False
            elif kept != read:
                fields[0, slot] += self._mean(kept) - self._mean(read)
        return Features(fields, present, self.whole.fingerprints, [self._words_without(gone)])

    def _mean(self, passages: Sequence[int]) -> Tensor:
        vectors = torch.stack([self._vectors[i] for i in passages])
        weights = vectors.new_tensor([self._tokens[i] for i in passages])
        return weights @ vectors / weights.sum()

    def _words_without(self, passages: Collection[int]) -> Tensor:
        words = self.whole.words[0]
        if not len(words):
            return words
        gone = count_words(" ".join(self.passages[i].text for i in passages))
        words = words.clone()
        rows = torch.isin(words[:, 0], words.new_tensor(list(gone))).nonzero()[:, 0]
        words[rows, 1] -= words.new_tensor([gone[word] for word in words[rows, 0].tolist()])
        return words[words[:, 1] > 0]
