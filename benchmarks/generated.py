"""Generated data in the shape of USPTO-70k. It has the real thing's rows, fields and labels, and no meaning."""

import json
from itertools import product
from pathlib import Path

import numpy as np
import torch
from transformers import BertConfig, BertModel, BertTokenizer

from thmm.dataset_builder.records import FIELDS
from thmm.dataset_builder.uspto70k import SIZES
from thmm.loading import quietly
from thmm.taxonomy_thmm import Taxonomy

_SYLLABLES = ["".join(letters) for letters in product("bdfgklmnprtv", "aeiou")]
_VOCABULARY = np.array(["".join(word) for word in product(_SYLLABLES, repeat=3)], dtype=object)  # 216,000 words
_KNOWN_TO_THE_ENCODER = 30_000
_FIELD_ENDS = np.cumsum([8, 112, 200, 200, 80, 400])  # in words


def paper_taxonomy() -> Taxonomy:
    """9 sections, 128 classes and 630 subclasses."""
    sections = list("ABCDEFGHY")
    classes = [f"{sections[i % 9]}{i // 9 + 1:02}" for i in range(128)]
    subclasses = [classes[i % 128] + "BCDFG"[i // 128] for i in range(630)]
    parents = {code: code[0] for code in classes} | {code: code[:3] for code in subclasses}
    return Taxonomy.from_parents(dict.fromkeys(sections) | parents)


def write_corpus(folder: Path, share: float) -> dict[str, int]:
    """That share of USPTO-70k's patents, and the size of each split. A tenth of a patent's words go with its labels."""
    taxonomy, random = paper_taxonomy(), np.random.default_rng(0)
    leaves, length = [taxonomy.labels[leaf] for leaf in taxonomy.leaves], _FIELD_ENDS[-1]
    topics = random.integers(1000, _KNOWN_TO_THE_ENCODER, (len(leaves), 200))
    sizes = {split: int(share * size) for split, size in SIZES.items()}
    folder.mkdir()
    for split, size in sizes.items():
        with (folder / f"{split}.jsonl").open("w") as file:
            for row in range(size):
                labels = sorted({row % len(leaves), *_zipf(random, len(leaves), 1)})
                topical = random.choice(topics[labels].ravel(), length)
                words = np.where(random.random(length) < 0.1, topical, _zipf(random, len(_VOCABULARY), length))
                texts = dict(zip(FIELDS, map(" ".join, np.split(_VOCABULARY[words], _FIELD_ENDS[:-1])), strict=True))
                record = {"patent_id": f"{split}{row}", **texts, "labels": [leaves[label] for label in labels]}
                file.write(json.dumps(record) + "\n")
    return sizes


def _zipf(random: np.random.Generator, choices: int, count: int) -> np.ndarray:
    return (choices ** random.random(count)).astype(int) - 1


def write_encoder(folder: Path) -> Path:
    """As wide as MiniLM, with no layers: its vectors are means of random word vectors, and cost next to nothing."""
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *_VOCABULARY[:_KNOWN_TO_THE_ENCODER]]
    torch.manual_seed(0)
    with quietly():
        BertTokenizer({token: i for i, token in enumerate(tokens)}).save_pretrained(folder)
        BertModel(BertConfig(vocab_size=len(tokens), hidden_size=384, num_hidden_layers=0)).save_pretrained(folder)
    return folder
