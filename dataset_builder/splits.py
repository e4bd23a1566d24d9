"""A data set's splits, from wherever it is, as checked records or as memory-mapped `datasets.Dataset`s."""

import hashlib
import logging
import re
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import uspto70k
from .arrow import batches, record_schema
from .atomic import atomic_file
from .download import md5_of
from .errors import InputError
from .grids import Entry
from .reading import read_sources
from .records import Row
from .sources import files_in, open_sources
from .split_files import SPLITS, assign_splits, list_content, split_of
from .tables import table_rows

if TYPE_CHECKING:
    from datasets import Dataset

logger = logging.getLogger(__name__)

_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_FILE_SUFFIX = re.compile(r"\.(csv|tsv|txt|jsonl?|xlsx?|xml|parquet|zip|gz)$", re.IGNORECASE)


@dataclass
class Split:
    name: str  # as messages give it
    read: Callable[[], Iterable[Row]]
    state: Callable[[], str]  # changes whenever the content does

    def rows(self) -> Iterator[Row]:
        return checked(self.read(), self.name)


def load_splits(source: str | Path, columns: Mapping[str, str] | None = None) -> dict[str, "Dataset"]:
    """Those of train, validation and test that `source` has, with the columns of a record and `place`.

    `source` is a folder or zip of split files, one file, "-", a Hub id or "uspto70k".
    If no split is named, all is train.
    """
    return {name: _cached(split, columns or {}) for name, split in find_splits(source, columns).items()}


def find_splits(source: str | Path, columns: Mapping[str, str] | None = None) -> dict[str, Split]:
    columns = columns or {}
    path = local_path(source)
    if path is None or (path / "dataset_dict.json").is_file() or (path / "state.json").is_file():
        return _arrow_splits(str(source), path, columns)

    def split(name: str, only: list[str] | None) -> Split:
        return Split(name, lambda: read_sources(open_sources(path, only), columns, True), partial(_state, path, only))

    if str(path) == "-":
        return {"train": split("stdin", None)}
    members = assign_splits(list_content(path), str(path))
    named = {name: split(f"The {name} split, {path / only[0]},", only) for name, only in members.items()}
    return named or {"train": split(str(path), None)}


def local_path(source: str | Path) -> Path | None:
    """Where the data set is on this machine, after a download if need be; None for a Hub id."""
    path = Path(source).expanduser()
    if str(source) == uspto70k.NAME and not path.exists():
        return uspto70k.fetch(uspto70k.URL, uspto70k.MD5)
    if str(source) == "-" or path.exists():
        return path
    if _HUB_ID.fullmatch(str(source)) and not _FILE_SUFFIX.search(str(source)):
        return None
    raise InputError(
        f"The data set {source} does not exist. Give a file, a folder of train, validation and test files, "
        f"a Hub id such as owner/name, or {uspto70k.NAME}."
    )


def is_part_of(source: str | Path, path: Path) -> bool:
    """Whether `path` lies in the folder `source`, and no files named as splits keep it from being read."""
    folder, path = Path(source).expanduser().resolve(), path.expanduser().resolve()
    if not folder.is_dir() or not path.is_relative_to(folder):
        return False
    named = [folder / name for names in assign_splits(list_content(folder), str(source)).values() for name in names]
    return not named or any(file.is_relative_to(path) for file in named)


def checked(rows: Iterable[Row], name: str) -> Iterator[Row]:
    """Training must not lose a row unnoticed, so here a bad record stops the reading."""
    row = None
    for row in rows:
        if row.error:
            raise InputError(row.error)
        yield row
    if row is None:
        raise InputError(f"{name} is empty. Add patents to it, or remove it.")


def has_uspto70k_layout(path: Path) -> bool:
    names = (f"{path.resolve().name}/{name}" for name in list_content(path))
    return any(name.endswith(f"{uspto70k.FOLDER}/train.csv") for name in names)


def is_uspto70k(source: str | Path) -> bool:
    """True for the name, for a zip with the published checksum, and for an unpacked or built copy of the right size."""
    path = Path(source).expanduser()
    if not path.exists():
        return str(source) == uspto70k.NAME
    if not path.is_dir():
        return has_uspto70k_layout(path) and md5_of(path) == uspto70k.MD5
    card = path / "README.md"
    if not has_uspto70k_layout(path) and not (card.is_file() and uspto70k.URL.encode() in card.read_bytes()):
        return False
    return {name: len(split) for name, split in load_splits(path).items()} == uspto70k.SIZES


def _state(path: Path, only: list[str] | None) -> str:
    if not path.is_dir():
        return md5_of(path) if path.is_file() else secrets.token_hex()  # a pipe can be read only once
    return repr([(name, md5_of(path / name)) for name in only or files_in(path)])


def _arrow_splits(source: str, path: Path | None, columns: Mapping[str, str]) -> dict[str, Split]:
    """A data set on the Hub, or one that `save_to_disk` wrote."""
    import datasets

    try:
        loaded = datasets.load_dataset(source) if path is None else datasets.load_from_disk(str(path))
    except Exception as error:  # the Hub, the network and each file format fail in their own ways
        cause = (str(error.__cause__ or error).splitlines() or [type(error).__name__])[0]
        raise InputError(
            f"The data set {source} {'is no local path, and ' if path is None else ''}could not be loaded "
            f"{'from the Hub ' if path is None else ''}({cause}). Check the name and the network; "
            "for a private data set, run: hf auth login"
        ) from error
    parts = {"train": loaded} if isinstance(loaded, datasets.Dataset) else dict(loaded)
    named = {split_of(name): name for name in parts}
    if not named.keys() & set(SPLITS):
        raise InputError(f"{source} has the splits {', '.join(parts)}, and none of {', '.join(SPLITS)}. Rename them.")

    def split(name: str, data: "Dataset") -> Split:
        files = [(file["filename"], Path(file["filename"]).stat().st_mtime_ns) for file in data.cache_files]
        return Split(name, lambda: _arrow_rows(data, name, columns), lambda: repr(files or secrets.token_hex()))

    return {name: split(f"{source}, split {named[name]}", parts[named[name]]) for name in SPLITS if name in named}


def _arrow_rows(data: "Dataset", name: str, columns: Mapping[str, str]) -> Iterator[Row]:
    features = {key: getattr(feature, "feature", feature) for key, feature in data.features.items()}
    classes = {key: feature.names for key, feature in features.items() if hasattr(feature, "names")}

    def named(value: Any, names: list[str]) -> Any:
        if isinstance(value, list):
            return [named(item, names) for item in value]
        return None if value is None or value < 0 else [names[value]]

    entries = (
        Entry(f"{name}, row {number}", cells | {key: named(cells[key], names) for key, names in classes.items()})
        for number, cells in enumerate(data, start=1)
    )
    for number, row in enumerate(table_rows(entries, data.column_names, name, columns, True), start=1):
        row.record["patent_id"] = row.record["patent_id"] or f"{name.rpartition(' ')[2]}:{number}"
        yield row


def _cached(split: Split, columns: Mapping[str, str]) -> "Dataset":
    """Keep one Arrow file for each split, and write it anew when the content or the readers' code has changed."""
    import datasets
    import pyarrow as pa
    from filelock import FileLock

    code = [file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py"))]
    folder = Path(datasets.config.HF_DATASETS_CACHE, "thmm", _digest(Path.cwd(), split.name, sorted(columns.items())))
    file = folder / f"{_digest(split.state(), code)}.arrow"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):  # the processes of one training run all ask at once
        if not file.exists():
            for stale in folder.glob("*.arrow"):
                stale.unlink()
            schema = record_schema(with_place=True)
            records = (row.record | {"place": row.place} for row in split.rows())
            with atomic_file(file) as temporary, pa.ipc.new_stream(str(temporary), schema) as writer:
                for batch in batches(records, schema):
                    writer.write_batch(batch)
        return datasets.Dataset.from_file(str(file))


def _digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:24]
