import json
import sys

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import LinearSVC
from tiny import EXAMPLE, ROOT, example, write_jsonl

from thmm import baselines
from thmm.cli import main
from thmm.training.corpus import load_corpus
from thmm.training.settings import Settings


def corpus_of(source):
    return load_corpus(Settings(dataset=str(source), titles="none"), seed=0)


def baseline(capsys, *arguments):
    assert main(["baseline", *map(str, arguments)]) == 0
    return json.loads(capsys.readouterr().out)


def test_twistbytes_equals_the_method_written_out():
    corpus, train, test = corpus_of(EXAMPLE), example("train"), example("test")
    found = [set() for _ in test]

    def descend(parent, rows):
        known = [r for r in train if any(label.startswith(parent) for label in r["labels"])]
        length = {0: 1, 1: 3, 3: 4}[len(parent)]
        tfidf = TfidfVectorizer(stop_words="english", sublinear_tf=True).fit([r["abstract"] for r in known])
        x, new = (tfidf.transform([r["abstract"] for r in part]) for part in (known, test))
        for child in {label[:length] for r in known for label in r["labels"] if label.startswith(parent)}:
            y = [any(label.startswith(child) for label in r["labels"]) for r in known]
            margins = np.ones(len(test)) if all(y) else LinearSVC(random_state=0).fit(x, y).decision_function(new)
            entered = [row for row in rows if margins[row] > -0.25]
            for row in entered:
                found[row].add(child)
            if length < 4:
                descend(child, entered)

    descend("", range(len(test)))
    decided = baselines.twistbytes(corpus, ["abstract"], corpus.splits["test"])
    assert any(len(label) == 4 for labels in found for label in labels)
    assert [{corpus.taxonomy.labels[node] for node in nodes} for nodes in decided] == found


@pytest.mark.parametrize("system", ["twistbytes", "svm"])
def test_a_baseline_learns_and_is_scored_as_a_model_is(system, tiny_model, capsys):
    result = baseline(capsys, system, "--dataset", EXAMPLE)
    model = json.loads((tiny_model / "test_results.json").read_text())
    assert result["micro_f1"] > 0.6
    assert [result[name] for name in ("rows", "labels", "label_set")] == [
        model[name] for name in ("rows", "labels", "label_set")
    ]


@pytest.mark.parametrize("system", baselines.BASELINES.values())
def test_the_test_labels_decide_nothing_and_no_text_gets_no_label(system, tmp_path):
    for split in ("train", "validation"):
        write_jsonl(tmp_path / f"{split}.jsonl", example(split))
    relabelled = [record | {"labels": ["A01B"]} for record in example("test")]
    write_jsonl(tmp_path / "test.jsonl", [*relabelled, relabelled[0] | {"patent_id": "x", "abstract": ""}])
    true, false = (system(c, ["abstract"], c.splits["test"]) for c in (corpus_of(EXAMPLE), corpus_of(tmp_path)))
    assert false == [*true, []]


@pytest.mark.parametrize("system", ["twistbytes", "svm"])
def test_a_small_file_with_its_own_categories_is_scored_on_validation(system, tmp_path, capsys):
    records = [record | {"labels": [f"Kind {record['labels'][0][0]} > Any"]} for record in example("train")]
    result = baseline(capsys, system, "--dataset", write_jsonl(tmp_path / "mine.jsonl", records))
    assert (result["split"], result["rows"]) == ("validation", 9)
    assert result["micro_f1"] > 0.5


def test_mistakes_are_explained(tmp_path, capsys, monkeypatch):
    def error(*arguments):
        assert main(["baseline", "svm", "--dataset", *map(str, arguments)]) == 2
        return capsys.readouterr().err

    assert "the fields are title" in error(EXAMPLE, "--fields", "summary")
    records = [{"abstract": "the and of", "labels": [label]} for label in ["A01B", "G06F"] * 5]
    assert "stop words" in error(write_jsonl(tmp_path / "empty.jsonl", records))
    monkeypatch.setitem(sys.modules, "sklearn", None)
    assert "'baselines' extra" in error(EXAMPLE)


def test_twistbytes_on_real_patents(capsys):
    source = ROOT.parent / "shared" / "data" / "us-cpc"
    if not source.exists():
        pytest.skip("needs the us-cpc corpus")
    result = baseline(capsys, "twistbytes", "--dataset", source)
    assert (result["macro_f1"], result["micro_f1"]) == pytest.approx((0.086, 0.489), abs=0.005)
