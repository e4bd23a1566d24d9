"""`thmm convert` and `--column`."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from thmm.cli import main
from thmm.dataset_builder.reading import read_rows

GRANT = Path(__file__).parent / "fixtures" / "grant.xml"


def test_records_go_to_stdout_without_heavy_imports():
    script = (
        "import sys; from thmm.cli import main; main(['convert', '-']); "
        "assert not {'torch', 'transformers', 'datasets', 'pyarrow', 'openpyxl'} & set(sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], input=GRANT.read_bytes(), capture_output=True, check=True, cwd=GRANT.parents[2]
    )
    assert json.loads(done.stdout) == next(read_rows([GRANT])).record


@pytest.mark.parametrize("suffix", [".jsonl", ".csv", ".tsv", ".xlsx", ".parquet"])
def test_output_reads_back_as_the_same_records(tmp_path, suffix):
    assert main(["convert", str(GRANT), "--output", str(tmp_path / f"out{suffix}")]) == 0
    assert [row.record for row in read_rows([tmp_path / f"out{suffix}"])] == [next(read_rows([GRANT])).record]


def test_a_bad_record_is_reported_and_the_rest_go_on(tmp_path, capsys):
    (tmp_path / "in.csv").write_text("Nr,Bezeichnung\n1,Tor\n2,Nut, Feder\n3,Tür\n", encoding="utf-8")
    assert main(["convert", str(tmp_path / "in.csv"), "--column", "title=Bezeichnung", "--column", "id=Nr"]) == 0
    out, err = capsys.readouterr()
    assert [json.loads(line)["patent_id"] for line in out.splitlines()] == ["1", "3"]
    assert "in.csv, row 3" in err and "1 of 3 records" in err


def test_no_output_is_left_when_nothing_could_be_read(tmp_path):
    (tmp_path / "in.xml").write_bytes(GRANT.read_bytes()[:900])
    assert main(["convert", str(tmp_path / "in.xml"), "--output", str(tmp_path / "out.jsonl")]) == 2
    assert [path.name for path in tmp_path.iterdir()] == ["in.xml"]


@pytest.mark.parametrize("values", [["title"], ["titel=A"], ["title=A", "title=B"]])
def test_a_bad_column_option_is_refused(capsys, values):
    assert main(["convert", str(GRANT), *(f"--column={value}" for value in values)]) == 2
    assert "--column" in capsys.readouterr().err
