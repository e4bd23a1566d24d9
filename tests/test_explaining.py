import random
import statistics

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny import example, train_tiny, write_jsonl

from thmm.dataset_builder.records import FIELDS, make_record
from thmm.explaining import Explainer
from thmm.explaining.passages import LONGEST, passages_of
from thmm.loading import load_classifier

FILLER = "The thing is next to another thing, as was said before. "


@pytest.fixture(scope="module")
def classifier(tiny_model):
    return load_classifier(str(tiny_model))


def logit(classifier, record, label):
    return float(next(classifier.scores([record]))["logits"][0, classifier.model.config.label2id[label]])


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.sampled_from(["word", "x" * 150, ". ", "; ", ", ", " ", "\n\n", "。", "FIG. 1"]), max_size=80))
def test_passages_cover_the_text_and_say_where_they_are(pieces):
    text = "".join(pieces)
    passages = passages_of("claims", text)
    assert all(0 < len(p.text) <= LONGEST and text.startswith(p.text, p.start) for p in passages)
    assert "".join("".join(p.text for p in passages).split()) == "".join(text.split())


def test_abbreviations_end_no_passage():
    sentences = ["The plug, which is best seen in FIG. 2, holds pins, e.g. six.", "It follows U.S. Pat. No. 5 in that."]
    assert [passage.text for passage in passages_of("abstract", " ".join(sentences))] == sentences


def test_deleting_the_best_passage_hurts_more_than_deleting_another(classifier):
    explain, draw, named, others = Explainer(classifier), random.Random(0), [], []
    for record in example("validation"):
        label = record["labels"][0]
        passages = [passage for field in FIELDS for passage in passages_of(field, record[field])]
        other = draw.choice(passages)
        for best in explain(record, [label])[0]["passages"][:1]:
            for logits, field, text in ((named, best["field"], best["text"]), (others, other.field, other.text)):
                logits.append(logit(classifier, record | {field: record[field].replace(text, "")}, label))
    assert len(named) > 20 and statistics.mean(named) < statistics.mean(others) - 0.5


def test_a_fields_score_is_that_of_the_field_alone(classifier):
    record = example("test")[0]
    fields = Explainer(classifier)(record, ["E05B"])[0]["fields"]
    assert {item["field"] for item in fields} == set(FIELDS)
    for item in fields:
        alone = logit(classifier, {item["field"]: record[item["field"]]}, "E05B")
        assert item["score"] == pytest.approx(float(torch.tensor(alone).sigmoid()), abs=2e-3)


def test_a_passage_on_page_forty_is_found_at_a_bounded_cost(classifier, monkeypatch):
    needle = "The lock cylinder has a key, a plug, a bolt and a door latch."
    record = make_record({"title": "A device", "detail_desc": FILLER * 2400 + needle + " " + FILLER * 600})
    model, scored, encoded = classifier.model, [], []
    score, features = model.score, model.features
    monkeypatch.setattr(model, "score", lambda variants: scored.append(len(variants)) or score(variants))
    monkeypatch.setattr(model, "features", lambda **x: encoded.append(x["attention_mask"].sum()) or features(**x))
    passages = Explainer(classifier)(record, ["E05B"])[0]["passages"]
    assert (passages[0]["text"], passages[0]["start"]) == (needle, len(FILLER) * 2400)
    assert sum(scored) < 200 and sum(encoded) < 3 * encoded[0]


def test_neighbours_have_the_label_and_are_never_the_patent_itself(classifier):
    explain, training = Explainer(classifier), {record["patent_id"]: record for record in example("train")}
    record = example("train")[0]
    label = record["labels"][0]

    def neighbours(record):
        return [patent["patent_id"] for patent in explain(record, [label])[0]["neighbours"]]

    found = neighbours(record)
    assert len(found) == 3 and all(label in training[patent]["labels"] for patent in found)
    for same in (record, record | {"patent_id": "renamed"}, record | {"fig_desc": "", "claims": ""}):
        assert record["patent_id"] not in neighbours(same)
    assert neighbours(record | {"patent_id": "sibling", "title": record["title"] + " too"})[0] == record["patent_id"]


def test_the_papers_heads_are_explained_without_neighbours(tiny_paper_model):
    evidence = Explainer(load_classifier(str(tiny_paper_model)))(example("test")[0], ["E05B"])[0]
    assert len(evidence["fields"]) == 6 and evidence["passages"] and not evidence["neighbours"]


def test_a_model_of_descriptions_alone_is_explained(tiny_encoder, tmp_path):
    categories = [
        {"code": "Locks", "description": "lock cylinder, key and door"},
        {"code": "Batteries", "description": "battery cell, anode and electrolyte"},
    ]
    model = train_tiny(
        tiny_encoder, tmp_path / "model", dataset=None, taxonomy=str(write_jsonl(tmp_path / "t.jsonl", categories))
    )
    needle = "A key turns the lock cylinder of the door."
    evidence = Explainer(load_classifier(str(model)))({"abstract": FILLER + needle}, ["Locks"])[0]
    assert evidence["passages"][0]["text"] == needle and not evidence["neighbours"]
