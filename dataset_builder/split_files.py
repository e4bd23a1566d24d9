"""Which files of a folder or a zip belong to which split."""

import logging
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from .errors import InputError
from .sources import files_in, is_office_document, members_of

logger = logging.getLogger(__name__)

SPLITS = ("train", "validation", "test")
_ALSO_CALLED = {"training": "train", "dev": "validation", "val": "validation", "valid": "validation", "testing": "test"}
_SHARD = re.compile(r"[-_]\d+(?:-of-\d+.*)?$")


def split_of(word: str) -> str | None:
    split = _ALSO_CALLED.get(word.lower(), word.lower())
    return split if split in SPLITS else None


def list_content(path: Path) -> list[str]:
    """The files in a folder or a zip; none for any other file."""
    if path.is_dir():
        return files_in(path)
    if not path.is_file() or not zipfile.is_zipfile(path):
        return []
    try:
        with zipfile.ZipFile(path) as archive:
            return [] if is_office_document(archive) else members_of(archive)
    except zipfile.BadZipFile:
        return []  # reading it will say what is wrong


def assign_splits(names: Sequence[str], where: str) -> dict[str, list[str]]:
    """Sort files by the split in their name: `train.csv`, `train-00001.parquet`, `train/a.xml` or `cells_train.csv`."""
    found = [(name, *place) for name in names if (place := _named_exactly(name))]
    if not any(split == "train" for _, split, _ in found):
        loose = [(name, *place) for name in names if (place := _named_exactly(name) or _named_loosely(name))]
        found = loose if any(split == "train" for _, split, _ in loose) else found
    if not found:
        return {}
    top = min(len(stem.parts) for _, _, stem in found)
    found = [(name, split, stem) for name, split, stem in found if len(stem.parts) == top]
    splits = {}
    for split in SPLITS:
        rivals = {(stem, _kind(name, stem)): name for name, its_split, stem in found if its_split == split}
        if len(rivals) > 1:
            raise InputError(f"{where} has more than one {split} split: {' and '.join(rivals.values())}. Keep one.")
        if rivals:
            splits[split] = [name for name, its_split, _ in found if its_split == split]
    if unused := sorted(set(names) - {name for name, _, _ in found}):
        logger.info("%s: not part of a split: %s%s", where, ", ".join(unused[:5]), ", ..." if unused[5:] else "")
    return splits


def _named_exactly(name: str) -> tuple[str, PurePosixPath] | None:
    """The split, and the path up to the word that names it."""
    *folders, file = PurePosixPath(name).parts
    parts = [*folders, _SHARD.sub("", file.partition(".")[0])]
    for depth, part in enumerate(parts, start=1):
        if split := split_of(part):
            return split, PurePosixPath(*parts[:depth])
    return None


def _named_loosely(name: str) -> tuple[str, PurePosixPath] | None:
    path = PurePosixPath(name.removesuffix(".gz"))
    splits = set(filter(None, map(split_of, re.findall(r"[A-Za-z]+", path.stem))))
    return (splits.pop(), path.parent / _SHARD.sub("", path.stem)) if len(splits) == 1 else None


def _kind(name: str, stem: PurePosixPath) -> str:
    """Shards share their suffixes; `train.csv` beside `train.jsonl` is the same data twice."""
    path = PurePosixPath(name)
    return "" if stem in path.parents else "".join(path.suffixes)
