"""The analyst's whole job, on real files and on a spreadsheet as people keep them."""

import json

import openpyxl
import pytest
from results import ADDED, classify, parse_lines, read_sheet
from tiny import ROOT, example

from thmm.cli import main
from thmm.loading import load_config

FORMATS = ROOT.parent / "shared" / "data" / "formats"
EXPORTS = {"espacenet.csv": 307, "google-patents.csv": 536, "lens.csv": 130}

TAXONOMY = """\
Code;Parent;Title;Description
EN;;Energy;
EN1;EN;Batteries;Battery cells, electrodes and electrolytes
HO;;Home;
HO1;HO;Locks, keys;Locks, keys and handles of doors
HO2;HO;Garden;Growing and watering plants
"""
WRITTEN = {"H01M": ["EN1", "energy > batteries"], "E05B": ["Locks, keys", "ho1 "], "A01G": ["Home > Garden", "Garden"]}


def patents_in(path):
    """Counted without the project's readers."""
    if path.parent.name == "uspto":
        return len(json.loads((path.parent / "expected.json").read_text())[path.name])
    return len(path.read_text().strip().split("\n")) - 1 if path.suffix == ".tsv" else EXPORTS.get(path.name, 1)


@pytest.mark.skipif(not FORMATS.is_dir(), reason="the real sample files are not here")
def test_every_real_file_becomes_a_workbook_with_a_row_for_each_patent(tiny_model, tmp_path):
    paths = [path for path in sorted(FORMATS.glob("*/*")) if path.name != "expected.json"]
    assert len(paths) > 20
    for path in paths:
        assert classify(tiny_model, path, "--output", tmp_path / "out.xlsx", "--fast") == 0, path
        rows = read_sheet(tmp_path / "out.xlsx")
        assert len(rows) == patents_in(path), path
        assert all(row["thmm_labels"] and not row["thmm_error"] for row in rows), path


def save_messy_sheet(path, records):
    book = openpyxl.Workbook()
    book.active.title = "Notes"
    book.active.append(["Do not forward"])
    sheet = book.create_sheet("Portfolio")
    for row in (["Portfolio review"], [], ["Ref", "PATENT NO.", " Bezeichnung", "abstract", "Category"]):
        sheet.append(row)
    for i, record in enumerate(records):
        category = "\n".join(WRITTEN[label][i % 2] for label in record["labels"] if label in WRITTEN)
        sheet.append([i, f"0{7654000 + i}", record["title"], record["abstract"].replace(". ", ".\n"), category])
        if i % 10 == 0:
            sheet.append([])
    book.save(path)


def test_a_messy_sheet_is_trained_on_classified_corrected_and_trained_on_again(tiny_encoder, tmp_path, capsys):
    records = example("train") + example("validation") + example("test")
    others = [record for record in records if WRITTEN.keys().isdisjoint(record["labels"])]
    records = [record for record in records if record not in others] + others[:6]  # which belong to no category
    sheet, taxonomy, reviewed = tmp_path / "sheet.xlsx", tmp_path / "taxonomy.csv", tmp_path / "reviewed.xlsx"
    save_messy_sheet(sheet, records)
    taxonomy.write_text(TAXONOMY, encoding="utf-16")
    column = ["--column", "title=Bezeichnung"]

    def train(dataset, name):
        options = {"dataset": dataset, "taxonomy": taxonomy, "encoder": tiny_encoder, "output_dir": tmp_path / name}
        options |= {"num_train_epochs": 3, "head_width": 64, "bf16": False}
        assert main(["train", *(f"--{key}={value}" for key, value in options.items()), *column]) == 0
        return tmp_path / name

    first = train(sheet, "first")
    assert classify(first, sheet, *column, "--output", reviewed, "--explain") == 0
    rows = read_sheet(reviewed)
    assert list(rows[0])[:10] == ["Ref", "PATENT NO.", "Bezeichnung", "abstract", "Category", *ADDED]
    assert [row["PATENT NO."] for row in rows] == [f"0{7654000 + i}" for i in range(len(records))]
    locks = [row for row, record in zip(rows, records, strict=True) if record["labels"] == ["E05B"]]
    assert sum(row["thmm_titles"] == "Home > Locks, keys" for row in locks) > 0.7 * len(locks)

    # The analyst moves the locks to a new category, and leaves the old column as it was.
    book = openpyxl.load_workbook(reviewed)
    for cells, record in zip(book["Patents"].iter_rows(min_row=2), records, strict=True):
        if "E05B" in record["labels"]:
            cells[5].value = "Security"
    book.save(reviewed)
    taxonomy.write_text(TAXONOMY + "SE;;Security;\n")
    second = train(reviewed, "second")

    config = load_config(str(second))
    assert config.label_counts[config.label2id["SE"]] > 0.7 * len(locks)
    draft = tmp_path / "draft.txt"
    draft.write_text("Door lock\n\nA key turns the plug of a lock cylinder, which draws the bolt from the door.")
    capsys.readouterr()
    assert classify(first, draft, "--top_k", 1) == classify(second, draft, "--top_k", 1) == 0
    assert [line["labels"][-1]["label"] for line in parse_lines(capsys.readouterr().out)] == ["HO1", "SE"]
