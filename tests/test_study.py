import json
import os
import re
import shutil
import socket

import pytest
from tiny import example, run_python, write_jsonl

from thmm.cli import main
from thmm.loading import load_classifier
from thmm.study import running, summary
from thmm.training.cache import EmbeddingCache
from thmm.training.encoders import load_encoder
from thmm.training.fitting import Fitting

QUICK = (
    "--num_train_epochs 2 --head_width 8 --pooling mean --learning_rate 0.02 --threshold 0.15 "
    "--use_cpu --bf16 false --disable_tqdm true"
)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    """Two fields. The first test patent has no title."""
    folder = tmp_path_factory.mktemp("two-fields")
    for split in ("train", "validation", "test"):
        records = [{name: r[name] for name in ("patent_id", "title", "abstract", "labels")} for r in example(split)]
        if split == "test":
            records[0]["title"] = ""
        write_jsonl(folder / f"{split}.jsonl", records)
    return folder


@pytest.fixture(scope="module")
def reproduce(dataset, tiny_encoder):
    def run(folder, *flags):
        paths = ["--dataset", dataset, "--encoder", tiny_encoder, "--output_dir", folder, "--cache_dir", folder / "e"]
        return main(["reproduce", *map(str, paths), *QUICK.split(), *map(str, flags)])

    return run


@pytest.fixture(scope="module")
def whole(reproduce, tmp_path_factory):
    """A finished study with both stages, the encoder that each run started from, and every window embedded."""
    folder, encoders, embedded = tmp_path_factory.mktemp("study"), [], []
    build, add = running.build, EmbeddingCache._add
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(running, "build", lambda *given: encoders.append(given[-1]) or build(*given))
        patch.setattr(
            EmbeddingCache,
            "_add",
            lambda cache, keys, *rest: embedded.extend((cache.folder, key) for key in keys) or add(cache, keys, *rest),
        )
        assert reproduce(folder) == 0
    return folder, encoders, embedded


@pytest.fixture
def finished(whole, tmp_path):
    return shutil.copytree(whole[0], tmp_path / "study")


def report(folder):
    return json.loads((folder / "report.json").read_text())


def statuses(folder):
    return {row["name"]: row["status"] for row in report(folder)["rows"]}


def forbid(monkeypatch, owner, name):
    monkeypatch.setattr(owner, name, lambda *arguments: pytest.fail(f"{name} was called"))


def test_every_row_is_scored_on_the_same_patents_and_labels(whole):
    result = report(whole[0])
    assert list(statuses(whole[0]).values()) == ["done"] * 9
    assert {(row["figures"]["rows"], row["figures"]["labels"]) for row in result["rows"]} == {(24, result["labels"])}
    scores = {row["name"]: row["figures"]["macro_f1"] for row in result["rows"]}
    comparisons = [one for claim in result["claims"] for one in claim["comparisons"] if one["labels"] == "all"]
    assert len(comparisons) == 7 and all(one["macro_f1"]["difference"] for one in comparisons)
    for one in comparisons:
        assert one["macro_f1"]["difference"] == pytest.approx(scores[one["row"]] - scores[one["against"]], abs=1e-6)
    assert result["missing_fields"]["title"] == {"train": 0, "validation": 0, "test": 1}


def test_the_frozen_rows_share_the_tuned_encoder_and_its_embeddings(whole, tiny_encoder):
    folder, (first, *later), embedded = whole
    stock, tuned = (
        model.get_input_embeddings().weight
        for model in (load_encoder(str(tiny_encoder)).model, load_classifier(str(folder / "first_stage")).model)
    )
    assert first.model.get_input_embeddings().weight.equal(stock) and not stock.equal(tuned)
    assert len(later) == 6 and all(one.model.get_input_embeddings().weight.equal(tuned) for one in later)
    assert embedded and len(embedded) == len(set(embedded))
    assert {path.suffix for path in (folder / "rows").iterdir()} == {".json"}


def test_a_row_never_reads_another_field(reproduce, tmp_path):
    assert reproduce(tmp_path, "--first_stage", "false", "--rows", "single-t", "--threshold", 0) == 0
    without_title, *others = json.loads((tmp_path / "rows" / "single-t.seed42.json").read_text())["decided"]
    assert without_title == [] and all(others)


def test_the_page_is_self_contained_and_the_markdown_has_its_figures(whole):
    page, markdown = ((whole[0] / name).read_text(encoding="utf-8") for name in ("report.html", "report.md"))
    assert re.findall(r'(?:src|href)="(.{15})', page) == ["data:image/png;"] * 3
    assert all((whole[0] / name).exists() for name in re.findall(r"]\((\w+\.png)\)", markdown))
    score = f"{100 * report(whole[0])['rows'][0]['figures']['micro_f1']:.1f}"
    for text in (page, markdown):
        assert score in text and "rows are left out: twistbytes-t+a+c," in text
        assert "paper macro" not in text


def test_the_papers_figures_stand_beside_ours_on_uspto70k(reproduce, finished, monkeypatch):
    monkeypatch.setattr(summary, "is_uspto70k", lambda source: True)
    forbid(monkeypatch, Fitting, "run")
    assert reproduce(finished) == 0
    assert "| 42.6 / 36.7 / 37.7 | 66.6 / 63.3 / 64.9 |" in (finished / "report.md").read_text(encoding="utf-8")


def test_a_stopped_study_goes_on_from_its_last_finished_row(reproduce, tmp_path, monkeypatch):
    started, run = [], Fitting.run

    def stop_at_the_second(fitting):
        started.append((*fitting.corpus.fields, fitting.args.seed))
        if len(started) == 2:
            raise KeyboardInterrupt
        return run(fitting)

    monkeypatch.setattr(Fitting, "run", stop_at_the_second)
    flags = ("--first_stage", "false", "--rows", "single-a", "--seeds", 1, 2)
    assert [reproduce(tmp_path, *flags) for _ in range(2)] == [130, 0]
    assert started == [("abstract", 1), ("abstract", 2), ("abstract", 2)]
    (row,) = (row for row in report(tmp_path)["rows"] if row["status"] == "done")
    one, other = (each["micro_f1"] for each in row["runs"])
    assert one != other
    assert row["figures"]["micro_f1"] == pytest.approx((one + other) / 2)
    assert row["deviation"]["micro_f1"] == pytest.approx(abs(one - other) / 2**0.5)


def test_a_failed_row_is_shown_and_tried_again_and_the_others_are_kept(reproduce, tmp_path, monkeypatch):
    def fail(fitting):
        raise RuntimeError("out of <memory>")

    with monkeypatch.context() as patch:
        patch.setattr(Fitting, "run", fail)
        assert reproduce(tmp_path, "--rows", "sum", "svm") == 1
    assert [statuses(tmp_path)[name] for name in ("finetuned-t+a", "sum-t+a", "svm-t+a", "single-t")] == [
        *("failed", "failed", "done", "not run")
    ]
    assert "RuntimeError: out of &lt;memory&gt;" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert reproduce(tmp_path, "--rows", "sum") == 0
    assert [statuses(tmp_path)[name] for name in ("finetuned-t+a", "sum-t+a", "svm-t+a")] == ["done"] * 3


def test_results_of_other_options_are_neither_lost_nor_mixed_in(reproduce, finished, capsys):
    assert reproduce(finished, "--first_stage", "false") == 2
    assert "differs in: first_stage" in capsys.readouterr().err
    assert reproduce(finished, "--first_stage", "false", "--rows", "flat", "--overwrite") == 0
    done = [name for name, status in statuses(finished).items() if status == "done"]
    assert done == ["twistbytes-t+a", "svm-t+a", "finetuned-t+a", "flat-t+a"]


def test_other_data_is_noticed(reproduce, finished, dataset, tmp_path, capsys):
    moved = shutil.copytree(dataset, tmp_path / "moved")
    assert reproduce(finished, "--dataset", moved, "--dry_run") == 0
    assert "0 of 9 to run" in capsys.readouterr().out
    (moved / "test.jsonl").write_text((moved / "test.jsonl").read_text().replace(" the ", " a ", 1))
    assert reproduce(finished, "--dataset", moved) == 2
    assert "differs in: data" in capsys.readouterr().err


def test_a_dry_run_lists_rows_and_the_cache_and_does_no_work(reproduce, finished, tmp_path, monkeypatch, capsys):
    forbid(monkeypatch, Fitting, "run")
    forbid(monkeypatch, EmbeddingCache, "_add")
    assert reproduce(tmp_path / "new", "--dry_run", "--rows", "single", "--encoder", "no/such-encoder") == 0
    listed = capsys.readouterr().out
    assert re.findall(r"(\S+) +to run\n", listed) == ["finetuned-t+a.seed42", "single-t.seed42", "single-a.seed42"]
    assert "abstract: 0%" in listed and not (tmp_path / "new").exists()

    assert reproduce(finished, "--dry_run") == 0
    assert "abstract: 100%" in capsys.readouterr().out
    assert reproduce(tmp_path / "reused", "--dry_run", "--encoder", finished / "first_stage") == 0
    assert re.search(r"finetuned-t\+a.seed42 +not run", capsys.readouterr().out)


def test_two_processes_share_a_study(dataset, tiny_encoder, tmp_path):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    launch = ["-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", 2, "--main_process_port", port]
    flags = ["--dataset", dataset, "--encoder", tiny_encoder, "--output_dir", tmp_path, "--rows", "sum", "svm"]
    done = run_python(
        *launch, "-m", "thmm", "reproduce", *flags, *QUICK.split(), env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    )
    assert done.returncode == 0, done.stderr
    scored = {row["name"]: row["figures"]["rows"] for row in report(tmp_path)["rows"] if row["figures"]}
    assert scored == {"svm-t+a": 24, "finetuned-t+a": 24, "sum-t+a": 24}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--rows", "single-bs"], "no such row"),
        (["--aggregation", "sum"], "choose with --rows"),
        (["--encoder", "no/such-encoder"], "could not be loaded"),
        (["--push_to_hub"], "pushes nothing"),
    ],
)
def test_mistakes_are_refused_before_any_work(reproduce, tmp_path, capsys, flags, message):
    assert reproduce(tmp_path / "out", *flags) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
