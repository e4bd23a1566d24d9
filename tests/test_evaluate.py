import html
import json
import re
import sys

import pytest
import torch
from tiny import EXAMPLE, PAPER, example, train_tiny, write_jsonl

from thmm.cli import main
from thmm.configuration_thmm import THMMConfig
from thmm.evaluation import read_split, score_logits
from thmm.loading import load_config
from thmm.reports.model import confused_pairs, precision_and_recall


def evaluate(capsys, model, *flags, dataset=EXAMPLE):
    assert main(["evaluate", "--model", str(model), "--dataset", str(dataset), *map(str, flags)]) == 0
    return json.loads(capsys.readouterr().out)


def test_it_repeats_the_figures_of_training(tiny_model, capsys):
    result, saved = evaluate(capsys, tiny_model), json.loads((tiny_model / "test_results.json").read_text())
    for name in ("rows", "labels", "micro_f1", "macro_f1", "micro_precision", "macro_recall", "top1_accuracy"):
        assert result[name] == pytest.approx(saved[name])


def test_a_single_file_is_scored_whole_and_a_split_can_be_chosen(tiny_model, capsys, tmp_path):
    records = [{"Kurz": r["abstract"], "labels": r["labels"]} for r in example("train")[:7]]
    path = write_jsonl(tmp_path / "mine.jsonl", records)
    assert evaluate(capsys, tiny_model, "--column", "abstract=Kurz", dataset=path)["rows"] == 7
    assert evaluate(capsys, tiny_model, "--split", "train")["rows"] == len(example("train"))


def test_top_k_is_at_least_one(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["evaluate", "--model", "m", "--dataset", "d", "--top_k", "0"])
    assert "from 1 up" in capsys.readouterr().err


def test_threshold_and_top_k_change_the_decisions(tiny_model, capsys):
    assert evaluate(capsys, tiny_model, "--threshold", 0)["micro_recall"] == 1
    one = evaluate(capsys, tiny_model, "--top_k", 1, "--fast")
    assert one["groups"]["level"]["3"]["micro_precision"] == pytest.approx(one["top1_accuracy"])


def test_a_terminal_gets_a_table(tiny_model, capsys, monkeypatch):
    result = evaluate(capsys, tiny_model)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert main(["evaluate", "--model", str(tiny_model), "--dataset", str(EXAMPLE)]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[0].endswith("micro F1")
    assert lines[1].startswith("all") and lines[1].endswith(f"{100 * result['micro_f1']:.1f}")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--split", "holdout"], "no holdout split"),
        (["--threshold", "7"], "0 to 1"),
        (["--report", "data.csv"], "an .html file"),
    ],
)
def test_bad_options_are_explained(tiny_model, capsys, flags, message):
    assert main(["evaluate", "--model", str(tiny_model), "--dataset", str(EXAMPLE), *flags]) == 2
    assert message in capsys.readouterr().err


def test_the_report_is_one_file_in_which_labels_stay_text(tiny_encoder, capsys, tmp_path):
    name = "<script $x^$ & co"
    for split in ("train", "validation", "test"):
        records = [record | {"labels": [f"{name} {record['labels'][0][0]}"]} for record in example(split)]
        write_jsonl(tmp_path / "data" / f"{split}.jsonl", records)
    model = train_tiny(tiny_encoder, tmp_path / "model", dataset=str(tmp_path / "data"), **PAPER)
    result = evaluate(capsys, model, "--report", tmp_path / "page.html", "--top_k", 1, dataset=tmp_path / "data")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert re.findall(r'(?:src|href)="(.{15})', page) == ["data:image/png;"] * 2
    assert f">{100 * result['macro_f1']:.1f}<" in page and "given instead" in page
    assert html.escape(name) in page and "<script" not in page


def test_the_curve_passes_through_the_metrics_figures(tiny_model):
    config = load_config(str(tiny_model))
    truth = read_split(config, str(EXAMPLE)).truth(config.taxonomy)
    logits = config.taxonomy.up(3 * truth + torch.randn(truth.shape, generator=torch.Generator().manual_seed(0)) - 2)
    result = score_logits(config, logits, truth, threshold=0.5)
    points = list(zip(*precision_and_recall(logits, truth), strict=True))
    assert pytest.approx((result["micro_recall"], result["micro_precision"])) in points
    assert points[-1] == pytest.approx((1, float(truth.float().mean())))


def test_a_confusion_is_a_missed_leaf_and_a_wrong_one(tiny_model):
    config = load_config(str(tiny_model))
    a, b, c = config.taxonomy.leaves[:3]
    truth = torch.zeros(4, len(config.labels), dtype=torch.bool)
    for row, nodes in zip(truth, ([a], [a, c], [a], [c]), strict=True):
        row[config.taxonomy.closed(nodes)] = True
    decided = [config.taxonomy.closed(nodes) for nodes in ([b], [b, c], [a, b], [a])]
    assert confused_pairs(config, decided, truth) == [(a, b, 2), (c, a, 1)]


def test_true_labels_that_the_model_never_saw_are_counted(tiny_model, tmp_path, caplog):
    path = write_jsonl(tmp_path / "new.jsonl", [{"title": "A cell", "labels": ["H01M", "H01Z"]}])
    read_split(load_config(str(tiny_model)), str(path))
    assert "1 of 4 true labels, such as H01Z" in caplog.text


def test_top_1_asks_only_about_patents_that_have_a_leaf():
    config = THMMConfig(id2label=dict(enumerate("abc")), parents=[-1, 0, 0], scheme="custom", label_counts=[1] * 3)
    truth = torch.tensor([[1, 1, 0], [1, 0, 1], [1, 0, 0], [0, 0, 0]]).bool()
    logits = torch.tensor([2.0, 1, 0]).expand(4, -1)
    assert score_logits(config, logits, truth, threshold=0.5)["top1_accuracy"] == 0.5
    with pytest.raises(ValueError, match="trained without patents"):
        score_logits(config, logits, truth, threshold="precision=0.9")
