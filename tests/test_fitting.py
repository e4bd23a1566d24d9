"""The parts that training fits, each on numbers made for it."""

import pytest
import torch
from sklearn.svm import LinearSVC
from torch.testing import assert_close

from thmm.configuration_thmm import THMMConfig
from thmm.evaluation import calibration_error, score_logits
from thmm.features_thmm import Features, FieldMixer, centre_and_spread
from thmm.signals_thmm import Memory
from thmm.taxonomy_thmm import Taxonomy
from thmm.training import cache as cache_module
from thmm.training.cache import EmbeddingCache
from thmm.training.encoders import load_encoder
from thmm.training.signals import fit_memory
from thmm.training.svm import Sparse, fit_svm
from thmm.training.thresholds import operating_points, precision_curve


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def test_the_svm_agrees_with_liblinear():
    dense = torch.nn.functional.normalize(torch.rand(200, 60) * (torch.rand(200, 60) < 0.2))
    truth = dense @ torch.randn(60, 3) > 0.7
    rows, columns = dense.nonzero().T
    x = Sparse(rows.int(), columns.int(), dense[rows, columns], (200, 60))
    weights, bias = fit_svm(x, x.transposed(), truth, steps=60)
    ours = dense @ weights + bias
    slack = (1 - (2.0 * truth - 1) * ours).relu()
    assert_close(weights, 2 * dense.T @ (slack * (2.0 * truth - 1)), atol=1e-2, rtol=0)  # the gradient is zero
    for label in range(3):  # liblinear treats the bias a little differently
        theirs = LinearSVC().fit(dense, truth[:, label]).decision_function(dense)
        assert torch.corrcoef(torch.stack([torch.tensor(theirs).float(), ours[:, label]]))[0, 1] > 0.97


def test_aims_reach_what_they_aim_at_on_other_patents():
    rates = torch.logspace(-0.7, -2.7, 40)
    logits = rates.logit() + 1.5 * torch.randn(6000, 40)
    truth = torch.rand(6000, 40) < logits.sigmoid()
    config = THMMConfig(id2label={i: f"n{i}" for i in range(40)}, parents=[-1] * 40, scheme="custom")
    config.label_counts = (rates * 5000).long().tolist()
    fitted_on = (config.taxonomy, logits[:3000], truth[:3000])
    config.operating_points = operating_points(*fitted_on, torch.tensor(config.label_counts))
    config.precision_curve = precision_curve(*fitted_on)

    aims = ("macro", "micro", "precision=0.7", 0.5)
    scores = {aim: score_logits(config, logits[3000:], truth[3000:], threshold=aim) for aim in aims}
    assert scores["macro"]["macro_f1"] > scores["micro"]["macro_f1"] > scores[0.5]["macro_f1"]
    assert scores["micro"]["micro_f1"] > max(scores["macro"]["micro_f1"], scores[0.5]["micro_f1"])
    assert scores["precision=0.7"]["micro_precision"] == pytest.approx(0.7, abs=0.04)
    assert scores[0.5]["calibration_error"] < 0.02 < calibration_error((logits + 1).sigmoid(), truth)


def test_a_capped_memory_keeps_the_rare_labels():
    truth = torch.zeros(500, 2, dtype=torch.bool)
    truth[:, 0], truth[123, 1] = True, True
    memory = Memory(Taxonomy(["a", "b"], [-1, -1]), 4, {})
    features = Features(torch.randn(500, 1, 4), torch.ones(500, 1), torch.arange(500), [])
    fit_memory(memory, features.fields[:, 0], features, truth, [[str(i), ""] for i in range(500)], 20)
    assert memory.sizes()["memory"] == 20
    assert memory.labels[memory.patents().index(["123", ""])].sort().values.tolist() == [0, 1]


def test_a_constant_dimension_is_not_blown_up():
    vectors = torch.cat([torch.randn(5000, 3), torch.ones(5000, 1)], 1)
    centre, spread = centre_and_spread(vectors)
    assert ((vectors + 1e-3 - centre) / spread)[:, 3].abs().max() < 0.05


def test_field_dropout_hides_fields_but_never_the_last():
    mixer = FieldMixer(3, 1, "concat", 0.6)
    present = torch.tensor([[True, True, False]]).expand(2000, -1)
    shown = mixer(torch.ones(2000, 3, 1), present)
    assert set(map(tuple, shown.tolist())) == {(1, 1, 0), (1, 0, 0), (0, 1, 0)}
    assert (mixer.eval()(torch.ones(2000, 3, 1), present) == present).all()


def test_the_cache_is_keyed_on_weights_pooling_and_tokens(tiny_encoder, tmp_path, monkeypatch):
    encoder, embedded, encode = load_encoder(str(tiny_encoder)).model, [], cache_module.encode_windows
    monkeypatch.setattr(cache_module, "encode_windows", lambda *a: embedded.append(len(a[1])) or encode(*a))

    def embed(windows, pooling="mean"):
        embedded.clear()
        return EmbeddingCache(encoder, pooling, torch.float32, str(tmp_path)).of_windows(windows), sum(embedded)

    one, two, longer = [2, 90, 3], [2, 91, 92, 3], [2, 90, 93, 3]
    first, count = embed([one, two, one])
    assert count == 2
    again, count = embed([two, longer, one])
    assert count == 1
    assert_close(again[[2, 0]], first[:2], atol=0, rtol=0)
    for shard in tmp_path.glob("*/*.safetensors"):
        shard.write_bytes(shard.read_bytes()[:50])
    assert embed([one])[1] == 1
    assert embed([one], "cls")[1] == 1
    encoder.get_input_embeddings().weight.data[90] += 1
    assert embed([one])[1] == 1
