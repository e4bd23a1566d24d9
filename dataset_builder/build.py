"""Write a data set as Parquet with its card, for plain `load_dataset` to open."""

import logging
from collections.abc import Mapping
from pathlib import Path

import pyarrow.parquet as pq
from tqdm.auto import tqdm

from . import uspto70k
from .arrow import batches, record_schema
from .atomic import atomic_folder
from .card import MARK, Statistics, write_card
from .download import md5_of
from .errors import InputError
from .split_files import SPLITS
from .splits import Split, find_splits, has_uspto70k_layout, is_part_of, local_path

logger = logging.getLogger(__name__)

_FILES = {split: f"data/{split}.parquet" for split in SPLITS}


def build(source: str | Path, output: str | Path, columns: Mapping[str, str] | None = None) -> dict[str, int]:
    """Stream each split of `source` into the folder `output`, and return the sizes."""
    _check_output(Path(output))
    if is_part_of(source, Path(output)):
        raise InputError(f"{output} lies in {source}, and would be read as its data. Give an --output outside it.")
    path = local_path(source)
    origin, is_uspto70k = _origin(source, path)
    splits = find_splits(path or source, columns)
    with atomic_folder(output) as folder:
        (folder / "data").mkdir()
        statistics = {name: _write_split(name, split, folder / _FILES[name]) for name, split in splits.items()}
        write_card(folder / "README.md", {name: _FILES[name] for name in splits}, statistics, origin, is_uspto70k)
    return {name: split.rows for name, split in statistics.items()}


def _check_output(output: Path) -> None:
    """Only an earlier build, with nothing added to it, is ever replaced."""
    if not output.exists():
        return
    content = {path.relative_to(output).as_posix() for path in output.rglob("*")}
    is_a_build = "README.md" in content and (output / "README.md").read_bytes().rstrip().endswith(MARK.encode())
    if not output.is_dir() or (content and not (is_a_build and content <= {"README.md", "data", *_FILES.values()})):
        raise InputError(f"{output} exists and is not an earlier build. Give a new or empty folder as --output.")


def _origin(source: str | Path, path: Path | None) -> tuple[str, bool]:
    if path is None or not has_uspto70k_layout(path):
        return f"Made from `{source if path is None else path.resolve().name}`.", False
    if path.is_file() and md5_of(path) == uspto70k.MD5:
        return f"Made from the published zip, with the md5 checksum `{uspto70k.MD5}`.", True
    doubt = "is in USPTO-70k's layout, but is not the zip with the published checksum"
    logger.warning("%s %s. The card will say so.", path, doubt)
    return f"**Unverified:** made from a local copy that {doubt}.", True


def _write_split(name: str, split: Split, file: Path) -> Statistics:
    statistics, schema = Statistics(), record_schema()
    records = (statistics.count(row.record) for row in tqdm(split.rows(), desc=name, unit=" patents", disable=None))
    # Statistics and dictionaries of whole descriptions would cost memory and help no reader.
    with pq.ParquetWriter(file, schema, compression="zstd", use_dictionary=False, write_statistics=False) as writer:
        for batch in batches(records, schema):
            writer.write_batch(batch)
    return statistics
