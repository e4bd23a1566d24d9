"""Files, folders, archives and stdin, opened one after another as plain byte streams."""

import gzip
import io
import os
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Any

from . import limits
from .errors import InputError

HEAD_BYTES = 256 * 1024
_UNPACKING_ERRORS = (OSError, EOFError, zlib.error, zipfile.BadZipFile, RuntimeError)
_NOTES = {"readme", "license", "licence", "notice", "changelog"}


class NoPatentsError(InputError):
    """A file of some other kind. Named by the user it is an error; met in a folder or an archive it is skipped."""


@dataclass
class Source:
    name: str  # as messages give it
    short_name: str  # without the folders that the user gave
    stream: IO[bytes]  # at its start; seekable if it is a zip or Parquet
    head: bytes  # the first HEAD_BYTES
    is_member: bool  # found in a folder or an archive

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.short_name.lower().removesuffix(".gz")).suffix


@dataclass
class Unreadable:
    """A file in a folder or an archive that could not be opened."""

    name: str
    short_name: str
    error: InputError


def check_exists(path: str | Path) -> None:
    if str(path) != "-" and not os.path.exists(path):
        raise InputError(f"{path} does not exist. Check the path; it can be a file, a folder, or - for stdin.")


def is_content(name: str) -> bool:
    """False for what comes along with data: hidden files, Office's lock files, a README."""
    path = PurePosixPath(name)
    hidden = any(part.startswith((".", "~$", "__MACOSX")) for part in path.parts)
    return not hidden and path.stem.lower() not in _NOTES


def files_in(folder: Path) -> list[str]:
    """The relative paths of a folder's content, at any depth, sorted."""
    names = (path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
    return sorted(filter(is_content, names))


def members_of(archive: zipfile.ZipFile) -> list[str]:
    names = dict.fromkeys(archive.namelist())
    return [name for name in names if not name.endswith("/") and is_content(name)]


def is_office_document(archive: zipfile.ZipFile) -> bool:
    return not {"[Content_Types].xml", "mimetype"}.isdisjoint(archive.namelist())


def open_sources(path: str | Path, only: Collection[str] | None = None) -> Iterator[Source | Unreadable]:
    """Every file at `path`, unpacked. `only` picks members of a folder or a zip, which then count as named."""
    if str(path) == "-":
        yield from open_stream(sys.stdin.buffer, "stdin", "stdin")
    elif os.path.isdir(path):
        for name in files_in(Path(path)) if only is None else only:
            file = Path(path, name)
            sources = _open_file(file, name, is_member=only is None)
            yield from _contained(sources, str(file), name) if only is None else sources
    else:
        yield from _open_file(Path(path), Path(path).name, is_member=False, only=only)


def open_stream(
    stream: IO[bytes], name: str, short_name: str, is_member: bool = False, only: Collection[str] | None = None
) -> Iterator[Source | Unreadable]:
    return _Unpacker().unpack(stream, name, short_name, is_member, only=only)


def _open_file(
    path: Path, short_name: str, is_member: bool, only: Collection[str] | None = None
) -> Iterator[Source | Unreadable]:
    with _reading(str(path)):
        file = path.open("rb")
    with file:
        yield from open_stream(file, str(path), short_name, is_member, only)


def _contained(sources: Iterator[Source | Unreadable], name: str, short_name: str) -> Iterator[Source | Unreadable]:
    try:
        yield from sources
    except InputError as error:
        yield Unreadable(name, short_name, error)


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except _UNPACKING_ERRORS as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{name} cannot be read ({cause}). Copy or download it again, or unpack it.") from error


class _Stream(io.RawIOBase):
    """Gives `head` and then the rest, reporting damage as an InputError."""

    def __init__(self, head: bytes, rest: IO[bytes], name: str, on_read: Callable[[int], None]) -> None:
        self._head, self._rest, self._name, self._on_read = io.BytesIO(head), rest, name, on_read

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with _reading(self._name):
            size = self._head.readinto(buffer) or self._rest.readinto(buffer)  # type: ignore[attr-defined]
        self._on_read(size)
        return size


class _Unpacker:
    """Opens one file and all that it holds, under one limit on the unpacked size."""

    def __init__(self) -> None:
        self._packed = 0
        self._unpacked = 0

    def unpack(
        self,
        stream: Any,
        name: str,
        short_name: str,
        is_member: bool,
        depth: int = 0,
        only: Collection[str] | None = None,
    ) -> Iterator[Source | Unreadable]:
        if depth > limits.MAX_ARCHIVE_DEPTH:
            raise InputError(f"{name}: archives are nested more than {limits.MAX_ARCHIVE_DEPTH} deep. Unpack it first.")
        with _reading(name):
            head = stream.read(HEAD_BYTES)
        whole = io.BufferedReader(_Stream(head, stream, name, lambda size: self._count(size, name, depth)), HEAD_BYTES)
        if head.startswith(b"\x1f\x8b"):
            yield from self.unpack(gzip.GzipFile(fileobj=whole), name, short_name, is_member, depth + 1)
        elif not head.startswith((b"PK\x03\x04", b"PK\x05\x06", b"PAR1")):
            yield Source(name, short_name, whole, head, is_member)
        elif depth == 0 and stream.seekable():
            self._packed = stream.seek(0, os.SEEK_END)
            yield from self._seekable(Source(name, short_name, stream, head, is_member), depth, only)
        else:
            with tempfile.TemporaryFile() as copy:
                shutil.copyfileobj(whole, copy)
                yield from self._seekable(Source(name, short_name, copy, head, is_member), depth, only)

    def _seekable(self, source: Source, depth: int, only: Collection[str] | None) -> Iterator[Source | Unreadable]:
        if source.head.startswith(b"PK"):
            with _reading(source.name):
                archive = zipfile.ZipFile(source.stream)
            self._check(self._unpacked + sum(member.file_size for member in archive.infolist()), source.name)
            if not is_office_document(archive):
                for member in members_of(archive) if only is None else only:
                    name = f"{source.name}/{member}"
                    sources = self._member(archive, member, name, only is None, depth + 1)
                    yield from _contained(sources, name, member) if only is None else sources
                return
        source.stream.seek(0)
        yield source

    def _member(
        self, archive: zipfile.ZipFile, member: str, name: str, is_member: bool, depth: int
    ) -> Iterator[Source | Unreadable]:
        with _reading(name):
            stream = archive.open(member)
        with stream:
            yield from self.unpack(stream, name, member, is_member, depth)

    def _count(self, size: int, name: str, depth: int) -> None:
        if depth == 0:
            self._packed += size
        else:
            self._unpacked += size
            self._check(self._unpacked, name)

    def _check(self, unpacked: int, name: str) -> None:
        if unpacked > max(limits.MIN_UNPACKED_BYTES, limits.MAX_UNPACKED_RATIO * self._packed):
            raise InputError(
                f"{name} unpacks to more than the limit of {limits.MAX_UNPACKED_RATIO} times its size. "
                "If it does hold patents, unpack it first."
            )
