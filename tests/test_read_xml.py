"""Office XML and APS text."""

import json
import logging
import tracemalloc
from pathlib import Path

import pytest

from thmm.dataset_builder import limits, xml_stream
from thmm.dataset_builder.errors import InputError
from thmm.dataset_builder.reading import read_rows

GRANT = (Path(__file__).parent / "fixtures" / "grant.xml").read_text()
SEQUENCES = '<?xml version="1.0"?>\n<!DOCTYPE sequence-cwu>\n<sequence-cwu><p>acgt</p></sequence-cwu>\n'
REAL = Path(__file__).parents[2] / "shared" / "data" / "formats"
needs_real_files = pytest.mark.skipif(not REAL.is_dir(), reason="the real sample files are absent")


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "input").write_bytes(text.encode(encoding))
        return list(read_rows([tmp_path / "input"]))

    return read


def test_a_grant_is_split_into_its_fields_and_own_codes(read):
    (row,) = read(GRANT)
    assert row.record == {
        "patent_id": "09000001",
        "title": "Anode of SiO2",
        "abstract": "A porous anode.",
        "claims": "1. An anode comprising: silicon; and pores.\n2. The anode of claim 1.",
        "brief_summary": "BACKGROUND\nSilicon swells by x=3 times.\nPores help.",
        "fig_desc": "FIG. 1 shows a pore.\nFIG. 2 shows two.",
        "detail_desc": "The pores are etched. size 5 μm",
        "labels": ["C01B", "H01M"],
        "codes": ["H01M4/386", "C01B33/02"],
    }


@pytest.mark.parametrize("chunk", [1, 7, 199, 201, 2**20])
def test_a_weekly_file_skips_and_counts_other_documents(read, caplog, monkeypatch, chunk):
    monkeypatch.setattr(xml_stream, "_CHUNK", chunk)
    with caplog.at_level(logging.INFO, "thmm"):
        rows = read(GRANT + SEQUENCES + GRANT + SEQUENCES)
    assert [(row.record["title"], row.error) for row in rows] == [("Anode of SiO2", None)] * 2
    assert rows[1].place.endswith("document 3")
    assert "skipped 2 documents" in caplog.text


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (GRANT[:1500], "cut off"),
        (GRANT.replace("</abstract>", ""), "not well-formed"),
        (GRANT.replace("Pores help.", "<b>" * 300 + "</b>" * 300), "nested deeper"),
        (GRANT.replace("Pores help.", "x" * 30_000), "over the limit"),
    ],
    ids=["cut", "unclosed", "deep", "large"],
)
def test_a_bad_document_is_reported_and_the_rest_go_on(read, monkeypatch, bad, cause):
    monkeypatch.setattr(limits, "MAX_RECORD_BYTES", 20_000)
    first, second, third = read(GRANT + bad.replace("09000001", "09000002") + GRANT)
    assert first.error is None and third.record == first.record
    assert "document 2" in second.error and cause in second.error
    assert second.record["patent_id"] == "09000002"


def test_declared_entities_are_never_expanded(read, tmp_path):
    (tmp_path / "other.txt").write_text("ELSEWHERE")
    entities = f'[<!ENTITY far SYSTEM "{(tmp_path / "other.txt").as_uri()}"><!ENTITY near "INSIDE">]'
    (row,) = read(GRANT.replace("[ ]", entities).replace("A porous anode.", "&far; &near;"))
    assert row.record["abstract"] == "&far; &near;"


@pytest.mark.parametrize("encoding", ["utf-16", "iso-8859-1", "utf-8-sig"])
def test_encodings(read, encoding):
    text = GRANT.replace("porous", "poröse").replace("UTF-8", encoding.removesuffix("-sig"))
    assert read(text, encoding)[0].record["abstract"] == "A poröse anode."


def test_memory_does_not_grow_with_a_weekly_file(tmp_path):
    (tmp_path / "week.xml").write_text(GRANT.replace("Pores help.", "word " * 20_000) * 300)
    tracemalloc.start()
    count = sum(1 for _ in read_rows([tmp_path / "week.xml"]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 300 and peak < (tmp_path / "week.xml").stat().st_size / 3


def test_a_namespace_changes_nothing(read):
    assert read(GRANT.replace('lang="EN"', 'xmlns="urn:archive"'))[0].record == read(GRANT)[0].record


def test_other_xml_is_refused(read):
    with pytest.raises(InputError, match="holds no patent"):
        read("<html><body>Not found</body></html>")


def test_a_grant_of_2002_with_entities_from_its_absent_dtd(read):
    (row,) = read(
        '<!DOCTYPE PATDOC SYSTEM "absent.dtd"><PATDOC><SDOBI><B100><B110><DNUM><PDAT>06400001</PDAT></DNUM></B110>'
        "</B100><B500><B540><STEXT><PDAT>&ldquo;Soft&rdquo; &agr;&Ohgr; hinge</PDAT></STEXT></B540></B500></SDOBI>"
        "<SDODE><BRFSUM><BTEXT><H>FIELD</H><PARA>Doors.</PARA></BTEXT></BRFSUM></SDODE></PATDOC>"
    )
    assert (row.record["patent_id"], row.record["title"]) == ("06400001", "“Soft” αΩ hinge")
    assert row.record["brief_summary"] == "FIELD\nDoors."


def test_an_application_of_2001(read):
    (row,) = read(
        "<patent-application-publication><subdoc-bibliographic-information><document-id><doc-number>20010000001"
        "</doc-number></document-id><title-of-invention> A\n hinge </title-of-invention>"
        "</subdoc-bibliographic-information><subdoc-description><summary-of-invention><paragraph><number>7.</number>"
        " It closes.</paragraph></summary-of-invention></subdoc-description></patent-application-publication>"
    )
    assert [row.record[key] for key in ("patent_id", "title", "brief_summary")] == [
        "20010000001",
        "A hinge",
        "It closes.",
    ]


def test_epo_gives_its_english_text_split_on_headings(read):
    (row,) = read(
        '<ep-patent-document country="EP" doc-number="3000001" kind="B1"><SDOBI><classification-cpc><text>'
        "E05D  11/10  20130101 FI</text></classification-cpc><B540><B541>de</B541><B542>SCHARNIER</B542>"
        '<B541>en</B541><B542>HINGE</B542></B540></SDOBI><description lang="en"><heading>Field</heading><p>Doors.</p>'
        "<heading>Brief Description of the Figures</heading><p>Fig. 1.</p><heading><First Embodiment</heading>"
        '<p>Pin & leaf.</p></description><claims lang="de"><claim>Ein Scharnier.</claim></claims>'
        '<claims lang="en"><claim>A hinge.</claim></claims></ep-patent-document>'
    )
    assert row.record == {
        "patent_id": "EP3000001B1",
        "title": "HINGE",
        "abstract": "",
        "claims": "A hinge.",
        "brief_summary": "Field\nDoors.",
        "fig_desc": "Brief Description of the Figures\nFig. 1.",
        "detail_desc": "<First Embodiment\nPin & leaf.",
        "labels": ["E05D"],
        "codes": ["E05D11/10"],
    }


def test_aps_text(read):
    patent = (
        "PATN\nWKU  040000017\nTTL  A long\n      hinge\nINVT\nNAM  Nobody\nABST\nPAL  It closes\n      slowly.\n"
        "CLMS\nNUM  1.\nPAR  1. A hinge.\n"
    )
    rows = read("HHHHHT APS1\n" + patent * 2)
    wanted = ["04000001", "A long hinge", "It closes slowly.", "1. A hinge."]
    assert [[row.record[key] for key in ("patent_id", "title", "abstract", "claims")] for row in rows] == [wanted] * 2


@needs_real_files
def test_real_uspto_files_match_their_expected_values():
    for name, patents in json.loads((REAL / "uspto" / "expected.json").read_text()).items():
        for row, patent in zip(read_rows([REAL / "uspto" / name]), patents, strict=True):
            found = [row.record[key] for key in ("patent_id", "title", "labels")]
            assert found == [patent["number"], patent["title"], patent["labels"]]
            words = {field: len(row.record[field].split()) for field in patent["words"]}
            assert words == pytest.approx(patent["words"], rel=1 / 3)


@needs_real_files
@pytest.mark.parametrize(
    ("path", "count"),
    [
        ("uspto", 38),
        ("uspto-legacy", 3),
        ("epo", 5),
        ("uspto-70k", 30),
        ("exports/espacenet.csv", 307),
        ("exports/google-patents.csv", 536),
        ("exports/lens.csv", 130),
    ],
)
def test_every_real_file_gives_its_patents(path, count):
    rows = list(read_rows([REAL / path]))
    assert len(rows) == count
    assert all(row.record["title"] and not row.error and "\ufffd" not in str(row.record) for row in rows)
