"""The configuration of a THMM model."""

import copy
import dataclasses
from functools import lru_cache
from typing import Any, ClassVar

from transformers import AutoConfig, PreTrainedConfig

from .taxonomy_thmm import Taxonomy

FORMAT_VERSION = 1


def _empty(kind: type) -> Any:
    return dataclasses.field(default_factory=kind)


class THMMConfig(PreTrainedConfig):
    """Everything about a `THMMModel` but its weights. Lists that go by label are in the order of `id2label`.

    Args:
        encoder_config: The shared text encoder.
        pooling: "cls" or "mean".
        fields: The fields read; `title+abstract` is two read as one text.
        aggregation: How field vectors become a document vector: "weighted", "sum" or "concat".
        field_dropout: The chance that a field is hidden in training.
        heads: "trunk" (compact), "node" (the paper's), the ablations "unlinked" and "flat", or "none".
        signals: What joins the heads: any of "titles", "memory" and "lexical".
        calibrated: Whether the logits come from the fusion, which also keeps a child at or under its parent.
        sizes: The sizes of the signals' tables, which training decides.
        scheme: "cpc" for CPC or IPC codes, or "custom".
        parents: The position of each label's parent, or -1.
        label_counts: The number of training patents under each label.
        described_below: A label with fewer training patents than this is scored from its titles alone.
        threshold: The default decision rule: a score, or an aim.
        operating_points: For each aim, [cut, slope]: a label is decided from the logit cut + slope * log(1 + count).
        precision_curve: Pairs of [precision, cut], from held-out patents.
        always_labelled: Whether every training patent had a label, so that an aim gives every patent one.
        exported: Whether the encoder is in `encoder.onnx` instead of among the weights.
    """

    model_type = "thmm"
    sub_configs: ClassVar[dict[str, Any]] = {"encoder_config": AutoConfig}

    format_version: int = FORMAT_VERSION
    encoder_config: Any = None
    pooling: str = "mean"
    fields: list[str] = _empty(list)
    aggregation: str = "sum"
    field_dropout: float = 0.0
    heads: str = "node"
    head_width: int = 256
    head_dropout: float = 0.25
    signals: list[str] = _empty(list)
    calibrated: bool = False
    sizes: dict[str, int] = _empty(dict)
    scheme: str = "cpc"
    scheme_version: str | None = None
    parents: list[int] = _empty(list)
    titles: list[str] = _empty(list)
    label_counts: list[int] = _empty(list)
    described_below: int = 0
    threshold: float | str = 0.5
    operating_points: dict[str, list[float]] = _empty(dict)
    precision_curve: list[list[float]] = _empty(list)
    always_labelled: bool = False
    exported: bool = False

    def __post_init__(self, **kwargs: Any) -> None:
        if self.format_version > FORMAT_VERSION:
            raise ValueError(
                f"This model has format {self.format_version} and this code reads up to {FORMAT_VERSION}. Upgrade thmm."
            )
        if isinstance(self.encoder_config, dict):
            self.encoder_config = AutoConfig.for_model(**self.encoder_config)
        else:  # Adopting a live encoder's own config would reset its attention, and it would ignore its mask.
            self.encoder_config = copy.deepcopy(self.encoder_config)
        super().__post_init__(**kwargs)
        self.label2id = {label: i for i, label in enumerate(self.labels)}
        self.auto_map = {
            "AutoConfig": "configuration_thmm.THMMConfig",
            "AutoModel": "modeling_thmm.THMMModel",
            "AutoModelForSequenceClassification": "modeling_thmm.THMMModel",
            "AutoProcessor": "processing_thmm.THMMProcessor",
        }
        self.custom_pipelines = {
            "patent-classification": {"impl": "pipeline_thmm.PatentClassificationPipeline", "pt": ["AutoModel"]}
        }

    @property
    def labels(self) -> list[str]:
        names: dict[Any, str] = self.id2label or {}
        return [names[i] for i in range(len(names))]

    @property
    def taxonomy(self) -> Taxonomy:
        return _taxonomy(tuple(self.labels), tuple(self.parents))


_taxonomy = lru_cache(maxsize=8)(Taxonomy)
THMMConfig.register_for_auto_class()
