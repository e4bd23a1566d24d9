"""CSV, xlsx, JSON and Parquet, as people save them."""

import csv
import datetime
import io
import json

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from thmm.dataset_builder.errors import InputError
from thmm.dataset_builder.reading import read_rows, read_table
from thmm.writers import write_table

HEADER = ["Patent ID", "TITLE", "Abstract", "Labels"]
ROWS = [["07654321", "Café hinge", 'A "soft" stop;\nit closes, slowly.', "E05D; E05F"], ["D612345", "NA", "", "A01B"]]
RECORDS = [
    {"patent_id": "07654321", "title": "Café hinge", "abstract": ROWS[0][2], "labels": ["E05D", "E05F"]},
    {"patent_id": "D612345", "title": "NA", "abstract": "", "labels": ["A01B"]},
]


def delimited(rows, separator=","):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(rows)
    return text.getvalue()


def workbook(sheets, change=lambda book: None):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    change(book)
    book.save(data := io.BytesIO())
    return data.getvalue()


def essentials(rows):
    assert [row.error for row in rows] == [None] * len(rows)
    return [{key: row.record[key] for key in RECORDS[0]} for row in rows]


def values(rows, key):
    return [row.record[key] for row in rows]


@pytest.fixture
def read(tmp_path):
    def read(content, name="input", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read_rows([tmp_path / name], **options))

    return read


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_separators_encodings_and_rows_above_the_header(read, separator, encoding):
    rows = read(
        delimited([["Title", "Q3 review"], [], HEADER, ROWS[0], [""] * 4, HEADER, ROWS[1]], separator).encode(encoding)
    )
    assert essentials(rows) == RECORDS
    assert rows[1].place.endswith("input, row 7")


@pytest.mark.parametrize(
    ("encoding", "title"),
    [
        ("mac_roman", "Réacteur nucléaire"),
        ("cp850", "Türschließer für Räume"),
        ("cp1251", "Устройство для очистки воды и способ его изготовления"),
        ("cp932", "半導体装置およびその製造方法に関するものである"),
    ],
)
def test_older_encodings(read, encoding, title):
    assert values(read(f"id,title\n1,{title}\n".encode(encoding)), "title") == [title]


def test_one_file_in_two_encodings(read):
    content = "id,title\n1,Måne\n".encode() + "2,l’outil monté\n".encode("cp1252")
    assert values(read(content), "title") == ["Måne", "l’outil monté"]


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.text('ab é,;\t|"\n#{<', max_size=12), min_size=1, max_size=5), st.sampled_from(",;\t|"))
def test_any_text_survives_csv(tmp_path_factory, texts, separator):
    path = tmp_path_factory.getbasetemp() / "property"
    path.write_bytes(delimited([["id", "title"], *enumerate(texts)], separator).encode())
    assert [row.cells["title"] for row in read_rows([path])] == texts


def test_a_cell_of_a_megabyte(read):
    assert values(read(delimited([["id", "claims"], [1, "a\n" * 500_000 + "b"]])), "claims") == ["a\n" * 500_000 + "b"]


@pytest.mark.parametrize(("bad", "cause"), [('2,"Open,x', "quote is not closed"), ("2,Nuts, bolts,x", "4 cells")])
@pytest.mark.parametrize("last", ["3,Last,x", '3,"Last",x'])
def test_a_bad_row_costs_only_itself(read, bad, cause, last):
    rows = read(f"id,title,abstract\n1,First,x\n{bad}\n{last}\n")
    assert values(rows, "patent_id") == ["1", "2", "3"]
    assert "row 3" in rows[1].error and cause in rows[1].error
    assert (rows[2].record["title"], rows[2].error) == ("Last", None)


def test_quotes_are_text_in_a_tsv_without_quoting(read):
    assert values(read('id\ttitle\n1\t"Smart" lock\n2\tA 5" disk\n'), "title") == ['"Smart" lock', 'A 5" disk']


def test_a_lone_column(read):
    assert values(read("title\nNuts, bolts\nHinge\n", "titles.csv"), "title") == ["Nuts, bolts", "Hinge"]


def test_blank_and_repeated_headers_lose_no_column(read):
    (row,) = read("Note,,title,Note,\na,b, Hinge ,d,e\n")
    assert list(row.cells.items()) == [
        ("Note", "a"),
        ("column 2", "b"),
        ("title", " Hinge "),
        ("Note (2)", "d"),
        ("column 5", "e"),
    ]
    assert row.record["patent_id"] == "input:1"


def test_unknown_headers_are_named_and_can_be_mapped(read):
    text = "Liste\n\nNr;Bezeichnung;Gruppe\n1;Scharnier;Türen\n"
    with pytest.raises(InputError, match=r"'Bezeichnung'.*--column title="):
        read(text)
    with pytest.raises(InputError, match="no column 'Titel'"):
        read(text, columns={"title": "Titel"})
    (row,) = read(text, columns={"title": "bezeichnung", "labels": "Gruppe"}, labelled=True)
    assert (row.record["title"], row.record["labels"]) == ("Scharnier", ["Türen"])


def test_ambiguous_text_is_refused_and_english_is_preferred(read):
    with pytest.raises(InputError, match="ambiguous: title"):
        read("id,Title,Title\n1,a,b\n")
    assert values(read("id,Title (DE),Title (EN)\n1,a,b\n"), "title") == ["b"]


@pytest.mark.parametrize(("header", "cause"), [("category,class", "ambiguous"), ("owner,year", "no column of labels")])
def test_the_label_column_matters_only_for_labelled_reading(read, header, cause):
    text = f"id,title,{header}\n1,Hinge,a,b\n"
    assert values(read(text), "labels") == [[]]
    with pytest.raises(InputError, match=cause):
        read(text, labelled=True)


def test_a_column_of_codes_does_not_rival_the_labels(read):
    (row,) = read("title,Category,CPC,IPC\nHinge,Doors,E05D 11/10,E05D 3/02\n", labelled=True)
    assert (row.record["labels"], row.record["codes"]) == (["Doors"], ["E05D11/10"])


@pytest.mark.parametrize(
    ("cell", "labels"),
    [
        *((f"H04L 9/32{joint}G06F", ["H04L 9/32", "G06F"]) for joint in (";", ";;", ", ", ",", "|", " ", "\n", " / ")),
        ("['G09F', 'Y10T']", ["G09F", "Y10T"]),
        ("['G09F' 'Y10T']", ["G09F", "Y10T"]),
        ("[G09F, Y10T]", ["G09F", "Y10T"]),
        ('["Nuts, bolts", "Caf\\u00e9"]', ["Nuts, bolts", "Café"]),
        ("[]", []),
        ("A, H", ["A", "H"]),
        ("G21C3/34 (EP,KR) \nG21C3/34 (US)", ["G21C3/34"]),
        ("Valves, pumps and seals", ["Valves, pumps and seals"]),
        ("Battery > Anode, Battery > Cathode", ["Battery > Anode", "Battery > Cathode"]),
        ("Battery > Cells, packs; Input/output", ["Battery > Cells, packs", "Input/output"]),
    ],
)
def test_labels_joined_in_the_usual_ways(read, cell, labels):
    assert values(read(delimited([["title", "labels"], ["Hinge", cell]])), "labels") == [labels]


def test_a_comma_joins_names_that_also_stand_alone(read):
    rows = read(delimited([["title", "labels"], ["a", "Anode, Solid electrolyte"], ["b", "Anode"]]))
    assert values(rows, "labels") == [["Anode", "Solid electrolyte"], ["Anode"]]


def test_an_unfinished_list_of_labels_is_a_bad_row(read):
    assert "row 2" in read("title\tlabels\nHinge\t['A01B', 'G0\n", labelled=True)[0].error


def test_a_search_export_gives_subclasses_and_full_symbols(read):
    (row,) = read("Display Key,Lens ID,Title,CPC Classifications\nUS 1 B2,004,Hinge,E05F1/12;;E05D3/02;;E05F1/12\n")
    assert [row.record[key] for key in ("patent_id", "labels", "codes")] == [
        "US 1 B2",
        ["E05D", "E05F"],
        ["E05F1/12", "E05D3/02"],
    ]


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet", ".jsonl"])
def test_corrected_output_is_training_input(tmp_path, suffix):
    row = {"Title": "=1 ring", "labels": "Old", "thmm_labels": "Rings > Gold; Nuts, bolts", "thmm_title": "Rings"}
    summary = [{"id": 1, "code": "Rings", "title": "Rings", "description": "Round"}]
    write_table(tmp_path / f"out{suffix}", [row], lambda: summary)
    (found,) = read_rows([tmp_path / f"out{suffix}"], labelled=True)
    assert (found.record["title"], found.record["labels"]) == ("=1 ring", ["Rings > Gold", "Nuts, bolts"])
    assert found.cells == row


def test_a_workbook_gives_every_sheet_of_patents_and_no_other(read, caplog):
    sheets = {"Cover": [["Portfolio"]], "2020": [["Export"], [], HEADER, ROWS[0]], "2021": [HEADER, ROWS[1]]}
    rows = read(workbook(sheets | {"Tree": [["code", "title"], ["A", "Doors"]]}))
    assert essentials(rows) == RECORDS
    assert rows[0].place.endswith("sheet 2020, row 4")
    assert "sheet Tree is left out" in caplog.text


def test_workbook_cells_are_read_as_they_are_shown(read):
    def change(book):
        book["S"]["A2"].number_format = "00000000"
        book["S"].merge_cells("C2:C3")

    filed = datetime.datetime(2020, 1, 31)
    table = [["id", "title", "category", "filed"], [7654321, "=1 ring", "Rings", filed], [9.0, "Band"], [10, "Hinge"]]
    rows = read(workbook({"S": table}, change))
    assert values(rows, "patent_id") == ["07654321", "9", "10"]
    assert values(rows, "labels") == [["Rings"], ["Rings"], []]
    assert (rows[0].record["title"], rows[0].cells["filed"]) == ("=1 ring", filed)


def test_a_formula_gives_its_stored_result(read):
    import xlsxwriter

    with xlsxwriter.Workbook(data := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["id", "title"])
        sheet.write_formula(1, 1, '="Hin"&"ge"', None, "Hinge")
    assert values(read(data.getvalue()), "title") == ["Hinge"]


@pytest.mark.parametrize(
    "text",
    [
        "\n\n".join(map(json.dumps, RECORDS)),
        "".join(map(json.dumps, RECORDS)),
        "\n".join(json.dumps(record, indent=1) for record in RECORDS),
        json.dumps(RECORDS),
        "\ufeff" + json.dumps(RECORDS, indent=2),
        f"```json\n{json.dumps(RECORDS)}\n```\n",
        json.dumps({"title": "My search", "patents": RECORDS}),
        json.dumps({"response": {"count": 2, "docs": RECORDS}}, indent=1),
        json.dumps({record["patent_id"]: record for record in RECORDS}),
        json.dumps({key: {str(n): record[key] for n, record in enumerate(RECORDS)} for key in RECORDS[0]}),
        json.dumps({key: [record[key] for record in RECORDS] for key in RECORDS[0]}),
        json.dumps({"columns": HEADER, "data": ROWS}),
    ],
    ids=range(12),
)
def test_layouts_of_json(read, text):
    assert essentials(read(text)) == RECORDS


def test_a_json_array_longer_than_the_buffer(read):
    assert len(read(json.dumps([{"title": "word " * 10_000}] * 60))) == 60


@pytest.mark.parametrize("bad", ['{"title": "Open', "not json", "7", '{"a":' * 5000 + "1"], ids=range(4))
@pytest.mark.parametrize("position", [0, 1, 2])
def test_a_bad_json_line_costs_only_itself(read, bad, position):
    lines = ['{"title": "Hinge"}'] * 2
    lines.insert(position, bad)
    rows = read("\n".join(lines), "input.jsonl")
    assert [bool(row.error) for row in rows] == [n == position for n in range(3)]
    assert f"line {position + 1}" in rows[position].error


def test_json_values_become_text(read):
    (row,) = read(
        '{"id": 7.0, "title": "a\\ud83d", "abstract": NaN, "claims": ["1. A.", {"text": "2. B."}], "labels": 3}'
    )
    assert [row.record[key] for key in ("patent_id", "title", "abstract", "claims", "labels")] == [
        "7",
        "a?",
        "",
        "1. A.\n2. B.",
        ["3"],
    ]


def test_parquet(read):
    pq.write_table(pa.Table.from_pylist(RECORDS), data := io.BytesIO())
    assert essentials(read(data.getvalue())) == RECORDS
    with pytest.raises(InputError, match="damaged Parquet"):
        read(data.getvalue()[:-9])


def test_hupd_text_is_not_counted_twice(read):
    application = {
        "publication_number": "US20160000001A1-20160107",
        "title": "Hinge",
        "background": "<SOH> BACKGROUND <EOH>Doors slam.",
        "summary": "<SOH> SUMMARY <EOH>A damper, 12 , helps.",
        "full_description": "BACKGROUND Doors slam. SUMMARY A damper, 12, helps. DETAILS It holds oil.",
        "cpc_labels": ["E05F302", "E05D1110"],
    }
    (row,) = read(json.dumps(application))
    assert row.record["brief_summary"] == "BACKGROUND\nDoors slam.\nSUMMARY\nA damper, 12 , helps."
    assert (row.record["detail_desc"], row.record["labels"]) == ("DETAILS It holds oil.", ["E05D", "E05F"])


TREE = [["Code", "Parent"], [1, None], [2, 1]]


@pytest.mark.parametrize(
    "content",
    [
        delimited([["Our tree"], *TREE], ";").encode("utf-16"),
        workbook({"Patents": [HEADER, *ROWS], "Tree": TREE}),
        json.dumps({"nodes": [dict(zip(TREE[0], row, strict=True)) for row in TREE[1:]]}).encode(),
    ],
    ids=["csv", "xlsx", "json"],
)
def test_any_other_table_is_read_with_the_same_tolerance(tmp_path, content):
    (tmp_path / "tree").write_bytes(content)
    rows = [cells for _, cells in read_table(tmp_path / "tree", {"code", "parent", "title"})]
    assert rows == [{"Code": "1", "Parent": ""}, {"Code": "2", "Parent": "1"}]


def test_a_table_with_a_preamble_and_short_rows_is_no_draft(read):
    assert values(read("My export\nid,title,abstract\n1,Hinge\n2,Latch\n"), "title") == ["Hinge", "Latch"]
