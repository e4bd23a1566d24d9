"""`thmm dataset enrich`, on small tables in PatentsView's published layout."""

import csv
import io
import json
import zipfile

import pytest

from thmm.cli import main

TABLES = {
    "g_patent": [
        ("patent_id", "patent_type", "patent_title"),
        ("7654321", "utility", 'A "soft" hinge'),
        ("D612345", "design", "Lid"),
        ("1", "utility", "Unwanted"),
    ],
    "g_patent_abstract": [("patent_id", "patent_abstract"), ("7654321", "It closes\n\tslowly.")],
    "g_claims_2010": [
        ("patent_id", "claim_sequence", "claim_text"),
        ("7654321", 10, "Last."),
        ("7654321", 2, "First."),
        ("7654321", 2, "First."),
        ("7654321", 3, None),
    ],
    "g_brf_sum_text_2010": [("patent_id", "summary_text"), ("7654321", "Doors slam.")],
    "g_draw_desc_text_2010": [
        ("patent_id", "draw_desc_sequence", "draw_desc_text"),
        ("D612345", 1, "FIG. 2"),
        ("D612345", 0, "FIG. 1"),
    ],
    "g_detail_desc_text_2010": [("patent_id", "description_text"), ("7654321", "oil " * 1_000_000 + "ends")],
    "g_cpc_current": [
        ("patent_id", "cpc_sequence", "cpc_subclass", "cpc_group"),
        ("7654321", 1, "E05D", "E05D3/02"),
        ("7654321", 0, "E05F", "E05F1/12"),
    ],
    "g_inventor": [("patent_id", "name"), ("7654321", "Nobody")],
}


@pytest.fixture
def enrich(tmp_path):
    (tmp_path / "tables").mkdir()
    for name, rows in TABLES.items():
        csv.writer(text := io.StringIO(), delimiter="\t", lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC).writerows(
            rows
        )
        if name == "g_patent":
            (tmp_path / "tables" / f"{name}.tsv").write_text(text.getvalue())
        else:
            with zipfile.ZipFile(tmp_path / "tables" / f"{name}.tsv.zip", "w") as archive:
                archive.writestr(f"{name}.tsv", text.getvalue())

    def enrich(patents, tables="tables"):
        (tmp_path / "list").write_text(patents)
        output = tmp_path / "out.jsonl"
        arguments = [tmp_path / "list", "--tables", tmp_path / tables, "--output", output]
        if main(["dataset", "enrich", *map(str, arguments)]) == 0:
            return [json.loads(line) for line in output.read_text().splitlines()]

    return enrich


def test_tables_are_joined_in_the_order_of_the_list(enrich, tmp_path, capsys):
    design, utility = enrich("D0612345\n\n9999999\nUS 7,654,321 B2\n")
    assert (design["patent_id"], design["fig_desc"], design["labels"]) == ("D0612345", "FIG. 1\nFIG. 2", [])
    assert len(utility.pop("detail_desc")) == 4_000_004
    assert utility == {
        "patent_id": "US 7,654,321 B2",
        "title": 'A "soft" hinge',
        "abstract": "It closes\n\tslowly.",
        "claims": "First.\nLast.",
        "brief_summary": "Doors slam.",
        "fig_desc": "",
        "labels": ["E05D", "E05F"],
        "codes": ["E05F1/12", "E05D3/02"],
    }
    assert "Not found in any table: 9999999" in capsys.readouterr().err
    assert (tmp_path / "out.jsonl.missing.txt").read_text() == "9999999\n"
    assert not list(tmp_path.glob(".*"))


def test_a_table_of_patents_keeps_its_own_labels_and_text(enrich):
    found, absent = enrich("Patent Number;Title;Labels\n07654321;;Doors\n9999999;Own title;Lids\n")
    assert (found["title"], found["labels"], absent["title"]) == ('A "soft" hinge', ["Doors"], "Own title")


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8-sig", "\r"), ("utf-16", "\r\n")])
def test_a_table_saved_from_a_spreadsheet_is_joined(enrich, tmp_path, encoding, newline):
    lines = ["Patent_ID \t PATENT_TITLE", "  ", "7654321\tTürband", "\t", ""]
    (tmp_path / "saved.tsv").write_bytes(newline.join(lines).encode(encoding))
    assert [record["title"] for record in enrich("7654321\n", "saved.tsv")] == ["Türband"]


@pytest.mark.parametrize(
    ("patents", "tables", "cause"),
    [
        ("9999999\n", "tables", "None of the patents"),
        ("", "tables", "lists no patents"),
        ("owner,year\nus,2020\n", "tables", "--column patent_id="),
        ("7654321\n", "tables/g_inventor.tsv.zip", "No PatentsView table"),
        ("7654321\n", "damaged.tsv", "damaged.tsv, line 2"),
    ],
)
def test_bad_input_is_refused(enrich, tmp_path, capsys, patents, tables, cause):
    (tmp_path / "damaged.tsv").write_text("patent_id\tpatent_title\n1\ta\tb\tc\n")
    assert enrich(patents, tables) is None
    assert cause in capsys.readouterr().err


def test_a_lists_columns_of_levels_make_paths(enrich):
    (record,) = enrich("patent_id,Category,Subcategory\n7654321,Doors,Hinges\n")
    assert record["labels"] == ["Doors > Hinges"]
