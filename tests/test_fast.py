import pytest
import torch
from tiny import example
from torch.testing import assert_close

from thmm import pipeline_thmm
from thmm.loading import load_classifier
from thmm.processing_thmm import GLANCE_TOKENS, PATENT_FIELDS, THMMProcessor

LONG = [
    {field: " ".join([record["abstract"]] * 20) for field in PATENT_FIELDS[1:]} | {"title": record["title"]}
    for record in example("test")[:8]
]
SHORT = {"title": "A pump", "abstract": "A pump with a valve."}


@pytest.fixture
def classifier(tiny_model):
    return load_classifier(str(tiny_model), device="cpu")


def logits(classifier, patents, **options):
    return torch.cat([batch["logits"] for batch in classifier.scores(patents, **options)])


def test_a_glance_cuts_long_patents_alone_and_keeps_their_words(classifier):
    processor = THMMProcessor(classifier.processor.tokenizer, PATENT_FIELDS, [256] * 6, words=True)
    patents = [LONG[0], SHORT, {"fig_desc": LONG[0]["claims"], "detail_desc": LONG[0]["claims"]}]
    glance, full = processor(patents, glance=True), processor(patents)
    tokens, all_tokens = (inputs["attention_mask"].sum((2, 3)) for inputs in (glance, full))
    assert glance["glanced"].tolist() == [True, False, True]
    assert tokens[0].bool().tolist() == [True, True, True, True, False, False]
    assert tokens.sum(1).tolist() == [GLANCE_TOKENS, all_tokens[1].sum(), GLANCE_TOKENS]
    for name in ("fingerprint", "word_ids", "word_counts"):
        assert torch.equal(glance[name], full[name])
    assert not processor(patents, token_budget=100, glance=True)["glanced"].any()


@pytest.mark.parametrize("batch_size", [3, 128])
def test_just_the_patents_in_doubt_are_read_in_full(classifier, monkeypatch, batch_size):
    monkeypatch.setattr(pipeline_thmm, "fastest_dtype", lambda device: torch.float32)
    patents = [SHORT, *LONG, {"title": ""}]
    classifier.doubt_below = 0
    glimpsed, full = logits(classifier, patents, fast=True), logits(classifier, patents)
    assert (glimpsed != full)[1:-1].any(1).all()

    best = glimpsed[:, classifier.model.config.taxonomy.leaves].amax(1).sigmoid()
    classifier.doubt_below = float(best[1:-1].quantile(0.5))
    expected = torch.where(best[:, None] < classifier.doubt_below, full, glimpsed)
    assert_close(logits(classifier, iter(patents), fast=True, batch_size=batch_size), expected, atol=1e-4, rtol=0)


def test_bfloat16_serves_the_fast_settings_encoder_alone(classifier, monkeypatch):
    monkeypatch.setattr(pipeline_thmm, "fastest_dtype", lambda device: torch.bfloat16)
    seen = []
    for layer in (classifier.model.encoder.encoder.layer[0].output.dense, classifier.model.heads.output):
        layer.register_forward_hook(lambda _, __, output: seen.append(output.dtype))
    fast, full = logits(classifier, [SHORT], fast=True), logits(classifier, [SHORT])
    assert seen.index(torch.float32) == seen.count(torch.bfloat16) > 0
    assert_close(fast.sigmoid(), full.sigmoid(), atol=0.02, rtol=0)
