"""What can be checked before the model loads, and the rows in batches of bounded size."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

from ..dataset_builder.errors import InputError
from ..dataset_builder.reading import read_rows, read_sources
from ..dataset_builder.records import FIELDS, Row, as_text
from ..dataset_builder.sources import files_in, open_sources

_BATCH_CHARACTERS = 2**24


def open_rows(paths: Sequence[str], columns: Mapping[str, str]) -> Iterator[Row]:
    """The rows of the files. The start of each is read now, so that a wrong file is not found hours into the job."""
    rows = read_rows(paths, columns)
    first = next(rows)
    with _unlogged():  # the reader will say all this again when it comes to the file
        for path in filter(os.path.isfile, paths[1:]):  # a pipe can be read only once
            next(read_sources(open_sources(path), columns, labelled=False), None)
    return chain([first], rows)


def check_not_an_input(output: str, paths: Sequence[str]) -> None:
    if not os.path.exists(output):
        return
    for path in paths:
        if path == "-":
            files: Iterable[str | Path] = ["/dev/stdin"]
        else:
            files = (Path(path, name) for name in files_in(Path(path))) if os.path.isdir(path) else [path]
        if any(os.path.exists(file) and os.path.samefile(file, output) for file in files):
            raise InputError(
                f"--output {output} would overwrite the input{f' in {path}' if os.path.isdir(path) else ''}. "
                "Write the result somewhere else."
            )


def in_batches(rows: Iterable[Row], size: int) -> Iterator[list[Row]]:
    """At most `size` rows at a time, and fewer if they are long."""
    batch, characters = [], 0
    for row in rows:
        batch.append(row)
        characters += sum(len(as_text(value)) for value in row.cells.values() or map(row.record.get, FIELDS))
        if len(batch) == size or characters > _BATCH_CHARACTERS:
            yield batch
            batch, characters = [], 0
    if batch:
        yield batch


@contextmanager
def _unlogged() -> Iterator[None]:
    logger = logging.getLogger("thmm")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)
