"""The `patent-classification` pipeline."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from itertools import chain, islice, pairwise
from typing import Any

import torch
from torch import Tensor
from transformers import BatchFeature, Pipeline

from .decisions_thmm import Threshold, cutoffs, decide
from .encoder_thmm import fastest_dtype
from .processing_thmm import Patent, by_row

BATCH_SIZE = 128  # records sorted by length together; the encoder's own batches are counted in tokens
FAST_PRUNE_BELOW = 0.01  # the highest tried that costs under 0.2 points of F1 on us-cpc's validation split

Labels = list[dict[str, Any]]


class PatentClassificationPipeline(Pipeline):
    """Classifies a patent (a dict of fields, or a string), a list of them, or a stream.

    Each gets a list of `{"label", "score", "title"}`: the decided labels of every level, from the top down.

    Args:
        threshold: A score from 0 to 1, or an aim: "balanced", "macro", "micro" or "precision=0.9".
        top_k: Alone, the k best leaves. With a threshold, at most k of the most specific labels that pass it.
        fast: Glance at a long patent, and read it in full only if that leaves doubt. Also, encode in bfloat16 if the
            CPU has it, and score the paper's heads only under plausible parents.
        token_budget: The most tokens read of one patent.
    """

    _load_processor: Any = True
    _load_tokenizer = _load_image_processor = _load_video_processor = _load_feature_extractor = False  # type: ignore
    doubt_below = 0.55  # the score that a glance must give its best leaf
    model: Any
    processor: Any

    def __call__(self, inputs: Any, batch_size: int | None = None, **kwargs: Any) -> Any:  # type: ignore[override]
        inputs = by_row(inputs)
        if isinstance(inputs, str | Mapping):
            return self([inputs], **kwargs)[0]
        if not isinstance(inputs, Iterable) and not hasattr(inputs, "__getitem__"):
            raise TypeError(f"A patent is a dict of fields or a string, not {type(inputs).__name__}.")
        for needless in ("num_workers", "padding", "truncation"):
            kwargs.pop(needless, None)
        decision = self._postprocess_params | self._sanitize_parameters(**kwargs)[2]
        batches = self.scores(inputs, batch_size, **kwargs)
        results = (labels for outputs in batches for labels in self.postprocess(outputs, **decision))
        return list(results) if isinstance(inputs, list | tuple) else results

    def scores(
        self, patents: Iterable[Patent], batch_size: int | None = None, **kwargs: Any
    ) -> Iterator[dict[str, Tensor]]:
        """Batch by batch, the `logits` of every label and whether each patent `has_text`.

        The stock iterator batches by padding single records together, which four-dimensional inputs defeat.
        """
        preprocess, forward, _ = self._sanitize_parameters(**kwargs)
        preprocess, forward = self._preprocess_params | preprocess, self._forward_params | forward
        size, stream = batch_size or self._batch_size or BATCH_SIZE, iter(patents)
        with ThreadPoolExecutor(1) as worker:  # the next batch is tokenised while the encoder runs

            def tokenise(batch: list[Patent], **changes: Any) -> Future[BatchFeature]:
                return worker.submit(self.preprocess, batch, **preprocess | changes)

            batches = iter(lambda: list(islice(stream, size)), [])
            for ready, _ in pairwise(chain(((batch, tokenise(batch)) for batch in batches), [None])):
                assert ready is not None
                batch, inputs = ready
                outputs = self.forward(inputs.result(), **forward)
                if rows := self._in_doubt(outputs):
                    again = self.forward(tokenise([batch[row] for row in rows], glance=False).result(), **forward)
                    for name, values in again.items():
                        outputs[name] = outputs[name].index_copy(0, torch.tensor(rows), values)
                yield outputs

    def _in_doubt(self, outputs: dict[str, Tensor]) -> list[int]:
        if (glanced := outputs.pop("glanced", None)) is None:
            return []
        best = outputs["logits"][:, self.model.config.taxonomy.leaves].amax(1).sigmoid()
        return (glanced & ((best < self.doubt_below) | ~outputs["has_text"])).nonzero()[:, 0].tolist()

    def _sanitize_parameters(  # type: ignore[override]
        self,
        threshold: Threshold = None,
        top_k: int | None = None,
        fast: bool | None = None,
        token_budget: int | None = None,
    ) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        preprocess: dict[str, Any] = {}
        forward: dict[str, Any] = {}
        if fast is not None:
            preprocess["glance"] = forward["fast"] = fast
        if token_budget is not None:
            preprocess["token_budget"] = token_budget
        cutoffs(self.model.config, threshold)  # a bad threshold is refused before any work
        postprocess = {"threshold": threshold, "top_k": top_k}
        return preprocess, forward, {name: value for name, value in postprocess.items() if value is not None}

    def preprocess(self, patents: list[Patent], **options: Any) -> BatchFeature:  # type: ignore[override]
        return self.processor(patents, **options)

    def _forward(self, inputs: BatchFeature, fast: bool = False) -> dict[str, Tensor]:  # type: ignore[override]
        marks = {"glanced": inputs.pop("glanced")} if "glanced" in inputs else {}
        lower = (fast or self.device.type == "cuda") and fastest_dtype(self.device) == torch.bfloat16
        with torch.autocast(self.device.type, torch.bfloat16) if lower else nullcontext():  # for the encoder alone
            features = self.model.features(**inputs)
        logits = self.model.score(features, FAST_PRUNE_BELOW if fast else 0.0)
        return {"logits": logits, "has_text": inputs["attention_mask"].flatten(1).any(1), **marks}

    def postprocess(  # type: ignore[override]
        self, outputs: dict[str, Tensor], threshold: Threshold = None, top_k: int | None = None
    ) -> list[Labels]:
        if not outputs["has_text"].all():
            warnings.warn("A patent has no text, so it gets no labels.", stacklevel=2)
        decided = decide(self.model.config, outputs["logits"], threshold, top_k)
        rows = zip(decided, outputs["logits"], outputs["has_text"], strict=True)
        return [self.describe(nodes, logits) if has_text else [] for nodes, logits, has_text in rows]

    def describe(self, nodes: list[int], logits: Tensor) -> Labels:
        """The entries for one record's nodes: level by level, and within a level the best first."""
        config, scores = self.model.config, logits[nodes].float().sigmoid().tolist()
        depths = config.taxonomy.depths
        ranked = sorted(zip(nodes, scores, strict=True), key=lambda pair: (depths[pair[0]], -pair[1]))
        return [{"label": config.id2label[i], "score": score, "title": config.titles[i]} for i, score in ranked]

    def save_pretrained(self, save_directory: str | os.PathLike[str], **kwargs: Any) -> None:
        self.model.save_pretrained(save_directory, **kwargs)
        self.processor.save_pretrained(save_directory)
