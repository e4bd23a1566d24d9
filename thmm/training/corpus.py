"""The splits, the taxonomy and the labels' meanings, checked before any expensive work."""

import json
import logging
import random
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from datasets import Dataset

from ..dataset_builder.columns import parse_columns
from ..dataset_builder.errors import InputError
from ..dataset_builder.records import FIELDS
from ..dataset_builder.splits import is_part_of, is_uspto70k, load_splits
from ..labelled import Labelled
from ..schemes import cpc, custom
from ..taxonomy_thmm import Taxonomy
from ..titles import DEFAULT_VERSION, load_titles
from .settings import Settings

logger = logging.getLogger(__name__)

EXAMPLE = Path(__file__).parents[1] / "example"
EXAMPLE_NOTE = "the bundled example (synthetic and model-written)"
FEW_ROWS = 2000  # under this, a tenth of the rows is too little to fit the fusion on, so training cross-validates
ROWS_FOR_A_TEST_SPLIT = 500
MAX_LABELS = 20_000


@dataclass
class Passage:
    """Text that says what a label means."""

    code: str
    owner: int
    title: str  # for the encoder
    words: str  # for the word match: the title and whatever elaborates it


@dataclass
class Corpus:
    name: str
    splits: dict[str, Labelled]  # empty for a taxonomy alone
    taxonomy: Taxonomy
    scheme: str
    titles: list[str]
    passages: list[Passage]
    scheme_version: str | None = None
    fields: list[str] = field(default_factory=list)

    @property
    def digest(self) -> str:
        """Changes when the data does. The readers' cache files are named after their content."""
        files = [Path(file["filename"]).name for split in self.splits.values() for file in split.data.cache_files]
        return repr((files, self.taxonomy.labels, self.taxonomy.parents, self.passages))


def load_corpus(settings: Settings, seed: int, can_cross_validate: bool = False) -> Corpus:
    categories = custom.from_table(settings.taxonomy) if settings.taxonomy else None
    source = settings.dataset or (None if categories else EXAMPLE)
    if source and settings.taxonomy and is_part_of(source, Path(settings.taxonomy)):
        raise InputError(
            f"{settings.taxonomy} lies in {source}, where its rows would be read as patents. "
            "Move it out, or give the file of patents as --dataset."
        )
    data = load_splits(source, parse_columns(settings.column)) if source else {}
    if source and "train" not in data:
        raise InputError(f"{source} has no train split, only {', '.join(data)}. Add one, or give a single file.")
    origin = str(source or settings.taxonomy)
    name = EXAMPLE_NOTE if Path(origin).resolve() == EXAMPLE.resolve() else public_name(origin)

    written = [label for split in data.values() for labels in split["labels"] for label in labels]
    if categories is None and not cpc.look_like_symbols(written):
        categories = custom.from_paths(written)
        logger.info(f"The labels are not CPC codes, so they are read as a taxonomy of {len(categories.by_label)}.")
    if categories is None:
        corpus = _cpc_corpus(name, data, settings, seed, can_cross_validate)
    else:
        if settings.titles not in (None, "none") or settings.level != Settings.level or settings.whole_scheme:
            logger.warning("--titles, --level and --whole_scheme are for CPC and IPC, and have no effect here.")
        corpus = _custom_corpus(name, data, categories, seed, can_cross_validate)
    if not 0 < len(corpus.taxonomy) <= MAX_LABELS:
        raise InputError(
            f"{name} has {len(corpus.taxonomy):,} labels, and a model takes from 1 to {MAX_LABELS:,}. "
            "Check that the label column is the right one; --column labels=HEADER names it."
        )
    corpus.fields = _fields(settings, corpus)
    return corpus


def public_name(source: str) -> str:
    """A model's card names its data and its encoder, but not the folders that they were kept in."""
    return Path(source).resolve().name if Path(source).exists() else source


def _split(splits: dict[str, Labelled], seed: int, can_cross_validate: bool) -> dict[str, Labelled]:
    """Take from train, with the seed, a tenth for each split that is needed and missing."""
    if not splits:
        return splits
    if len(splits["train"]) < 2:
        raise InputError("There is only one patent to train on. Add more, or give --taxonomy without --dataset.")
    if "validation" in splits:
        return splits
    originals = splits["train"].originals()
    distinct = list(dict.fromkeys(originals))
    size = len(distinct)
    if size < len(originals):
        logger.info(f"{len(originals) - size:,} training patents repeat another's text, and stay with it in any split.")
    missing = ["test"] if splits.keys() == {"train"} and size >= ROWS_FOR_A_TEST_SPLIT else []
    if len(originals) >= FEW_ROWS or not can_cross_validate:
        missing.append("validation")
    if not missing:
        return splits
    order, tenth = random.Random(seed).sample(distinct, size), max(1, size // 10)
    held = {row: name for i, name in enumerate(missing) for row in order[i * tenth : (i + 1) * tenth]}
    logger.info(f"Held out {tenth:,} patents each for: {', '.join(missing)} (seed {seed}).")
    parts: dict[str, list[int]] = {name: [] for name in ("train", *missing)}
    for row, original in enumerate(originals):
        parts[held.get(original, "train")].append(row)
    return splits | {name: splits["train"].subset(rows) for name, rows in parts.items()}


def _cpc_corpus(name: str, data: dict[str, Dataset], settings: Settings, seed: int, can_cross_validate: bool) -> Corpus:
    depth = cpc.LEVELS.index(settings.level) + 1
    read = {
        split: Labelled.read(rows, lambda record, place: cpc.labels_of(record, depth, place), True, split != "test")
        for split, rows in data.items()
    }
    splits = _split(read, seed, can_cross_validate)
    labels = {label for labels in splits["train"].labels for label in labels}
    if settings.level == "main_group" and not any("/" in label for label in labels):
        raise InputError(f"--level main_group needs full symbols such as H04L 9/32, and {name} has none.")
    if depth > 2 and all(len(cpc.path_of(label)) <= 2 for label in labels):
        logger.warning(
            f"Labels such as {max(labels)} are read as CPC sections and classes. If they are your own codes, "
            "give --taxonomy."
        )

    version, titles = _cpc_titles(settings)
    if settings.whole_scheme:
        if not titles or "titles" not in settings.signals:
            raise InputError("--whole_scheme needs --titles and the titles signal, which alone know the other places.")
        deepest = max(len(cpc.path_of(label)) for label in labels)
        labels |= {label for code in titles for label in cpc.path_of(code)[:deepest]}
    taxonomy = Taxonomy.from_parents(cpc.parents_of(labels))
    names = [titles.get(label, "") for label in taxonomy.labels]
    return Corpus(name, splits, taxonomy, "cpc", names, _cpc_passages(taxonomy, titles), version)


def _cpc_titles(settings: Settings) -> tuple[str | None, dict[str, str]]:
    if settings.titles == "none":
        return None, {}
    if settings.titles:
        found = load_titles(settings.titles)
        return found.version, found.titles
    if not settings.dataset:
        return None, json.loads((EXAMPLE / "titles.json").read_text(encoding="utf-8"))
    if is_uspto70k(settings.dataset):
        try:
            found = load_titles(DEFAULT_VERSION)
            return found.version, found.titles
        except InputError as error:
            logger.warning(error)
    logger.warning(
        "Training without the CPC titles: labels will have none, and rare ones are found less often. "
        f"Add --titles {DEFAULT_VERSION} to download them, or --titles with the path of the Title List's zip."
    )
    return None, {}


def _cpc_passages(taxonomy: Taxonomy, titles: dict[str, str]) -> list[Passage]:
    """One for each place down to the main groups, owned by its nearest label. Subgroups add their words."""
    words: dict[tuple[str, ...], list[str]] = {}
    for code, title in titles.items():
        if title and (path := cpc.path_of(code)) and path[0] in taxonomy.index:
            words.setdefault(path, []).append(title)
    passages = []
    for path, texts in words.items():
        owner = next(taxonomy.index[code] for code in path[::-1] if code in taxonomy.index)
        context = [titles.get(path[2], "")] if len(path) == len(cpc.LEVELS) else []
        passages.append(Passage(path[-1], owner, texts[0].lower(), " ".join(texts + context)))
    return passages


def _custom_corpus(
    name: str, data: dict[str, Dataset], categories: custom.Categories, seed: int, can_cross_validate: bool
) -> Corpus:
    read = {
        split: Labelled.read(
            rows, lambda row, place: categories.labels_of(row["labels"], place), False, split != "test"
        )
        for split, rows in data.items()
    }
    if read and not any(read["train"].labels):
        raise InputError(f"No training patent in {name} has a label. --column labels=HEADER names the label column.")
    if read and (blank := sum(not labels for labels in read["train"].data["labels"])):
        logger.warning(
            f"{blank:,} of {len(read['train']):,} training patents have an empty label cell, and are learnt as being "
            "in no category. If they are only not labelled yet, remove those rows: they teach the model to miss labels."
        )
    if can_cross_validate and read.keys() == {"train"} and not _can_be_learned_from(read["train"]):
        logger.warning(
            f"{name} has too few examples to learn from, so the model uses the categories' names and descriptions "
            "alone. It takes a category with two patents in it and two outside it; ten each are better."
        )
        read = {}
    taxonomy = Taxonomy.from_parents({label: category.parent for label, category in categories.by_label.items()})
    passages = []
    for owner, label in enumerate(taxonomy.labels):
        path = categories.path(label)
        named = ", ".join(category.title for category in path[::-1])
        text = f"{named}: {path[-1].description}" if path[-1].description else named
        passages.append(Passage(label, owner, text, text))
    titles = [categories.by_label[label].title for label in taxonomy.labels]
    return Corpus(name, _split(read, seed, can_cross_validate), taxonomy, "custom", titles, passages)


def _can_be_learned_from(train: Labelled) -> bool:
    counts = Counter(label for labels in train.labels for label in labels)
    return any(2 <= count <= len(train) - 2 for count in counts.values())


def _fields(settings: Settings, corpus: Corpus) -> list[str]:
    if not corpus.splits:
        return settings.fields or ["title+abstract", "claims"]
    train = corpus.splits["train"]
    filled = [name for name in FIELDS if train.share_with(name) >= 0.01]
    for name in settings.fields:
        if not train.share_with(name):
            raise InputError(
                f"--fields {name}: no training patent has text there. {corpus.name} has {', '.join(filled)}."
            )
    return settings.fields or filled
