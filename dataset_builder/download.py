"""A download that resumes and is checked."""

import hashlib
import logging
import os
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from .errors import InputError

logger = logging.getLogger(__name__)

TIMEOUT_SECONDS = 30
ATTEMPTS = 5


def download(url: str, target: str | Path, md5: str | None = None) -> Path:
    """Fetch `url` to `target`, unless it is there. An interrupted download continues from `target`.part."""
    from filelock import FileLock

    target = Path(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f"{target.name}.part")
    with FileLock(f"{target}.lock"):  # the processes of one training run all ask at once
        if target.exists() and (md5 is None or md5_of(target) == md5):
            return target
        logger.info("Downloading %s", url)
        _fetch_with_retries(url, partial)
        if md5 and (found := md5_of(partial)) != md5:
            partial.unlink()
            raise InputError(
                f"The download of {url} has the md5 checksum {found}, not {md5}, and was deleted. "
                "Try again, or download the file yourself and give its path."
            )
        os.replace(partial, target)
    return target


def md5_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def _fetch_with_retries(url: str, partial: Path) -> None:
    """Try again only while each attempt gets further, so that a machine without a network is told at once."""
    for attempt in range(1, ATTEMPTS + 1):
        before = _size(partial)
        try:
            return _fetch(url, partial)
        except (OSError, HTTPException) as error:
            if _size(partial) <= before or attempt == ATTEMPTS:
                kept = " What arrived is kept, and the next try continues from there." if _size(partial) else ""
                raise InputError(
                    f"Could not download {url} ({getattr(error, 'reason', None) or error}). Check the network and "
                    f"try again, or download the file yourself and give its path.{kept}"
                ) from error


def _fetch(url: str, partial: Path) -> None:
    from tqdm.auto import tqdm

    start = _size(partial)
    headers = {"User-Agent": "thmm"} | ({"Range": f"bytes={start}-"} if start else {})
    try:
        response = urlopen(Request(url, headers=headers), timeout=TIMEOUT_SECONDS)
    except HTTPError as error:
        error.close()
        if error.code != 416 or not start:
            raise OSError(f"HTTP {error.code} {error.reason}") from error
        partial.unlink()  # what we have is no prefix of the server's file
        return _fetch(url, partial)
    if response.status != 206:
        start = 0
    length = response.headers.get("Content-Length")
    total = start + int(length) if length else None
    progress = tqdm(desc=partial.stem, total=total, initial=start, unit="B", unit_scale=True, disable=None)
    with response, progress, partial.open("ab" if start else "wb") as file:
        while chunk := response.read1(2**20):
            file.write(chunk)
            progress.update(len(chunk))
    if total is not None and _size(partial) < total:
        raise ConnectionError(f"the connection closed after {_size(partial):,} of {total:,} bytes")


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
