"""The official CPC Title List: find or download it, and read its titles without their cross-references."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import cached_assets_path

from .dataset_builder.download import download
from .dataset_builder.errors import InputError

DEFAULT_VERSION = "2025.05"
URL = "https://www.cooperativepatentclassification.org/sites/default/files/cpc/bulk/CPCTitleList{}.zip"
MAX_FILE_BYTES = 100 * 2**20  # the largest real section has 4 MB

_VERSION = re.compile(r"(20\d\d)[.-]?(0[1-9]|1[0-2])")
_SECTION_FILE = re.compile(r"cpc-section-[A-Z]_(\d{4})(\d\d)\d\d\.txt", re.IGNORECASE)
_CODE = re.compile(r"[A-HY](\d\d([A-Z](\d+/\d+)?)?)?")
# A subclass anywhere, or a class after a word, as in "cleaning in general B08"; "(C10-C20)" counts carbon atoms.
_OTHER_PLACE = re.compile(r"\b[A-HY]\d\d[A-Z](?![A-Za-z])|[a-z.,)]\s+[A-HY]\d\d(?![\w-])")
_BRACKET = re.compile(r"[()]")
_SPACE_BEFORE_STOP = re.compile(r" (?=[,;](?: |$))")


@dataclass(frozen=True)
class TitleList:
    version: str  # such as "2025.05"
    titles: dict[str, str]  # every code down to the subgroups, in the scheme's order


def load_titles(source: str) -> TitleList:
    """Read the list from a zip, a folder of its text files, or a version, which is downloaded once."""
    path = Path(source).expanduser()
    if not path.exists():
        path = _download(str(source))
    try:
        sections = sorted(_section_files(path))
    except (OSError, EOFError, zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise InputError(f"{path} cannot be read as a CPC Title List ({error}). {_where_to_get()}") from error
    versions = sorted({_SECTION_FILE.sub(r"\1.\2", name) for name, _ in sections})
    if not versions:
        raise InputError(f"{path} holds no file named like cpc-section-A_20250501.txt. {_where_to_get()}")
    if len(versions) > 1:
        raise InputError(f"{path} mixes the versions {', '.join(versions)} of the CPC Title List. Keep one.")
    titles = {code: title for name, data in sections for code, title in _entries(data, f"{path}, {name}")}
    if not titles:
        raise InputError(f"{path} holds no titles. {_where_to_get()}")
    return TitleList(versions[0], titles)


def _where_to_get() -> str:
    return f"Give the zip from {URL.format('YYYYMM')}, or a version to download, such as {DEFAULT_VERSION}."


def _download(source: str) -> Path:
    version = _VERSION.fullmatch(source.strip())
    if not version:
        raise InputError(f"The CPC titles {source!r} are neither a file nor a version. {_where_to_get()}")
    url = URL.format("".join(version.groups()))
    target = cached_assets_path("thmm", "cpc", "titles") / url.rpartition("/")[2]
    try:
        download(url, target)
    except InputError as error:
        raise InputError(
            f"The CPC titles of {source} could not be fetched, or there is no such version. {error}"
        ) from error
    if not zipfile.is_zipfile(target):  # an error page served as a success must not stay in the cache
        target.unlink(missing_ok=True)
        raise InputError(f"{url} is not a zip. Check that the version {source} exists, or give a local zip.")
    return target


def _section_files(path: Path) -> Iterator[tuple[str, bytes]]:
    """The name and content of each section's file."""
    if not path.is_dir():
        yield from _zipped_section_files(path, path, look_inside_zips=True)
        return
    for file in path.rglob("*"):
        if _SECTION_FILE.fullmatch(file.name):
            _check_size(file.stat().st_size, str(file))
            yield file.name, file.read_bytes()


def _zipped_section_files(source: Path | io.BytesIO, path: Path, look_inside_zips: bool) -> Iterator[tuple[str, bytes]]:
    with zipfile.ZipFile(source) as archive:
        for member in archive.infolist():
            name = member.filename.rpartition("/")[2]
            if _SECTION_FILE.fullmatch(name):
                _check_size(member.file_size, f"{path}, {name}")
                yield name, archive.read(member)
            elif look_inside_zips and name.lower().endswith(".zip") and not name.startswith("."):
                _check_size(member.file_size, f"{path}, {name}")
                yield from _zipped_section_files(io.BytesIO(archive.read(member)), path, look_inside_zips=False)


def _check_size(size: int, place: str) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"{place} is over {MAX_FILE_BYTES // 2**20} MB, so it is no title list. {_where_to_get()}")


def _entries(data: bytes, place: str) -> Iterator[tuple[str, str]]:
    for number, line in enumerate(data.decode("utf-8-sig", errors="replace").split("\n"), start=1):
        if not line.strip():
            continue
        cells = line.split("\t", 2)  # the middle cell, the depth, is not needed
        if len(cells) < 2 or not _CODE.fullmatch(cells[0]):
            raise InputError(
                f"{place}, line {number}: expected a code and a title with tabs between them, "
                f"but found {line.strip()[:60]!r}. {_where_to_get()}"
            )
        yield cells[0], _clean(cells[-1])


def _clean(title: str) -> str:
    title = title.replace("{", "").replace("}", "")
    if "(" in title:
        title = _without_references(title)
    return _SPACE_BEFORE_STOP.sub("", " ".join(title.split())).rstrip(";,")


def _without_references(title: str) -> str:
    """Drop the outermost parentheses that name another place: they say what does not belong here."""
    kept = []
    depth = opened = resume = 0
    for bracket in _BRACKET.finditer(title):
        if bracket[0] == "(":
            if depth == 0:
                opened = bracket.start()
            depth += 1
        elif depth:
            depth -= 1
            if depth == 0 and _OTHER_PLACE.search(title, opened, bracket.end()):
                kept.append(title[resume:opened])
                resume = bracket.end()
    return " ".join([*kept, title[resume:]])
