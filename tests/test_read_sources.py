"""Folders, archives, stdin, and files that are something else."""

import gzip
import io
import sys
import zipfile

import pytest

from thmm.dataset_builder import limits
from thmm.dataset_builder.errors import InputError
from thmm.dataset_builder.reading import read_rows

TABLE = b"id,title\n1,Hinge\n2,Anode\n"
IMAGE = b"\x89PNG\r\n\x1a\n" + bytes(range(32)) * 4


def zipped(members):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


@pytest.mark.parametrize("from_stdin", [False, True])
@pytest.mark.parametrize(
    "content",
    [
        TABLE,
        gzip.compress(TABLE),
        zipped({"a/t.gz": gzip.compress(TABLE), "__MACOSX/a/._t.gz": b"junk", "fig.png": IMAGE, "README": b"Hello"}),
        gzip.compress(zipped({"inner.zip": zipped({"t": TABLE})})),
    ],
    ids=["plain", "gzip", "zip", "nested"],
)
def test_packing_is_told_from_the_content(tmp_path, monkeypatch, content, from_stdin):
    (tmp_path / "input.xml").write_bytes(content)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    rows = read_rows(["-" if from_stdin else tmp_path / "input.xml"])
    assert [row.record["title"] for row in rows] == ["Hinge", "Anode"]


def test_a_folder_skips_other_files_and_reports_damaged_ones(tmp_path, caplog):
    files = {"a.gz": gzip.compress(TABLE)[:-12], "b.png": IMAGE, "c.csv": TABLE, "~$c.xlsx": b"lock", "d.txt": b"A lid"}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    rows = list(read_rows([tmp_path]))
    assert [row.record["patent_id"] for row in rows] == ["a.gz:1", "1", "2", "d.txt:1"]
    assert "a.gz cannot be read" in rows[0].error
    assert "b.png" in caplog.text


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "No patents"),
        (b"id,title\n", "only a header"),
        (IMAGE, "no known format"),
        (b"%PDF-1.7 text", "is a PDF"),
        (zipped({"t": TABLE})[:-30], "cannot be read"),
        (zipped({"[Content_Types].xml": b"", "word/document.xml": b""}), "not xlsx"),
        (zipped({"[Content_Types].xml": b"", "xl/workbook.xml": b""}), "damaged workbook"),
        (b'[{"title": "Hinge"}', "ends before"),
        (gzip.compress(gzip.compress(gzip.compress(gzip.compress(gzip.compress(TABLE))))), "nested"),
    ],
    ids=range(9),
)
def test_a_named_file_that_cannot_be_read_is_refused(tmp_path, content, cause):
    (tmp_path / "input").write_bytes(content)
    with pytest.raises(InputError, match=cause) as refusal:
        list(read_rows([tmp_path / "input"]))
    assert "input" in str(refusal.value)


def test_a_missing_path_is_refused_before_anything_is_read(tmp_path):
    (tmp_path / "there.csv").write_bytes(TABLE)
    with pytest.raises(InputError, match=r"absent\.csv does not exist"):
        read_rows([tmp_path / "there.csv", tmp_path / "absent.csv"])


@pytest.mark.parametrize("pack", [gzip.compress, lambda content: zipped({"t": content})])
def test_the_unpacked_size_is_limited(tmp_path, monkeypatch, pack):
    monkeypatch.setattr(limits, "MIN_UNPACKED_BYTES", 2**20)
    (tmp_path / "input").write_bytes(pack(b"id,title\n1," + b"a" * 2**23))
    with pytest.raises(InputError, match="500 times its size"):
        list(read_rows([tmp_path / "input"]))


@pytest.mark.parametrize("start", [b"id,title\n1,", b'{"title": "', b"A hinge "])
def test_the_size_of_a_record_is_limited(tmp_path, monkeypatch, start):
    monkeypatch.setattr(limits, "MAX_RECORD_BYTES", 1000)
    (tmp_path / "input").write_bytes(start + b"a" * 2000)
    with pytest.raises(InputError, match="over the limit"):
        list(read_rows([tmp_path / "input"]))
