import errno
import io
import itertools
import os
import socket
import subprocess
import sys
import time

import pytest
from accelerate.commands.config.config_args import load_config_from_file
from results import classify, free_port, parse_lines
from tiny import ROOT, example, run_python, write_jsonl

from thmm.classifying import inputs, job
from thmm.classifying.journal import Journal, journal_for
from thmm.classifying.lines import Labeller, Options
from thmm.dataset_builder.records import Row, make_record


def patents(count):
    """Every hundredth has no text."""
    records = itertools.cycle(example("train"))
    return [{"patent_id": str(i), "title": next(records)["title"] if i % 100 else ""} for i in range(count)]


@pytest.fixture
def classified(monkeypatch):
    """The ids that reach the model. With `stop_after` set, the job is interrupted once so many have."""

    class Seen(list):
        stop_after = None

    seen, original = Seen(), Labeller.__call__

    def spy(self, rows, options):
        if seen.stop_after is not None and len(seen) >= seen.stop_after:
            seen.stop_after = None
            seen.clear()
            raise KeyboardInterrupt
        seen.extend(row.record["patent_id"] for row in rows)
        return original(self, rows, options)

    monkeypatch.setattr(Labeller, "__call__", spy)
    return seen


def test_two_processes_give_the_rows_of_one(tiny_model, tmp_path, capsys):
    path = write_jsonl(tmp_path / "in.jsonl", patents(300))  # three batches: the last turn leaves one process idle
    launch = ["-m", "accelerate.commands.launch", "--config_file", "configs/several_gpus.yaml", "--num_processes", 2]
    command = ["--main_process_port", free_port(), "-m", "thmm", "classify", "--model", tiny_model, path]
    loopback = {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1), "CUDA_VISIBLE_DEVICES": ""}
    result = run_python(*launch, *command, env=os.environ | loopback | {"ACCELERATE_USE_CPU": "true"})
    assert result.returncode == 0, result.stderr
    assert "on 2 processes" in result.stderr and result.stderr.count("Classified 297 of 300") == 1
    assert classify(tiny_model, path) == 0
    assert result.stdout == capsys.readouterr().out


@pytest.mark.parametrize(("name", "machines"), [("one_gpu", 1), ("several_gpus", 1), ("several_machines", 2)])
def test_accelerate_reads_the_configs(name, machines):
    assert load_config_from_file(str(ROOT / "configs" / f"{name}.yaml")).num_machines == machines


def test_a_killed_job_resumes_with_no_row_lost_or_repeated(tiny_model, tmp_path, monkeypatch, classified):
    padded = [record | {"note": "-" * 400} for record in patents(1600)]
    data = write_jsonl(tmp_path / "in.jsonl", padded).read_bytes()
    output, journal = tmp_path / "out" / "out.jsonl", tmp_path / "out" / ".out.jsonl.progress"
    output.parent.mkdir()
    command = [sys.executable, "-m", "thmm", "classify", "--model", tiny_model, "-", "--output", output]
    with subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE) as process:
        process.stdin.write(data)  # and the pipe stays open, so the job cannot finish
        process.stdin.flush()
        deadline = time.monotonic() + 300
        while not (journal.exists() and journal.read_bytes().count(b"\n") >= 3):
            assert process.poll() is None and time.monotonic() < deadline
            time.sleep(0.05)
        process.kill()
    assert not output.exists()
    os.truncate(journal, journal.stat().st_size - 10)  # as if killed in the middle of a write

    def run(output):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        assert classify(tiny_model, "-", "--output", output) == 0
        return output.read_text()

    resumed = run(output)
    assert 0 < len(classified) <= 1600 - 256
    assert [line["patent_id"] for line in parse_lines(resumed)] == [str(i) for i in range(1600)]
    assert resumed == run(tmp_path / "whole.jsonl")
    assert list(output.parent.iterdir()) == [output]


@pytest.mark.parametrize("change", [None, "input", "option", "model"])
def test_finished_work_is_kept_only_if_nothing_changed(change, tiny_model, tiny_paper_model, tmp_path, classified):
    records, model, options = patents(200), tmp_path / "model", []
    path, output = write_jsonl(tmp_path / "in.jsonl", records), tmp_path / "out.csv"
    model.symlink_to(tiny_model)
    classified.stop_after = 1
    assert classify(model, path, "--output", output) == 130
    if change == "input":
        write_jsonl(path, [records[0], records[1] | {"title": "A lock"}, *records[2:]])
    elif change == "option":
        options = ["--top_k", 2]
    elif change == "model":
        model.unlink()
        model.symlink_to(tiny_paper_model)
    assert classify(model, path, "--output", output, *options) == 0
    assert len(classified) == (200 if change else 200 - 128)
    assert classify(model, path, "--output", tmp_path / "whole.csv", *options) == 0
    assert output.read_bytes() == (tmp_path / "whole.csv").read_bytes()


@pytest.mark.parametrize("suffix", [".jsonl", ".xlsx"])
def test_a_full_disk_leaves_the_old_output_and_the_job_can_go_on(suffix, tiny_model, tmp_path, capsys):
    resource = pytest.importorskip("resource")
    path, output = write_jsonl(tmp_path / "in.jsonl", patents(400)), tmp_path / f"out{suffix}"
    output.write_text("old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (70_000, limits[1]))
    try:
        status = classify(tiny_model, path, "--output", output)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert status == 2 and os.strerror(errno.EFBIG) in capsys.readouterr().err
    assert output.read_text() == "old"
    assert classify(tiny_model, path, "--output", output) == 0
    assert "Resumed after" in capsys.readouterr().err
    assert sorted(tmp_path.iterdir()) == [path, output]


def test_two_jobs_cannot_write_one_output(tiny_model, tmp_path, capsys):
    path, output = write_jsonl(tmp_path / "in.jsonl", patents(2)), tmp_path / "out.csv"
    with journal_for(output, "another job"):
        assert classify(tiny_model, path, "--output", output) == 2
    assert "Another job is writing" in capsys.readouterr().err


def test_a_damaged_entry_is_classified_again():
    file, batch = io.BytesIO(), [Row(make_record({"title": "A lock"}), "here")]
    Journal(file, "job").add(batch, [{"labels": []}])
    assert Journal(io.BytesIO(file.getvalue()), "job").replay(batch) == [{"labels": []}]
    assert Journal(io.BytesIO(file.getvalue().replace(b"labels", b"\0" * 6)), "job").replay(batch) is None


def test_lines_come_out_while_the_input_is_still_being_read(tiny_model, capsys):
    printed = 0

    def rows():
        nonlocal printed
        for number, record in enumerate(patents(600)):
            printed += capsys.readouterr().out.count("\n")
            assert number - printed <= 128
            yield Row(make_record(record), f"row {number}")

    job.run_job(str(tiny_model), rows(), None, Options())
    assert printed == 512


def test_long_patents_make_short_batches():
    row = Row(make_record({"detail_desc": "x" * 6_000_000}), "here")
    assert [len(batch) for batch in inputs.in_batches([row] * 7, 128)] == [3, 3, 1]
