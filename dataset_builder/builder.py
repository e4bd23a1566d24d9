"""USPTO-70k as a `datasets` builder."""

import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import datasets

from . import uspto70k
from .arrow import record_schema
from .errors import InputError
from .reading import read_sources
from .records import Record
from .sources import members_of, open_stream
from .split_files import assign_splits
from .splits import checked, find_splits


@dataclass
class Uspto70kConfig(datasets.BuilderConfig):
    source: str = uspto70k.NAME  # or a local zip or folder

    def create_config_id(self, config_kwargs: dict[str, Any], custom_features: Any = None) -> str:
        """Include a local copy's content, or the cache would outlive a change to it."""
        if self.source != uspto70k.NAME:
            config_kwargs = {"content": repr([split.state() for split in find_splits(self.source).values()])}
        return super().create_config_id(config_kwargs, custom_features)


class Uspto70k(datasets.GeneratorBasedBuilder):
    """Call `download_and_prepare()` and `as_dataset()`, or `as_streaming_dataset()`, which downloads as it reads."""

    VERSION = datasets.Version("1.0.0")
    BUILDER_CONFIG_CLASS = Uspto70kConfig
    DEFAULT_WRITER_BATCH_SIZE = 100  # a row can be a megabyte
    config: Uspto70kConfig

    def _info(self) -> datasets.DatasetInfo:
        return datasets.DatasetInfo(
            description="US patents with six text fields and their CPC subclasses (Pujari et al., BIR 2022).",
            features=datasets.Features.from_arrow_schema(record_schema()),
            homepage="https://zenodo.org/records/6992298",
            license="CC BY 4.0",
        )

    def _split_generators(self, dl_manager: Any) -> list[datasets.SplitGenerator]:
        if self.config.source == uspto70k.NAME and isinstance(dl_manager, datasets.StreamingDownloadManager):
            with _open_remote(uspto70k.URL) as file:
                members = assign_splits(members_of(zipfile.ZipFile(file)), uspto70k.URL)
            arguments = {split: {"url": uspto70k.URL, "members": tuple(names)} for split, names in members.items()}
        else:
            arguments = {split: {"split": split} for split in find_splits(self.config.source)}
        return [datasets.SplitGenerator(split, gen_kwargs=kwargs) for split, kwargs in arguments.items()]

    def _generate_examples(
        self, split: str = "", url: str = "", members: tuple[str, ...] = ()
    ) -> Iterator[tuple[int, Record]]:
        if not url:
            yield from enumerate(row.record for row in find_splits(self.config.source)[split].rows())
            return
        with _open_remote(url) as file:
            rows = read_sources(open_stream(file, url, url, only=members), {}, labelled=True)
            yield from enumerate(row.record for row in checked(rows, f"{url}/{members[0]}"))


def _open_remote(url: str) -> Any:
    """A file that fetches only the ranges that are read."""
    import fsspec
    from aiohttp import ClientError

    try:
        return fsspec.filesystem("http", client_kwargs={"trust_env": True}).open(url, cache_type="readahead")
    except (OSError, ClientError) as error:
        raise InputError(f"Could not reach {url}. Check the network, or give a local copy as `source`.") from error
