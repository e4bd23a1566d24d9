"""Runs the shared text encoder over windows of tokens, in batches of similar length."""

import inspect
import logging

import torch
from torch import Tensor, nn
from transformers import AutoModel, AutoModelForTextEncoding, PreTrainedConfig, PreTrainedModel

logger = logging.getLogger(__name__)

# A CPU is fastest when a batch's activations stay in its cache; a GPU, when the batch is large.
CPU_BATCH_TOKENS = 2048
GPU_BATCH_TOKENS = 65536
_MOST_PADDING = 0.25


def encoder_class(config: PreTrainedConfig) -> tuple[type[AutoModel] | type[AutoModelForTextEncoding], dict[str, bool]]:
    """The auto class and the arguments that build this encoder without parts that would go unused."""
    if config.model_type in ("t5", "mt5", "umt5"):
        return AutoModelForTextEncoding, {}
    accepted = inspect.signature(AutoModel._model_mapping[type(config)].__init__).parameters
    return AutoModel, {"add_pooling_layer": False} if "add_pooling_layer" in accepted else {}


def build_encoder(config: PreTrainedConfig) -> PreTrainedModel:
    auto, arguments = encoder_class(config)
    return auto.from_config(config, **arguments)


def encode_windows(encoder: nn.Module, input_ids: Tensor, lengths: Tensor, pooling: str) -> Tensor:
    """One vector for each row of `input_ids` [windows, tokens], none of which is empty.

    An encoder's `batch_tokens` overrides the device's. Running out of memory halves it, for this call and later ones.
    """
    on_cpu = input_ids.device.type == "cpu"
    batch_tokens = getattr(encoder, "batch_tokens", CPU_BATCH_TOKENS if on_cpu else GPU_BATCH_TOKENS)
    order = lengths.argsort(descending=True, stable=True)
    sizes = lengths[order].tolist()
    vectors, start = [], 0
    while start < len(sizes):
        width = sizes[start]
        stop = min(len(sizes), start + max(1, batch_tokens // width))
        while on_cpu and sizes[stop - 1] < (1 - _MOST_PADDING) * width - 4:
            stop -= 1
        rows = order[start:stop]
        mask = torch.arange(width, device=rows.device) < lengths[rows, None]
        try:
            vectors.append(
                _pool(encoder(input_ids=input_ids[rows, :width], attention_mask=mask.long())[0], mask, pooling)
            )
            start = stop
        except torch.OutOfMemoryError:
            # In training the earlier batches fill the memory, with what their gradients need. Only fewer patents help.
            if len(rows) == 1 or (encoder.training and torch.is_grad_enabled()):
                raise
            encoder.batch_tokens = batch_tokens = len(rows) // 2 * width  # type: ignore[assignment]
            logger.warning(f"Out of memory. The encoder now reads {batch_tokens:,} tokens at a time.")
    return torch.cat(vectors)[order.argsort()]


def _pool(states: Tensor, mask: Tensor, pooling: str) -> Tensor:
    if pooling == "cls":
        return states[:, 0].float().clone()  # a view would keep the whole batch alive
    return (states.float() * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)


def join_windows(vectors: Tensor, lengths: Tensor) -> Tensor:
    """Average each field's windows by their `lengths` [records, fields, windows]. An empty field gives zeros."""
    spread = vectors.new_zeros(*lengths.shape, vectors.shape[-1])
    spread[lengths > 0] = vectors
    weights = lengths / lengths.sum(-1, keepdim=True).clamp(min=1)
    return (spread * weights[..., None]).sum(2)
