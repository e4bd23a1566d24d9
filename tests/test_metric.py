import json
import runpy
import shutil
from pathlib import Path

import evaluate
import numpy as np
import pytest
from hiclass import metrics as hiclass
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import precision_recall_fscore_support

from thmm.evaluate_metric.evaluate_metric import hierarchical_scores

FOLDER = Path(__file__).parents[1] / "evaluate_metric"
MEASURES = ("precision", "recall", "f1")
SUBCLASSES = ["A01B", "A01C", "A61K", "G06F", "G06N", "G01N", "H04L", "Y02E"]
NODES = sorted({code[:end] for code in SUBCLASSES for end in (1, 3, 4)})
TREE = {"Battery": None, "Anode": "Battery", "Silicon": "Anode", "Wire": "Silicon", "Case": "Battery", "Motor": None}

seeded = settings(derandomize=True, deadline=None, max_examples=40)


def documents(labels, min_size=0):
    row = st.lists(st.sampled_from(labels), min_size=min_size, max_size=4)
    return st.lists(st.tuples(row, row), min_size=1, max_size=10).map(lambda pairs: list(zip(*pairs, strict=True)))


def indicator(rows, nodes):
    return np.array([[any(code.startswith(node) for code in row) for node in nodes] for row in rows], dtype=int)


def triple(scores, prefix):
    return pytest.approx([scores[prefix + measure] for measure in MEASURES])


@pytest.fixture(scope="module")
def metric(tmp_path_factory):
    return evaluate.load(str(FOLDER), cache_dir=str(tmp_path_factory.mktemp("metric")))


@seeded
@given(documents(NODES), st.lists(st.sampled_from(NODES), min_size=3, unique=True))
def test_agrees_with_scikit_learn(pair, labels):
    predictions, references = pair
    scores = hierarchical_scores(predictions, references, labels=labels, per_label=True)
    true, predicted = indicator(references, labels), indicator(predictions, labels)
    for average in ("micro", "macro", "samples"):
        expected = precision_recall_fscore_support(true, predicted, average=average, zero_division=0)
        assert expected[:3] == triple(scores, f"{average}_")
    columns = (*precision_recall_fscore_support(true, predicted, zero_division=0), predicted.sum(0))
    for key, expected in zip((*MEASURES, "support", "predicted"), columns, strict=True):
        assert [scores["per_label"][label][key] for label in labels] == pytest.approx(list(expected))


@seeded
@given(documents(SUBCLASSES, min_size=1))
@pytest.mark.filterwarnings("ignore:F-score is ill-defined")
def test_agrees_with_hiclass(pair):
    def paths(rows):
        return np.array([[[c[:1], c[:3], c] for c in row] + [["", "", ""]] * (4 - len(row)) for row in rows])

    predictions, references = pair
    scores = hierarchical_scores(predictions, references)
    for theirs, ours in (("micro", "micro_"), ("macro", "samples_")):
        expected = [getattr(hiclass, name)(paths(references), paths(predictions), theirs) for name in MEASURES]
        assert expected == triple(scores, ours)


@seeded
@given(documents(NODES))
def test_a_group_scores_as_its_labels_alone_would(pair):
    groups = hierarchical_scores(*pair, labels=NODES, groups=True)["groups"]
    for group, labels in (
        (groups["level"]["2"], [node for node in NODES if len(node) == 3]),
        (groups["section"]["G"], [node for node in NODES if node[0] == "G"]),
    ):
        alone = hierarchical_scores(*pair, labels=labels)
        assert group == {key: value for key, value in alone.items() if "samples" not in key} | {"labels": len(labels)}
    assert "frequency" not in groups


def test_frequency_groups_have_the_papers_edges_and_hold_subclasses_only():
    counts = dict(zip(SUBCLASSES, [1, 10, 11, 50, 51, 100, 101, 0], strict=True)) | {"A": 22, "A01": 11}
    scores = hierarchical_scores([["A01C"]], [["A01C"]], labels=NODES, train_counts=counts, groups=True)
    assert {name: (group["labels"], group["macro_f1"]) for name, group in scores["groups"]["frequency"].items()} == {
        "1-10": (2, 0.5),
        "11-50": (2, 0),
        "51-100": (2, 0),
        "over 100": (1, 0),
    }


def test_an_unseen_test_label_is_dropped_but_its_ancestors_count():
    scores = hierarchical_scores([["A01B"]], [["A01C"]], labels=["A", "A01", "A01B", "G"])
    assert (scores["micro_precision"], scores["micro_recall"], scores["macro_f1"]) == (2 / 3, 1, 0.5)


@pytest.mark.parametrize("code", ["H04L 9/32", "H04L009/32", "h04l9/3247", " H04L  9/32 (2006.01)", "H 04 L 9/00"])
def test_spellings_of_a_full_symbol(code):
    scores = hierarchical_scores([[code]], [["H04L9/00"]], per_label=True)
    assert list(scores["per_label"]) == ["H", "H04", "H04L", "H04L9/00"]
    assert scores["macro_f1"] == 1


def test_a_custom_tree_of_uneven_depth():
    counts = dict.fromkeys(TREE, 5)
    scores = hierarchical_scores([["Wire"], []], [["Anode"], ["Motor"]], TREE, TREE, counts, groups=True)
    assert (scores["micro_precision"], scores["micro_recall"], scores["macro_f1"]) == (2 / 4, 2 / 3, 2 / 6)
    assert {kind: {name: group["labels"] for name, group in g.items()} for kind, g in scores["groups"].items()} == {
        "level": {"1": 2, "2": 2, "3": 1, "4": 1},
        "section": {"Battery": 5, "Motor": 1},
        "frequency": {"1-10": 3},
    }


def test_a_label_outside_a_custom_tree_is_dropped_when_the_label_set_is_given():
    assert hierarchical_scores([["Motor"]], [["Motor", "Sail"]], labels=["Motor"], parents=TREE)["micro_f1"] == 1


def test_no_labels_at_all_score_zero(metric):
    assert set(metric.compute(predictions=[[], []], references=[[], []]).values()) == {0}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"predictions": [["A01B"], "G06F"]}, r"predictions\[1\] must be a list"),
        ({"references": [["A01B"], None]}, r"references\[1\] must be a list"),
        ({"predictions": "AB"}, "one list of labels per document"),
        ({"predictions": [["A01B"], [3]]}, "must be strings"),
        ({"predictions": [["A01B"]]}, "1 predictions and 2 references"),
        ({"predictions": [], "references": []}, "no documents"),
        ({"predictions": [["Anode"], []]}, "'Anode' is not a CPC or IPC code"),
        ({"labels": "A01B"}, "labels must be a list"),
        ({"parents": TREE}, "'A01B' is not in `parents`"),
        ({"parents": {"A01B": "x", "x": "y", "y": "x"}}, "cycle: x -> y -> x"),
    ],
)
def test_bad_input_is_refused_and_leaves_the_module_usable(metric, arguments, message):
    good = {"predictions": [["A01B"], []], "references": [["A01B"], []]}
    for score in (hierarchical_scores, metric.compute):
        with pytest.raises(ValueError, match=message):
            score(**good | arguments)
    assert metric.compute(**good)["micro_f1"] == 1


def test_the_module_accumulates_and_passes_options_on(metric):
    options = {"labels": NODES, "train_counts": {"A01B": 3}, "per_label": True, "groups": True}
    metric.add(prediction=[], reference={"A01B"})
    with pytest.raises(ValueError, match="must be a list"):
        metric.add(prediction="A01B", reference=["A01B"])
    metric.add_batch(predictions=np.array([["G06F"], ["H04L"]]), references=[("G06N",), ["H04L"]])
    expected = hierarchical_scores([[], ["G06F"], ["H04L"]], [["A01B"], ["G06N"], ["H04L"]], **options)
    assert json.loads(json.dumps(metric.compute(**options))) == expected


def test_the_cards_example(metric):
    scores = evaluate.combine([metric]).compute(predictions=[["A01B"]], references=[["A01B", "G06F"]], labels=None)
    assert (scores["micro_precision"], scores["micro_recall"], scores["macro_f1"]) == (1.0, 0.5, 0.5)


def test_the_page_finds_the_script_under_the_name_of_its_space(tmp_path):
    shutil.copy(FOLDER / "app.py", tmp_path)
    shutil.copy(FOLDER / "evaluate_metric.py", tmp_path / "tree-f1.py")
    score = runpy.run_path(str(tmp_path / "app.py"))["score"]
    assert score("A01B\nH04L", "A01B, G06F\nH04L")["micro_recall"] == 2 / 3
