"""Finds a pretrained encoder, with its tokenizer and the pooling that it was trained for."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoTokenizer, PreTrainedConfig, PreTrainedModel
from transformers.utils import cached_file

from ..dataset_builder.errors import InputError
from ..encoder_thmm import encoder_class
from ..loading import quietly
from ..modeling_thmm import THMMModel


@dataclass
class Encoder:
    model: PreTrainedModel
    tokenizer: Any
    pooling: str | None  # None when it does not say
    from_thmm: bool = False

    @property
    def max_tokens(self) -> int:
        positions = getattr(self.model.config, "max_position_embeddings", None) or 512
        # RoBERTa's family numbers its positions from after the padding id.
        table = getattr(getattr(self.model, "embeddings", None), "position_embeddings", None)
        unused = -1 if getattr(table, "padding_idx", None) is None else table.padding_idx  # type: ignore[union-attr]
        return min(self.tokenizer.model_max_length, positions - unused - 1)


def load_encoder(name: str) -> Encoder:
    try:
        with quietly():
            encoder = _load(name)
    except (OSError, ValueError, KeyError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"The encoder {name} could not be loaded: {cause}\n"
            "Check the name and the network, or give --encoder the folder of a text encoder or of a thmm model."
        ) from error
    if len(encoder.tokenizer) <= len(encoder.tokenizer.all_special_tokens):
        raise InputError(f"The encoder {name} has no tokenizer files. Save its tokenizer beside it.")
    return encoder


def _load(name: str) -> Encoder:
    if PreTrainedConfig.get_config_dict(name)[0].get("model_type") == "thmm":
        trained = THMMModel.from_pretrained(name, dtype=torch.float32)
        tokenizer = AutoTokenizer.from_pretrained(name, config=trained.encoder.config)
        return Encoder(trained.encoder, tokenizer, trained.config.pooling, from_thmm=True)
    config = AutoConfig.from_pretrained(name, trust_remote_code=False)
    auto, arguments = encoder_class(config)
    model = auto.from_pretrained(name, dtype=torch.float32, **arguments)
    if model.main_input_name != "input_ids" or model.config.is_encoder_decoder:
        raise ValueError(f"{type(model).__name__} is not a text encoder.")
    return Encoder(model, AutoTokenizer.from_pretrained(name), _declared_pooling(name))


def _declared_pooling(name: str) -> str | None:
    """Sentence encoders say how they were trained to pool."""
    try:
        path = cached_file(name, "1_Pooling/config.json")
    except OSError:
        return None
    declared = json.loads(Path(str(path)).read_bytes())
    return "cls" if declared.get("pooling_mode_cls_token") or declared.get("pooling_mode") == "cls" else "mean"
