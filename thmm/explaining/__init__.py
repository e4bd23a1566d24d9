"""Evidence for a label: the fields and passages that drove it, and the nearest training patents."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from ..pipeline_thmm import PatentClassificationPipeline
from ..signals_thmm import Memory
from .occlusion import Occlusion

Evidence = dict[str, list[dict[str, Any]]]  # fields, passages, neighbours

PASSAGES = 3
NEIGHBOURS = 3

_BLOCKS = 24  # the text that the encoder does not reach is tried in this many blocks, and the best are split again
_SPLIT = 6
_LEAST_EFFECT = 0.005  # rounds to 0.00


class Explainer:
    """A field's `score` is the label's from that field alone. A passage's `effect` is the log-odds lost without it."""

    def __init__(self, classifier: PatentClassificationPipeline) -> None:
        self.model, self.processor = classifier.model, classifier.processor
        self._memory: Memory | None = dict(self.model.signals).get("memory")
        self._catalogue = self._memory.patents() if self._memory else []

    @torch.inference_mode()
    def __call__(self, record: Mapping[str, Any], labels: Sequence[str]) -> list[Evidence]:
        """The evidence for each label. The record must have text."""
        occlusion = Occlusion(self.model, self.processor, record)
        nodes = [self.model.config.taxonomy.index[label] for label in labels]
        return [
            {
                "fields": _fields(occlusion, node),
                "passages": _passages(occlusion, node),
                "neighbours": self._neighbours(occlusion, node),
            }
            for node in nodes
        ]

    def _neighbours(self, occlusion: Occlusion, node: int) -> list[dict[str, Any]]:
        if self._memory is None:
            return []
        whole = occlusion.whole
        cosines: Tensor = self._memory.similarities(self.model.mixer.direction(whole.fields, whole.present), whole)[0]
        cosines = cosines.masked_fill(~(self._memory.labels == node).any(1), -1)
        nearest = cosines.topk(min(2 * NEIGHBOURS, len(cosines)))
        found = [
            {"patent_id": self._catalogue[i][0], "title": self._catalogue[i][1], "similarity": round(cosine, 3)}
            for i, cosine in zip(nearest.indices.tolist(), nearest.values.tolist(), strict=True)
            if cosine > -1
        ]
        return [patent for patent in found if not _is_same(patent, occlusion.record)][:NEIGHBOURS]


def _is_same(patent: Mapping[str, Any], record: Mapping[str, Any]) -> bool:
    """The memory knows a patent by its text, which an export may have cut. An id alone could be a mere row number."""
    same_title = str(record.get("title") or "").casefold().startswith(patent["title"].casefold()[:40])
    return patent["patent_id"] == record.get("patent_id") and same_title


def _fields(occlusion: Occlusion, node: int) -> list[dict[str, Any]]:
    ranked = sorted(occlusion.scores_by_field.items(), key=lambda pair: -float(pair[1][node]))
    return [{"field": field, "score": round(float(scores[node]), 3)} for field, scores in ranked]


def _passages(occlusion: Occlusion, node: int) -> list[dict[str, Any]]:
    """A beam search from blocks down to passages, so that the cost grows with the logarithm of the patent's length."""
    spans = [range(i, i + 1) for i in occlusion.encoded]
    unread = sum(map(len, occlusion.unread))
    spans += [block for span in occlusion.unread for block in _split(span, max(1, _BLOCKS * len(span) // unread))]
    while True:
        ranked = sorted(zip(spans, occlusion.effects(spans, node), strict=True), key=lambda pair: -pair[1])
        if all(len(span) == 1 for span, _ in ranked[:PASSAGES]):
            break
        spans = [span for span, _ in ranked if len(span) == 1]
        spans += [part for span, _ in ranked[:PASSAGES] if len(span) > 1 for part in _split(span, _SPLIT)]
    best = [(occlusion.passages[span.start], effect) for span, effect in ranked[:PASSAGES] if effect >= _LEAST_EFFECT]
    return [
        {"field": passage.field, "text": passage.text, "start": passage.start, "effect": round(effect, 2)}
        for passage, effect in best
    ]


def _split(span: range, parts: int) -> list[range]:
    size = -(-len(span) // parts)
    return [span[start : start + size] for start in range(0, len(span), size)]
