import json
import sys

import pytest
from tiny import EXAMPLE, example, write_jsonl

from thmm.cli import main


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
    [(["--split", "holdout"], "no holdout split"), (["--top_k", "0"], "at least 1"), (["--threshold", "7"], "0 to 1")],
)
def test_bad_options_are_explained(tiny_model, capsys, flags, message):
    assert main(["evaluate", "--model", str(tiny_model), "--dataset", str(EXAMPLE), *flags]) == 2
    assert message in capsys.readouterr().err
