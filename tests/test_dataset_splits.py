"""Finding and loading a data set's splits."""

import io
import os
import sys
from pathlib import Path

import datasets
import pytest

from thmm.dataset_builder.errors import InputError
from thmm.dataset_builder.records import KEYS
from thmm.dataset_builder.splits import load_splits

TABLE = "id,title,labels\n007,Hinge,E05D 3/02\n"
REAL = Path(__file__).parents[2] / "shared" / "data" / "formats" / "uspto-70k"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    return tmp_path / "cache"


def folder(tmp_path, files):
    for name, text in files.items():
        (tmp_path / "set" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "set" / name).write_text(text)
    return tmp_path / "set"


def sizes(source):
    return {name: len(split) for name, split in load_splits(source).items()}


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["train.csv", "dev.csv", "Test.CSV", "taxonomy.csv"], {"train": 1, "validation": 1, "test": 1}),
        (
            ["data/train-00000-of-00002.csv", "data/train-00001-of-00002.csv", "data/val.csv"],
            {"train": 2, "validation": 1},
        ),
        (["train/a.csv", "train/b.txt", "test/a.csv"], {"train": 2, "test": 1}),
        (["cells_train.csv", "cells_test.csv"], {"train": 1, "test": 1}),
        (["train.csv", "train_old.csv", "runs/test.csv"], {"train": 1}),
        (["hinges.csv", "test-strips.csv"], {"train": 2}),
        (["test.csv"], {"test": 1}),
    ],
)
def test_files_are_sorted_into_splits_by_name(tmp_path, names, expected):
    assert sizes(folder(tmp_path, dict.fromkeys(names, TABLE))) == expected


def test_one_file_is_a_memory_mapped_training_split(tmp_path):
    file = folder(tmp_path, {"test.csv": TABLE}) / "test.csv"
    (name, split), *others = load_splits(file).items()
    assert (name, others, split.column_names) == ("train", [], [*KEYS, "place"])
    assert [split[0][key] for key in ("patent_id", "labels", "place")] == ["007", ["E05D 3/02"], f"{file}, row 2"]
    assert split.cache_files


def test_a_changed_file_is_read_again_and_its_old_copy_removed(tmp_path, cache):
    file = folder(tmp_path, {"all.csv": TABLE}) / "all.csv"
    before, _ = file.stat(), load_splits(file)
    file.write_text(TABLE.replace("Hinge", "Latch"))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert load_splits(file)["train"][0]["title"] == "Latch"
    assert len(list(cache.rglob("*.arrow"))) == 1


def test_stdin_is_read_anew_each_time(monkeypatch):
    for title in ("Hinge", "Latch"):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(TABLE.replace("Hinge", title).encode())))
        assert load_splits("-")["train"][0]["title"] == title


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"train.csv": TABLE + "8,Nut, bolt,F16B\n"}, r"train\.csv, row 3"),
        ({"train.csv": TABLE, "test.csv": "id,title,labels\n"}, r"test\.csv, is empty"),
        ({"train.csv": "id,title\n1,Hinge\n"}, "no column of labels"),
        ({"train.csv": TABLE, "train.tsv": TABLE}, "more than one train split"),
        ({"train.csv": TABLE, "dev.csv": TABLE, "validation.csv": TABLE}, "more than one validation split"),
        ({}, "does not exist"),
    ],
)
def test_a_faulty_data_set_is_refused(tmp_path, files, cause):
    with pytest.raises(InputError, match=cause):
        load_splits(folder(tmp_path, files))


def test_class_labels_of_a_saved_data_set_become_their_names(tmp_path):
    features = datasets.Features(
        text=datasets.Value("string"), label=datasets.ClassLabel(names=["Nuts, bolts", "Doors"])
    )
    data = datasets.Dataset.from_dict({"text": ["A hinge", "A nut"], "label": [1, 0]}, features)
    datasets.DatasetDict(train=data, dev=data).save_to_disk(tmp_path / "saved")
    assert list(load_splits(tmp_path / "saved")["validation"]["labels"]) == [["Doors"], ["Nuts, bolts"]]


@pytest.mark.skipif(not REAL.is_dir(), reason="the real rows are absent")
def test_real_rows_of_uspto70k():
    assert sizes(REAL) == {"train": 10, "validation": 10, "test": 10}
    assert load_splits(REAL)["validation"][0]["labels"] == ["C12Q", "A01H"]
