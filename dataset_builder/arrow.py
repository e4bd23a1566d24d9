"""Records as typed Arrow batches of bounded size."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from .records import FIELDS, Record

if TYPE_CHECKING:
    import pyarrow as pa

# Bounded by text as well as by rows, since a patent can be a title or a megabyte.
_BATCH_ROWS = 1000
_BATCH_CHARACTERS = 2**24


def record_schema(with_place: bool = False) -> "pa.Schema":
    import pyarrow as pa

    texts = [(key, pa.string()) for key in ("patent_id", *FIELDS)]
    lists = [(key, pa.list_(pa.string())) for key in ("labels", "codes")]
    return pa.schema(texts + lists + ([("place", pa.string())] if with_place else []))


def batches(records: Iterable[Record], schema: "pa.Schema") -> Iterator["pa.RecordBatch"]:
    import pyarrow as pa

    batch, size = [], 0
    for record in records:
        batch.append(record)
        size += sum(len(record[field]) for field in FIELDS)
        if len(batch) == _BATCH_ROWS or size > _BATCH_CHARACTERS:
            yield pa.RecordBatch.from_pylist(batch, schema)
            batch, size = [], 0
    if batch:
        yield pa.RecordBatch.from_pylist(batch, schema)
