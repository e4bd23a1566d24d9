"""The lines of finished batches, kept beside the output so that a killed job can go on.

An entry is known by a digest of the model, the options and the batch's own records. So a second run reads its input
again, stdin too, and takes over the entries for as long as they match.
"""

import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from filelock import FileLock, Timeout

from ..dataset_builder.atomic import remove_leftovers
from ..dataset_builder.errors import InputError
from ..dataset_builder.records import Row
from .lines import Line


class Journal:
    def __init__(self, file: IO[bytes], job: str) -> None:
        self._file, self._job = file, job
        self._replaying = True
        self.has_labels = False

    def replay(self, batch: Sequence[Row]) -> list[Line] | None:
        """The batch's lines, if they are the next entry. If not, this and every later batch has to be classified."""
        if not self._replaying:
            return None
        start = self._file.tell()
        digest, _, entry = self._file.readline().partition(b" ")
        try:
            if digest == self._digest(batch) and entry.endswith(b"\n"):
                return self._noted(json.loads(entry))
        except ValueError:  # damaged by a power cut
            pass
        self._replaying = False
        self._file.seek(start)
        self._file.truncate()
        return None

    def add(self, batch: Sequence[Row], lines: list[Line]) -> None:
        self._file.write(b"%s %s\n" % (self._digest(batch), json.dumps(lines).encode()))
        self._file.flush()
        self._noted(lines)

    def _noted(self, lines: list[Line]) -> list[Line]:
        self.has_labels = self.has_labels or any("error" not in line for line in lines)
        return lines

    def _digest(self, batch: Sequence[Row]) -> bytes:
        digest = hashlib.sha256(self._job.encode(errors="replace"))
        for row in batch:
            digest.update(json.dumps([row.record, row.place, row.error]).encode())
        return digest.hexdigest().encode()


@contextmanager
def journal_for(output: str | Path, job: str) -> Iterator[Journal]:
    """`job` names the model and the options. The file outlives the block only if that fails with work worth keeping."""
    target = Path(output).resolve()
    path, lock = (target.with_name(f".{target.name[:200]}.{suffix}") for suffix in ("progress", "lock"))
    with _locked(lock, output):
        remove_leftovers(target)
        keep = path.exists()
        path.touch()
        try:
            with path.open("r+b") as file:
                journal = Journal(file, job)
                try:
                    yield journal
                finally:
                    keep = keep or journal.has_labels
            keep = False
        except OSError as error:  # a write that failed is tried again on closing
            raise InputError(f"{output} was not written ({error}). Free some space, and run this again.") from error
        finally:
            if not keep:
                path.unlink(missing_ok=True)


@contextmanager
def _locked(path: Path, output: str | Path) -> Iterator[None]:
    """The system lets go of the lock when its process dies."""
    lock = FileLock(path)
    try:
        lock.acquire(blocking=False)
    except Timeout as error:
        raise InputError(f"Another job is writing {output}. Wait for it, or choose another --output.") from error
    try:
        yield
    finally:
        lock.release()
        if os.path.exists(path):
            path.unlink()
