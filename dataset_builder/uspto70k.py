"""Where the enriched USPTO-70k lives, and how to know a copy of it."""

from pathlib import Path

from .download import download

NAME = "uspto70k"
URL = "https://zenodo.org/records/6992298/files/bir_dataset_2022.zip"
MD5 = "2c3eb45f98a93d42b2f14227b303e81b"
FOLDER = "bir_dataset_2022"  # inside the zip
SIZES = {"train": 50_625, "validation": 10_000, "test": 10_000}


def fetch(url: str, md5: str | None) -> Path:
    """Download a data set's file into the Hugging Face cache, once."""
    import hashlib
    from urllib.parse import urlsplit

    from huggingface_hub import cached_assets_path

    folder = cached_assets_path("thmm", "downloads", hashlib.sha256(url.encode()).hexdigest()[:16])
    return download(url, folder / (Path(urlsplit(url).path).name or "download"), md5)
