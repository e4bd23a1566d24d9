import errno
import json
import shutil
import sys

import onnx
import pytest
import torch
from safetensors.torch import load_file
from tiny import EXAMPLE, example, save_encoder, write_jsonl
from transformers import AutoModel

from thmm import exporting, onnx_encoder
from thmm.cli import main
from thmm.dataset_builder.errors import InputError
from thmm.loading import load_classifier
from thmm.onnx_encoder import OnnxEncoder, write_onnx
from thmm.training.encoders import load_encoder


@pytest.fixture(scope="module")
def exported(tiny_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export") / "int8"
    assert main(["export", "--model", str(tiny_model), "--output", str(folder)]) == 0
    return folder


@pytest.fixture
def export(tiny_model, exported, monkeypatch):
    """Runs the command, with the slow conversion replaced by a copy of its result."""
    monkeypatch.setattr(exporting, "write_onnx", lambda _, __, path: shutil.copy(exported / "encoder.onnx", path))
    return lambda output, *flags, model=tiny_model: main(
        ["export", "--model", str(model), "--output", str(output), *map(str, flags)]
    )


def scores(folder, patents, **options):
    return torch.cat([batch["logits"] for batch in load_classifier(str(folder)).scores(patents, **options)]).sigmoid()


def test_an_export_scores_as_its_model_does(tiny_model, exported):
    patents = [*example("test"), {"title": "a"}, {"abstract": ""}]
    assert (scores(exported, patents) - scores(tiny_model, patents)).abs().max() < 0.02


def test_a_score_owes_nothing_to_the_other_patents(exported):
    patents = example("test")
    torch.testing.assert_close(scores(exported, patents, batch_size=1), scores(exported, patents[::-1]).flip(0))


def test_the_stored_format(tiny_model, exported):
    assert json.loads((exported / "config.json").read_text())["exported"] is True
    kept = {name for name in load_file(tiny_model / "model.safetensors") if not name.startswith("encoder.")}
    assert set(load_file(exported / "model.safetensors")) == kept
    graph = onnx.load(exported / "encoder.onnx").graph
    assert [value.name for value in (*graph.input, *graph.output)] == ["input_ids", "states"]
    matrices = [table for table in graph.initializer if table.data_type == onnx.TensorProto.INT8 and table.dims[1:]]
    assert len(matrices) == 2 * 6  # every linear layer
    assert not (exported / "test_results.json").exists()  # those are the other model's
    for file in exported.iterdir():
        assert sys.prefix.encode() not in file.read_bytes()


def test_modernbert_with_outsized_tokens_at_every_length(tmp_path):
    tokens = {f"{name}_token_id": 2 for name in ("bos", "eos", "cls", "sep")}
    folder = save_encoder(tmp_path, "modernbert", intermediate_size=64, local_attention=8, **tokens)
    encoder = load_encoder(str(folder)).model
    with torch.no_grad():
        for weights in encoder.layers.parameters():  # so that attention, and its sliding window, matter
            if weights.dim() == 2:
                weights.normal_(std=0.15)
        # Token 2 alone lights a feed-forward unit, thousands of times brighter than the rest, as in the real model.
        table, mlp = encoder.embeddings.tok_embeddings.weight, encoder.layers[0].mlp
        table[:, :2], table[2, 0] = 0, 10
        encoder.layers[0].attn.Wo.weight[:2] = 0
        mlp.Wi.weight[[0, 64]] = torch.eye(32)[0] * 10 - torch.eye(32)[1] * 10
    write_onnx(encoder, 64, tmp_path / "encoder.onnx")

    input_ids = torch.randint(5, 1000, (4, 64)).index_fill(1, torch.tensor(0), 2)
    mask = torch.arange(64) < torch.tensor([[1], [3], [20], [64]])
    expected = encoder(input_ids=input_ids, attention_mask=mask.long())[0]
    found = OnnxEncoder(tmp_path / "encoder.onnx")(input_ids, mask.long())[0]
    assert torch.cosine_similarity(found[mask], expected[mask]).min() > 0.99


def test_transformers_and_training_refuse_an_export(exported):
    with pytest.raises(ValueError, match="ONNX export"):
        AutoModel.from_pretrained(exported, trust_remote_code=True)
    with pytest.raises(InputError, match="ONNX export"):
        load_encoder(str(exported))


@pytest.mark.parametrize("damage", [lambda file: file.unlink(), lambda file: file.write_bytes(file.read_bytes()[:999])])
def test_a_damaged_export_is_named(exported, tmp_path, damage):
    damage(shutil.copytree(exported, tmp_path / "copy") / "encoder.onnx")
    with pytest.raises(InputError, match=r"incomplete or damaged.*encoder\.onnx"):
        load_classifier(str(tmp_path / "copy"))


def test_the_missing_extra_is_named(exported, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(InputError, match=r"^This needs onnxruntime.*'onnx' extra"):
        load_classifier(str(exported))


def test_the_agreement_is_printed_for_the_users_patents(export, tmp_path, capsys):
    patents = [{"title": record["title"]} for record in example("test")[:7]]
    assert export(tmp_path / "out", "--dataset", write_jsonl(tmp_path / "mine.jsonl", patents)) == 0
    printed = capsys.readouterr().out
    assert "on 7 patents" in printed
    assert printed in (tmp_path / "out" / "README.md").read_text()


def test_an_export_that_disagrees_is_not_written(export, tmp_path, monkeypatch, capsys):
    encode = OnnxEncoder._encode
    monkeypatch.setattr(OnnxEncoder, "_encode", lambda self, window: encode(self, window).flip(1))
    assert export(tmp_path / "out") == 2
    assert "does not survive int8" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_an_export_is_replaced_only_when_asked_and_only_whole(export, exported, tmp_path, monkeypatch):
    folder = shutil.copytree(exported, tmp_path / "out")
    (folder / "README.md").write_text("earlier")

    def full_disk(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    assert export(folder) == 2
    with monkeypatch.context() as patch:
        patch.setattr(exporting, "_write_rest", full_disk)
        assert export(folder, "--overwrite") == 2
    assert list(tmp_path.iterdir()) == [folder]
    assert (folder / "README.md").read_text() == "earlier"
    assert export(folder, "--overwrite", "--dataset", EXAMPLE / "test.jsonl") == 0
    assert "on 24 patents" in (folder / "README.md").read_text()


def test_nothing_else_is_ever_replaced(export, tiny_model, exported, tmp_path, capsys):
    model, added_to = shutil.copytree(tiny_model, tmp_path / "model"), shutil.copytree(exported, tmp_path / "export")
    (added_to / "notes.txt").write_text("mine")
    before = sorted(tmp_path.rglob("*"))
    for output in (model, added_to, added_to / "notes.txt", tmp_path):
        assert export(output, "--overwrite", model=model) == 2
        assert "new or empty folder" in capsys.readouterr().err
    assert sorted(tmp_path.rglob("*")) == before


def test_what_cannot_be_exported(tiny_model, exported, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(onnx_encoder, "MAX_PARAMETERS", 1000)
    for model, message in ((exported, "an export already"), (tiny_model, "1,000 at most")):
        assert main(["export", "--model", str(model), "--output", str(tmp_path / "out")]) == 2
        assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
