import csv
import datetime
import json
import os
import subprocess
import sys
import tracemalloc
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from thmm.dataset_builder.errors import InputError
from thmm.writers import SUFFIXES, check_output, parquet, workbook, write_table

DAY = datetime.date(2021, 3, 4)
ROWS = [
    {"id": "07654321", "thmm_codes": ["A01B", "G06F"], "thmm_needs_review": False, "Größe": -1.5},
    {"id": "D612345", "filed": DAY, "thmm_codes": [], "thmm_needs_review": True},
]
COLUMNS = ["id", "Größe", "filed", "thmm_codes", "thmm_needs_review"]
FORMULAS = ["=1+1", "+49 30", "-CH2-", "@home", "\t=1", "{=A1}", "https://example.org", "1e5", "<r>x</r>"]

every_format = pytest.mark.parametrize("suffix", SUFFIXES)


def read(path):
    """The rows, through a reader that is not ours."""
    if path.suffix == ".parquet":
        return pq.read_table(path).to_pylist()
    if path.suffix == ".jsonl":
        return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    if path.suffix == ".xlsx":
        rows = list(openpyxl.load_workbook(path)["Patents"].values)
        return [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t" if path.suffix == ".tsv" else ","))


def round_trip(folder, suffix, rows):
    assert write_table(folder / f"out{suffix}", iter(rows)) == len(rows)
    return read(folder / f"out{suffix}")


@pytest.mark.parametrize(
    ("suffix", "expected"),
    [
        (".csv", [["07654321", "-1.5", "", "A01B; G06F", "False"], ["D612345", "", "2021-03-04", "", "True"]]),
        (".tsv", [["07654321", "-1.5", "", "A01B; G06F", "False"], ["D612345", "", "2021-03-04", "", "True"]]),
        (".parquet", [["07654321", -1.5, None, ["A01B", "G06F"], False], ["D612345", None, DAY, [], True]]),
        (
            ".xlsx",
            [
                ["07654321", -1.5, None, "A01B; G06F", False],
                ["D612345", None, datetime.datetime(2021, 3, 4), None, True],
            ],
        ),
    ],
)
def test_rows_with_different_keys_share_columns_with_ours_last(tmp_path, suffix, expected):
    rows = round_trip(tmp_path, suffix, ROWS)
    assert list(rows[0]) == COLUMNS
    assert [list(row.values()) for row in rows] == expected
    assert os.listdir(tmp_path) == [f"out{suffix}"]


def test_json_lines_keep_lists_and_each_rows_own_keys(tmp_path):
    rows = round_trip(tmp_path, ".jsonl", ROWS)
    assert rows == [ROWS[0], ROWS[1] | {"filed": "2021-03-04"}]
    assert list(rows[0]) == ["id", "Größe", "thmm_codes", "thmm_needs_review"]


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".jsonl", ".parquet"])
@settings(derandomize=True, deadline=None, max_examples=25)
@given(texts=st.lists(st.text(st.sampled_from("a,;\"'\n\r\t\x00\x85\u2028 é字😀")).map("x{}".format), max_size=4))
def test_text_survives(tmp_path_factory, suffix, texts):
    rows = [{"text": text} for text in texts]
    assert round_trip(tmp_path_factory.mktemp("text"), suffix, rows) == rows


@every_format
def test_no_rows_give_a_file_that_opens(tmp_path, suffix):
    assert round_trip(tmp_path, suffix, []) == []


@every_format
def test_odd_values_from_other_peoples_files(tmp_path, suffix):
    values = [np.float64(0.5), np.int64(3), float("nan"), float("inf"), Decimal("1.5"), 10**30, "a\ud83d", {"a": DAY}]
    values += [datetime.time(9), datetime.date(1880, 1, 27), datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC)]
    [row] = round_trip(tmp_path, suffix, [dict(enumerate(values))])
    assert [float(row[key]) for key in "0134"] == [0.5, 3, float("inf"), 1.5]
    assert not row["2"]
    assert [str(row[key]) for key in "5689"] == [str(10**30), "a\ufffd", "09:00:00", "1880-01-27"]
    assert "2021-03-04" in str(row["7"])
    assert str(row["10"]).endswith("00:00:00+00:00")


def test_parquet_finds_one_type_for_a_column_over_all_its_row_groups(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "ROW_GROUP_SIZE", 1)
    rows = [{"id": 7, "n": 1, "scores": [], "late": None}, {"id": "D1", "n": 0.5, "scores": [1, 0.5], "late": True}]
    assert round_trip(tmp_path, ".parquet", rows) == [rows[0] | {"id": "7"}, rows[1]]
    assert pq.read_metadata(tmp_path / "out.parquet").num_row_groups == 2


@pytest.mark.parametrize("suffix", [".csv", ".tsv"])
def test_delimited_text_opens_in_excel_as_text(tmp_path, suffix):
    rows = round_trip(tmp_path, suffix, [{"=name": text} for text in [*FORMULAS[:5], "\r=1", ["=1", "b"]]])
    assert rows == [{"'=name": f"'{text}"} for text in [*FORMULAS[:5], "\r=1", "=1; b"]]
    assert (tmp_path / f"out{suffix}").read_bytes().startswith(b"\xef\xbb\xbf")


def test_a_workbooks_text_stays_text(tmp_path):
    write_table(tmp_path / "out.xlsx", [{"=name": text} for text in FORMULAS], lambda: [{"code": "=1+1"}])
    book = openpyxl.load_workbook(tmp_path / "out.xlsx")
    cells = [*book["Patents"]["A"], book["Summary"]["A2"]]
    assert [cell.value for cell in cells] == ["=name", *FORMULAS, "=1+1"]
    assert {(cell.data_type, cell.hyperlink) for cell in cells} == {("s", None)}


def test_a_workbook_is_ready_for_review(tmp_path):
    seen = []

    def rows():
        for row in ROWS:
            seen.append(row)
            yield row | {"id": "long " * 100}

    write_table(tmp_path / "out.XLSX", rows(), lambda: [{"code": "A", "patents": len(seen)}])
    book = openpyxl.load_workbook((tmp_path / "out.XLSX").rename(tmp_path / "read.xlsx"))
    sheet = book["Patents"]
    assert (book.sheetnames, sheet.freeze_panes, sheet.auto_filter.ref) == (["Patents", "Summary"], "A2", "A1:E3")
    assert all(cell.font.bold for cell in sheet[1])
    assert [{cell.fill.fill_type for cell in sheet[row]} for row in (2, 3)] == [{None}, {"solid"}]
    assert sheet.column_dimensions["B"].width < 15 < sheet.column_dimensions["A"].width < 65
    assert list(book["Summary"].values) == [("code", "patents"), ("A", 2)]


def test_what_a_cell_cannot_hold_is_changed_out_loud(tmp_path, caplog):
    texts = ["x" * 32_767, "x" * 32_768, "😀" * 20_000, "page\x0cbreak\r\nline"]
    whole, cut, wide, cleaned = (row["text"] for row in round_trip(tmp_path, ".xlsx", [{"text": t} for t in texts]))
    assert (whole, cleaned) == (texts[0], "page break\nline")
    assert all(text.endswith(workbook.CUT_MARK) for text in (cut, wide))
    assert all(len(text.encode("utf-16-le")) <= 2 * 32_767 for text in (cut, wide))
    about_length, about_characters = caplog.messages
    assert "2 cells, the first being Patents!A3" in about_length and ".parquet" in about_length
    assert "cell Patents!A5" in about_characters


def test_a_sheet_that_would_overflow_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(workbook, "MAX_ROWS", 3)
    assert len(round_trip(tmp_path, ".xlsx", ROWS)) == 2
    with pytest.raises(InputError, match=r"holds 2 rows.*\.csv"):
        write_table(tmp_path / "more.xlsx", [*ROWS, ROWS[0]])
    with pytest.raises(InputError, match="16,384 columns"):
        write_table(tmp_path / "more.xlsx", [dict.fromkeys(map(str, range(16_385)))])
    assert os.listdir(tmp_path) == ["out.xlsx"]


@every_format
def test_an_interruption_keeps_the_earlier_file(tmp_path, suffix):
    def rows():
        yield from ROWS
        raise KeyboardInterrupt

    (path := tmp_path / f"out{suffix}").write_text("earlier")
    with pytest.raises(KeyboardInterrupt):
        write_table(path, rows())
    assert (path.read_text(), os.listdir(tmp_path)) == ("earlier", [path.name])


# A limit on file size makes real writes fail as on a full disk: early with many rows, at the very end with one.
FULL_DISK = """
import resource, sys
from thmm.dataset_builder.errors import InputError
from thmm.writers import write_table

resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))
for path in sys.argv[1:]:
    for count in (5000, 1):
        try:
            write_table(path, [{"text": '"' * 120}] * count)
        except InputError as error:
            print(error)
assert "torch" not in sys.modules
"""


@pytest.mark.skipif(os.name != "posix", reason="needs setrlimit")
def test_a_full_disk_keeps_the_earlier_file(tmp_path):
    paths = [tmp_path / f"out{suffix}" for suffix in SUFFIXES]
    for path in paths:
        path.write_text("earlier")
    command = [sys.executable, "-B", "-c", FULL_DISK, *paths]
    run = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")
    assert run.stdout.count("Free some space") == 2 * len(paths)
    assert {path: path.read_text() for path in tmp_path.iterdir()} == dict.fromkeys(paths, "earlier")


@every_format
def test_memory_stays_flat(tmp_path, suffix, monkeypatch):
    monkeypatch.setattr(parquet, "ROW_GROUP_SIZE", 200_000)
    write_table(tmp_path / f"imports{suffix}", ROWS)
    tracemalloc.start()
    try:
        write_table(tmp_path / f"out{suffix}", ({"text": f"{number:010}" * 2000} for number in range(500)))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 2_000_000  # of 10 MB of text


@pytest.mark.parametrize(
    ("name", "message"),
    [("out.xls", r"one of \.xlsx"), ("out", "format"), ("absent/out.csv", "no folder"), ("taken.csv", "is a folder")],
)
def test_an_impossible_output_is_refused_before_any_row_is_made(tmp_path, name, message):
    (tmp_path / "taken.csv").mkdir()
    rows = iter(ROWS)
    with pytest.raises(InputError, match=message):
        write_table(tmp_path / name, rows)
    assert list(rows) == ROWS


def test_the_check_changes_nothing_and_reports_a_closed_folder(tmp_path, monkeypatch):
    def refuse(**_):
        raise PermissionError(13, "Permission denied")

    (tmp_path / "old.csv").write_text("earlier")
    check_output(tmp_path / "old.csv")
    check_output(tmp_path / "new.csv")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]
    monkeypatch.setattr("tempfile.TemporaryFile", refuse)  # permissions do not bind root, who may run the tests
    with pytest.raises(InputError, match=r"new\.csv: Permission denied"):
        check_output(tmp_path / "new.csv")


def test_a_negative_number_read_as_text_gets_no_apostrophe(tmp_path):
    rows = round_trip(tmp_path, ".csv", [{"a": "-5", "b": "-0,25", "c": "-5+A1"}])
    assert rows == [{"a": "-5", "b": "-0,25", "c": "'-5+A1"}]
