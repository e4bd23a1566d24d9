"""The encoder as int8 ONNX: how it is made, and the module that runs it.

The graph maps `input_ids` [1, tokens] to `states` [1, tokens, hidden]. It reads one window at a time, because int8
takes its scale from whatever is in the batch: alone, a window owes nothing to padding or to other patents.
"""

import copy
import logging
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .dataset_builder.errors import InputError, require

FILE = "encoder.onnx"
MAX_PARAMETERS = 500_000_000  # the float32 graph, from which the int8 one is made, must stay under ONNX's 2 GB
_OPSET = 23  # the first with attention as one operator, which makes MiniLM half as fast again


class OnnxEncoder(nn.Module):
    """Stands in for a PyTorch encoder, on the CPU. Each of torch's threads takes a window of its own."""

    batch_tokens = 16384  # enough windows to keep many cores busy

    def __init__(self, path: str | Path) -> None:
        super().__init__()
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        # Without VNNI, x86 adds pairs of int8 products in 16 bits, which overflow. This picks exact kernels there.
        options.add_session_config_entry("session.x64quantprecision", "1")
        try:
            self.session = onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise ValueError(f"ONNX Runtime {onnxruntime.__version__} cannot read {FILE}: {error}") from error

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> tuple[Tensor]:
        windows = [ids[mask][None] for ids, mask in zip(input_ids.cpu(), attention_mask.cpu().bool(), strict=True)]
        with ThreadPoolExecutor(torch.get_num_threads()) as workers:
            tokens = torch.cat(list(workers.map(self._encode, windows))).to(input_ids.device)
        states = tokens.new_zeros(*input_ids.shape, tokens.shape[-1])
        states[attention_mask.bool()] = tokens
        return (states,)

    def _encode(self, window: Tensor) -> Tensor:
        return torch.from_numpy(self.session.run(None, {"input_ids": window.numpy()})[0][0])


class _ScaledByToken(nn.Module):
    """A linear layer whose input is first brought to the same size in every token.

    A few tokens leave the feed-forward layer thousands of times larger than the rest, which one int8 scale for the
    window would round to zero. ModernBERT is unusable without this.
    """

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = linear.weight, linear.bias

    def forward(self, x: Tensor) -> Tensor:
        size = x.abs().amax(-1, keepdim=True) + 1e-12
        product = F.linear(x * size.reciprocal(), self.weight) * size
        return product if self.bias is None else product + self.bias


class _OneWindow(nn.Module):
    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.encoder = copy.deepcopy(encoder).float()
        for name, layer in list(self.encoder.named_modules()):
            if isinstance(layer, nn.Linear) and layer.in_features > layer.out_features:
                self.encoder.set_submodule(name, _ScaledByToken(layer))

    def forward(self, input_ids: Tensor) -> Tensor:
        return self.encoder(input_ids=input_ids)[0]


def write_onnx(encoder: nn.Module, window: int, path: Path) -> None:
    """Write `encoder`, for up to `window` tokens, with int8 weights that have a scale for each output channel."""
    require("onnxscript", "onnx")
    quantization = require("onnxruntime.quantization", "onnx")
    if (parameters := sum(weights.numel() for weights in encoder.parameters())) > MAX_PARAMETERS:
        raise InputError(f"This encoder has {parameters:,} parameters, and an export takes {MAX_PARAMETERS:,} at most.")
    with _silently():
        try:
            program = torch.onnx.export(
                _OneWindow(encoder).eval(),
                (torch.ones(1, window, dtype=torch.int64),),
                input_names=["input_ids"],
                output_names=["states"],
                dynamic_shapes=({1: torch.export.Dim.DYNAMIC},),
                opset_version=_OPSET,
                verbose=False,
            )
        except torch.onnx.OnnxExporterError as error:
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            raise InputError(
                f"PyTorch cannot write a {type(encoder).__name__} as ONNX: {cause}\n"
                "Use the model as it is, or train it with a BERT or ModernBERT as --encoder."
            ) from error
        assert program is not None
        for node in program.model.graph.all_nodes():
            node.metadata_props.clear()  # stack traces, with this machine's paths
        graph = program.model_proto
        del graph.graph.value_info[:]  # the quantiser infers shapes again, and trips over the exporter's
        quantization.quantize_dynamic(graph, path, op_types_to_quantize=["MatMul"], per_channel=True)


@contextmanager
def _silently() -> Iterator[None]:
    """The exporter and the quantiser warn of matters that are theirs alone."""
    before = logging.root.manager.disable
    placeholder = logging.NullHandler()  # or the quantiser's `logging.info` would give the root logger a handler
    logging.root.addHandler(placeholder)
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
        logging.root.removeHandler(placeholder)
