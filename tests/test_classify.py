import csv
import json
import shutil
import sys
from collections import Counter

import pyarrow.parquet as pq
import pytest
from results import ADDED, classify, parse_lines, read_sheet
from tiny import EXAMPLE, ROOT, example, train_tiny, write_jsonl

from thmm.classifying.lines import needs_review
from thmm.dataset_builder.reading import read_rows
from thmm.loading import load_classifier, load_config
from thmm.writers import write_table

TEST = EXAMPLE / "test.jsonl"
GRANT = ROOT / "tests" / "fixtures" / "grant.xml"


@pytest.fixture
def export(tmp_path):
    path = tmp_path / "export.csv"
    rows = [["Owner", "Bezeichnung", "THMM_labels", "Publication number", "Abstract", "thmm_passages"]]
    rows += [["=Acme", r["title"], "old", f"0{i}", r["abstract"], "old"] for i, r in enumerate(example("test")[:5])]
    rows.insert(3, ["Nobody", "", "old", "no-text", "", ""])
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=";").writerows(rows)
    return path


def test_the_lines_are_the_pipelines_and_a_jsonl_output_holds_the_same(tiny_model, tmp_path, capsys):
    assert classify(tiny_model, TEST) == 0
    lines, records = parse_lines(capsys.readouterr().out), example("test")
    expected = load_classifier(str(tiny_model))(records)
    assert lines == [{"patent_id": r["patent_id"], "labels": e} for r, e in zip(records, expected, strict=True)]

    assert classify(tiny_model, TEST, "--output", tmp_path / "out.jsonl") == 0
    assert capsys.readouterr().out == ""
    assert parse_lines((tmp_path / "out.jsonl").read_text()) == lines
    assert [path.name for path in tmp_path.iterdir()] == ["out.jsonl"]


def test_bad_and_textless_records_keep_their_places(tiny_model, tmp_path, capsys):
    good = json.dumps(example("test")[0])
    path = tmp_path / "in.jsonl"
    path.write_text("\n".join([good, '{"title": "cut', '{"patent_id": "a"}', '{"title": "\\u200b"}', good]))
    assert classify(tiny_model, path) == 0
    out, err = capsys.readouterr()
    lines = parse_lines(out)
    assert [bool(line["labels"]) for line in lines] == [True, False, False, False, True]
    assert ["error" in line for line in lines] == [False, True, True, True, False]
    assert "line 3" in lines[2]["error"] and lines[2]["patent_id"] == "a"
    assert "3 of 5 records could not be classified" in err


def test_a_job_that_classifies_nothing_fails_and_leaves_nothing(tiny_model, tmp_path, capsys):
    path = write_jsonl(tmp_path / "in.jsonl", [{"patent_id": "a", "title": ""}])
    assert classify(tiny_model, path, "--output", tmp_path / "out.xlsx") == 2
    assert "No record could be classified" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [path]


def test_untrained_fields_give_one_warning_and_a_flag(tiny_encoder, tmp_path, capsys, recwarn):
    model = train_tiny(tiny_encoder, tmp_path / "model", fields=["title+abstract"])
    records = example("test")[:3]
    write_jsonl(tmp_path / "in.jsonl", [records[0], *({"claims": record["claims"]} for record in records)])
    capsys.readouterr()
    assert classify(model, tmp_path / "in.jsonl", "--top_k", 1, "--explain") == 0
    out, err = capsys.readouterr()
    lines = parse_lines(out)
    assert ["warning" in line for line in lines] == [False, True, True, True]
    fields = [{item["field"] for item in line["labels"][-1]["evidence"]["fields"]} for line in lines]
    assert fields[:2] == [{"title", "abstract"}, {"claims"}]
    assert err.count("trained on") == 1 and "3 of 4 records have none" in err
    assert not [warning for warning in recwarn if "trained on" in str(warning.message)]


def test_the_flag_follows_the_best_leaf(tiny_model):
    config = load_config(str(tiny_model))

    def flagged(scores, **rest):
        return needs_review(config, {"labels": [{"label": k, "score": v} for k, v in scores.items()], **rest})

    sure = {"H": 0.99, "H01": 0.99, "H01M": 0.95}
    assert not flagged(sure) and not flagged(sure | {"A": 0.2, "A01": 0.2, "A01G": 0.2})
    assert flagged(sure | {"H01M": 0.3}) and flagged({}) and flagged(sure, warning="other fields")
    assert flagged({"H": 0.99, "H01": 0.99})
    config.scheme = "custom"
    assert not flagged({"H": 0.99, "H01": 0.99})


def test_the_decision_can_be_moved(tiny_model, capsys):
    def leaves(*options):
        assert classify(tiny_model, TEST, *options) == 0
        return [sum(len(e["label"]) == 4 for e in line["labels"]) for line in parse_lines(capsys.readouterr().out)]

    assert set(leaves("--top_k", 3, "--fast")) == {3}
    assert sum(leaves("--threshold", 0.001)) > sum(leaves("--threshold", 0.9))


def test_a_terminal_gets_a_table_without_control_characters(tiny_model, tmp_path, capsys, monkeypatch):
    path = write_jsonl(tmp_path / "in.jsonl", [example("test")[0] | {"patent_id": "P\x1b[2J"}, {"patent_id": "empty"}])
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert classify(tiny_model, path, "--top_k", 1, "--explain") == 0
    header, first, *evidence, last = capsys.readouterr().out.splitlines()
    assert header.split() == ["patent", "label", "score", "review", "title"]
    assert first.startswith("P [2J") and "E05B" in first and "Locks" in first
    assert any("like SYN-" in line for line in evidence)
    assert last.startswith("empty") and "no text" in last


@pytest.mark.parametrize("suffix", [".xlsx", ".csv", ".tsv", ".parquet"])
def test_a_table_keeps_its_columns_and_order(tiny_model, export, suffix):
    output = export.with_name("out" + suffix)
    assert classify(tiny_model, export, "--column", "title=Bezeichnung", "--output", output, "--top_k", 2) == 0
    rows = list(read_rows(output, {"title": "Bezeichnung"}))
    assert list(rows[0].cells) == [
        "Owner",
        "Bezeichnung",
        "Publication number",
        "Abstract",
        *ADDED,
        "thmm_earlier_labels",
    ]
    assert [row.record["patent_id"] for row in rows] == ["00", "01", "no-text", "02", "03", "04"]
    assert [len(row.record["labels"]) for row in rows] == [2, 2, 0, 2, 2, 2]
    assert all(len(label) == 4 for row in rows for label in row.record["labels"])
    assert "no text" in rows[2].cells["thmm_error"] and str(rows[2].cells["thmm_needs_review"]).lower() == "true"
    if suffix == ".parquet":
        scores = pq.read_table(output)["thmm_scores"][0].as_py()
        assert scores == sorted(scores, reverse=True) and len(scores) == 2


@pytest.mark.parametrize("suffix", [".xlsx", ".csv", ".parquet"])
def test_classifying_a_result_again_keeps_corrections_and_notes(tiny_model, tmp_path, suffix):
    first, second, third = (tmp_path / f"{name}{suffix}" for name in "abc")
    source = write_jsonl(tmp_path / "in.jsonl", [{"title": record["title"]} for record in example("test")[:3]])
    assert classify(tiny_model, source, "--output", first) == 0
    rows = [dict(row.cells) | {"thmm_notes": "seen"} for row in read_rows(first)]
    rows[0]["thmm_labels"], rows[1]["thmm_labels"] = ["D01B", "D02G"], []
    write_table(first, rows)
    assert classify(tiny_model, first, "--output", second) == classify(tiny_model, second, "--output", third) == 0
    cells = [row.cells for row in read_rows(third)]
    assert list(cells[0]) == ["title", "thmm_notes", *ADDED, "thmm_earlier_labels"]
    assert [row["thmm_earlier_labels"] or "" for row in cells] == ["D01B; D02G", "none", ""]


def test_the_summary_counts_the_portfolio_under_each_parent(tiny_model, export, capsys):
    output = export.with_name("out.xlsx")
    assert classify(tiny_model, export) == classify(tiny_model, export, "--output", output) == 0
    counts = Counter(entry["label"] for line in parse_lines(capsys.readouterr().out) for entry in line["labels"])
    everything, failed, *classes = read_sheet(output, "Summary")
    assert (everything["patents"], failed["label"], failed["patents"]) == (6, "Not classified", 1)
    assert everything["to_review"] == sum(row["thmm_needs_review"] for row in read_sheet(output))
    assert [(row["label"], row["patents"]) for row in classes] == sorted(counts.items())
    assert read_sheet(output)[0]["Owner"] == "=Acme"


def test_xml_drafts_and_tables_make_one_sheet_that_reads_back(tiny_model, tmp_path):
    table = tmp_path / "table.csv"
    table.write_text("Title,Abstract\nLock,A cylinder lock with a key.\n")
    inputs, output = [GRANT, EXAMPLE / "patent.md", table], tmp_path / "out.xlsx"
    assert classify(tiny_model, *inputs, "--output", output, "--explain", "--top_k", 1) == 0
    sheet = read_sheet(output)
    for given, back, cells in zip(read_rows(inputs), read_rows(output, labelled=True), sheet, strict=True):
        assert all(back.record[key] == given.record[key] for key in ("title", "abstract", "claims"))
        assert back.record["labels"] == [cells["thmm_labels"]]
        assert cells["thmm_fields"].startswith(cells["thmm_labels"] + ": ")
    assert list(sheet[0])[-3:] == ["thmm_fields", "thmm_passages", "thmm_neighbours"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.csv"], "missing.csv does not exist"),
        (["in/a.jsonl", "numbers.csv"], "numbers.csv has no column of text"),
        (["in/a.jsonl", "--column", "title=Name"], "no column 'Name'"),
        (["in/a.jsonl", "--output", "out.docx"], "Cannot tell the format"),
        (["in/a.jsonl", "--output", "nowhere/out.csv"], "no folder"),
        (["in/a.jsonl", "--output", "in/../in/a.jsonl"], "would overwrite the input"),
        (["in/a.jsonl", "--output", "link.jsonl"], "would overwrite the input"),
        (["in", "--output", "in/a.jsonl"], "would overwrite the input in in"),
        (["in"], "no finished thmm model"),
    ],
)
def test_mistakes_are_found_before_the_model_is_opened(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "link.jsonl").symlink_to(write_jsonl(tmp_path / "in" / "a.jsonl", example("test")[:2]))
    (tmp_path / "numbers.csv").write_text("a,b\n1,2\n3,4\n")
    assert classify(tmp_path / "in", *arguments) == 2
    assert message in capsys.readouterr().err


def test_a_bad_threshold_is_refused_before_the_weights_load(tiny_model, tmp_path, capsys):
    shutil.copy(tiny_model / "config.json", tmp_path)
    assert classify(tmp_path, TEST, "--threshold", 50) == 2
    assert "a score from 0 to 1" in capsys.readouterr().err


def test_corrections_are_not_mixed_with_an_exports_own_codes(tmp_path):
    (tmp_path / "sheet.csv").write_text("Title,CPC,thmm_labels\nA lock,H04L 9/32,E05B1/00\n")
    (row,) = read_rows(tmp_path / "sheet.csv", labelled=True)
    assert (row.record["labels"], row.record["codes"]) == (["E05B1/00"], [])
