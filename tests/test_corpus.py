"""From a user's files to splits and a taxonomy."""

import pytest
import torch
from tiny import EXAMPLE, write_jsonl

from thmm.dataset_builder.build import build
from thmm.dataset_builder.errors import InputError
from thmm.training.corpus import load_corpus
from thmm.training.fitting import _folds
from thmm.training.settings import Settings


def corpus_of(path, **settings):
    return load_corpus(Settings(dataset=str(path), **settings), seed=0, can_cross_validate=True)


def sheet(tmp_path, text):
    (tmp_path / "sheet.csv").write_text(text)
    return tmp_path / "sheet.csv"


@pytest.mark.parametrize("headers", ["Category,Sub-category", "LEVEL 1,Level 2"])
def test_a_column_for_each_level_makes_paths(tmp_path, headers):
    rows = "a,Cell,Anode\nb,Cell,Anode; Cathode\nc,Cell; Pack,Anode; Fan\nd,Pack,\ne,Pack,n/a\n"
    path = sheet(tmp_path, f"Title,{headers}\n{rows}")
    assert list(corpus_of(path).splits["train"].data["labels"]) == [
        *(["Cell > Anode"], ["Cell > Anode", "Cell > Cathode"], ["Cell > Anode", "Pack > Fan"], ["Pack"], ["Pack"])
    ]
    assert corpus_of(path, column=[f"labels={headers.split(',')[0]}"]).taxonomy.labels == ["Cell", "Pack"]
    with pytest.raises(InputError, match="row 7: it is unclear which label"):
        corpus_of(sheet(tmp_path, f"Title,{headers}\n{rows}f,Cell; Pack,Fan\n"))


def test_empty_label_cells_are_counted_in_a_warning(tmp_path, caplog):
    corpus = corpus_of(sheet(tmp_path, "Title,Category\na,Cell\nb,Cell\nc,\nd,none\ne,\n"))
    assert corpus.splits["train"].labels == [["Cell"], ["Cell"], [], [], []]
    assert "2 of 5 training patents have an empty label cell" in caplog.text


@pytest.mark.parametrize(
    ("labels", "settings", "message"),
    [("A10 B20", {}, "If they are your own codes"), ("Cell Pack", {"level": "class"}, "have no effect here")],
)
def test_a_doubt_about_the_scheme_is_voiced(tmp_path, caplog, labels, settings, message):
    rows = "".join(f"text {i},{label}\n" for i, label in enumerate(labels.split() * 2))
    corpus_of(sheet(tmp_path, f"Title,Category\n{rows}"), **settings)
    assert message in caplog.text


def test_copies_of_a_patent_are_never_on_both_sides(tmp_path):
    records = [{"title": f"text {i % 700}", "labels": ["AB"[i % 2] + "01B"]} for i in range(2100)]
    splits = corpus_of(write_jsonl(tmp_path / "all.jsonl", records)).splits
    assert {name: len(split) for name, split in splits.items()} == {"train": 1680, "test": 210, "validation": 210}
    assert sum(len(set(split.data["title"])) for split in splits.values()) == 700

    train = splits["train"]
    folds = _folds(torch.ones(len(train), 1, dtype=torch.bool), torch.tensor(train.originals()), 0)
    assert sorted(torch.cat(folds).tolist()) == list(range(len(train)))
    assert [len(set(train.data[fold.tolist()]["title"])) for fold in folds] == [112] * 5


def test_a_folders_taxonomy_and_build_are_not_read_as_its_patents(tmp_path):
    path = sheet(tmp_path, "Title,Category\na,Cell\nb,Cell\nc,Pack\nd,Pack\n")
    taxonomy = tmp_path / "taxonomy.csv"
    taxonomy.write_text("code,title\nC,Cell\nP,Pack\n")
    with pytest.raises(InputError, match="Move it out"):
        corpus_of(tmp_path, taxonomy=str(taxonomy))
    with pytest.raises(InputError, match="--output outside it"):
        build(tmp_path, tmp_path / "built")

    path.rename(tmp_path / "train.csv")
    assert len(corpus_of(tmp_path, taxonomy=str(taxonomy)).splits["train"]) == 4
    assert build(tmp_path, tmp_path / "built") == build(tmp_path, tmp_path / "built") == {"train": 4}


def test_the_example_is_marked_synthetic_when_given_by_its_path():
    assert "synthetic" in corpus_of(EXAMPLE).name
