"""The paths made for a GPU. Each runs on the CPU too where that can show something; the rest skip without a GPU."""

import json

import pytest
import torch
from safetensors.torch import load_file
from tiny import PAPER, example, train_tiny
from torch.testing import assert_close

from thmm.encoder_thmm import encode_windows, fastest_dtype
from thmm.loading import load_classifier
from thmm.training import trainer

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
on_each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])


class SmallMemory(torch.nn.Module):
    """An encoder that runs out of memory past `room` tokens."""

    def __init__(self, room):
        super().__init__()
        self.room, self.failures = room, 0
        self.eval()

    def forward(self, input_ids, attention_mask):
        if input_ids.numel() > self.room:
            self.failures += 1
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return (input_ids[..., None].float(),)


def scores(classifier, patents):
    return torch.cat([batch["logits"] for batch in classifier.scores(patents)]).sigmoid()


@on_each_device
def test_the_batch_shrinks_and_stays_shrunk(device):
    input_ids = torch.arange(1200, device=device).view(60, 20)
    lengths = torch.arange(60, device=device) % 20 + 1
    encoder = SmallMemory(room=70)
    assert_close(encode_windows(encoder, input_ids, lengths, "mean")[:, 0], input_ids[:, 0] + (lengths - 1) / 2)
    assert encoder.failures > 0
    encoder.failures = 0
    encode_windows(encoder, input_ids, lengths, "mean")
    assert encoder.failures == 0


@pytest.mark.parametrize("encoder", [SmallMemory(room=19), SmallMemory(room=70).train()])
def test_running_out_is_passed_on_when_a_smaller_batch_cannot_help(encoder):
    with pytest.raises(torch.OutOfMemoryError):
        encode_windows(encoder, torch.ones(9, 20), torch.full((9,), 20), "mean")


@on_each_device
def test_training_finds_a_batch_that_fits(tiny_encoder, tmp_path, monkeypatch, device):
    step, sizes = trainer._step, []

    def limited(module, fields, *rest):
        if module.training:
            sizes.append(len(fields))
            if len(fields) > 10:
                raise torch.OutOfMemoryError("CUDA out of memory.")
        return step(module, fields, *rest)

    monkeypatch.setattr(trainer, "_step", limited)
    options = PAPER | {"per_device_train_batch_size": 16, "num_train_epochs": 1, "use_cpu": device == "cpu"}
    train_tiny(tiny_encoder, tmp_path, auto_find_batch_size=True, **options)
    assert sizes[0] == 16
    assert sum(size for size in sizes if size <= 10) == len(example("train"))


@on_each_device
@pytest.mark.parametrize("options", [{}, PAPER | {"freeze_encoder": False}], ids=["frozen", "end-to-end"])
def test_compiled_training_learns_and_saves_a_plain_model(tiny_encoder, tmp_path, device, options):
    torch.compiler.reset()
    graphs = torch._dynamo.utils.counters["stats"]["unique_graphs"]
    backend = "eager" if device == "cpu" else "inductor"  # tracing is what can fail; generating code takes minutes
    options = options | {"signals": [], "fields": ["title"], "num_train_epochs": 1, "use_cpu": device == "cpu"}
    train_tiny(tiny_encoder, tmp_path / "compiled", torch_compile_backend=backend, **options)
    assert torch._dynamo.utils.counters["stats"]["unique_graphs"] > graphs
    train_tiny(tiny_encoder, tmp_path / "plain", **options)
    compiled, plain = (load_file(tmp_path / name / "model.safetensors") for name in ("compiled", "plain"))
    assert compiled.keys() == plain.keys()
    results = [json.loads((tmp_path / name / "test_results.json").read_text()) for name in ("compiled", "plain")]
    assert results[0]["micro_f1"] == pytest.approx(results[1]["micro_f1"], abs=0.1)


def test_attention_is_fused(tiny_model):
    assert load_classifier(str(tiny_model)).model.encoder.config._attn_implementation == "sdpa"


@needs_gpu
@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize("model", ["tiny_model", "tiny_paper_model"])
def test_a_gpu_scores_as_the_cpu_does_with_its_fastest_precision(request, model, fast):
    folder, patents, precisions = str(request.getfixturevalue(model)), [*example("test"), {"title": ""}], set()
    gpu, cpu = (load_classifier(folder, device=device, fast=fast) for device in ("cuda", "cpu"))
    gpu.model.encoder.encoder.layer[0].output.dense.register_forward_hook(lambda _, __, out: precisions.add(out.dtype))
    assert_close(scores(gpu, patents), scores(cpu, patents), atol=0.05, rtol=0)
    assert precisions == {fastest_dtype(gpu.device)}


@needs_gpu
@pytest.mark.parametrize("options", [{}, PAPER, {"freeze_encoder": False}], ids=["default", "paper", "end-to-end"])
def test_a_model_trained_on_a_gpu_classifies_on_the_cpu(tiny_encoder, tmp_path, options):
    bf16 = fastest_dtype(torch.device("cuda")) == torch.bfloat16
    train_tiny(tiny_encoder, tmp_path, use_cpu=False, bf16=bf16, **options)
    found = scores(load_classifier(str(tmp_path), device="cpu"), example("test"))
    assert found.isfinite().all()
    assert found.std(0).max() > 0
