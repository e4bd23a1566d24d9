"""Runs the shared text encoder over windows of tokens, in batches of similar length."""

import inspect
import logging
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode
from transformers import AutoModel, AutoModelForTextEncoding, PreTrainedConfig, PreTrainedModel

logger = logging.getLogger(__name__)

# A CPU is fastest when a batch's activations stay in its cache; a GPU, when the batch is large.
CPU_BATCH_TOKENS = 2048
GPU_BATCH_TOKENS = 65536
_MOST_PADDING = 0.25
_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"


def encoder_class(config: PreTrainedConfig) -> tuple[Any, dict[str, bool]]:
    """The auto class and the arguments that build this encoder without parts that would go unused."""
    if config.model_type in ("t5", "mt5", "umt5"):
        return AutoModelForTextEncoding, {}
    model: Any = AutoModel._model_mapping[type(config)]
    accepted = inspect.signature(model).parameters if callable(model) else ()  # Funnel has a tuple of classes
    return AutoModel, {"add_pooling_layer": False} if "add_pooling_layer" in accepted else {}


def build_encoder(config: PreTrainedConfig) -> PreTrainedModel:
    auto, arguments = encoder_class(config)
    return auto.from_config(config, **arguments)


def fastest_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware has it. Emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.bfloat16 if native else torch.float32


def suits_one_dnn(device: torch.device) -> bool:
    eager = not (torch.is_grad_enabled() or torch.compiler.is_compiling() or torch.jit.is_tracing())
    return eager and device.type == "cpu" and _AVX512 and hasattr(torch.ops.mkldnn, "_linear_pointwise")


def one_dnn_linear(x: Tensor, weight: Tensor, bias: Tensor | None = None, step: int = 64) -> Tensor:
    """`F.linear` through oneDNN. For float32 PyTorch would take MKL, which leaves AVX-512 unused on AMD.

    Rows are padded to a multiple of `step`, because oneDNN keeps half a megabyte for every shape that it meets.
    """
    rows = x.flatten(0, -2)
    padded = F.pad(rows, (0, 0, 0, -len(rows) % step))
    if x.dtype == torch.float32 and not torch.is_autocast_enabled("cpu"):
        product = torch.ops.mkldnn._linear_pointwise(padded, weight, bias, "none", [], "")
    else:
        product = F.linear(padded, weight, bias)
    return product[: len(rows)].unflatten(0, x.shape[:-1])


class _WithOneDnn(TorchFunctionMode):
    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is F.linear and not (types or kwargs):
            return one_dnn_linear(*args)
        return function(*args, **kwargs or {})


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
            with _WithOneDnn() if suits_one_dnn(rows.device) else nullcontext():
                states = encoder(input_ids=input_ids[rows, :width], attention_mask=mask.long())[0]
            vectors.append(_pool(states, mask, pooling))
            start = stop
        except torch.OutOfMemoryError:
            # In training the earlier batches fill the memory, with what their gradients need. Only fewer patents help.
            if len(rows) == 1 or (encoder.training and torch.is_grad_enabled()):
                raise
            encoder.batch_tokens = batch_tokens = len(rows) // 2 * width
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
