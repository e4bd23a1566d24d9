"""Writes a copy of a model with an int8 ONNX encoder, and checks the copy against the original."""

import logging
import shutil
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F

from .dataset_builder.atomic import atomic_folder
from .dataset_builder.errors import InputError
from .dataset_builder.reading import read_rows
from .dataset_builder.records import FIELDS, Record
from .dataset_builder.splits import find_splits, local_path
from .decisions_thmm import decide
from .features_thmm import Features
from .loading import load_classifier, load_config, quietly
from .onnx_encoder import FILE, write_onnx
from .pipeline_thmm import PatentClassificationPipeline
from .publishing import model_files

logger = logging.getLogger(__name__)

CHECKED_PATENTS = 200
_EXAMPLE = Path(__file__).parent / "example" / "train.jsonl"
_BROKEN_COSINE = 0.9  # rounding to int8 does not turn a vector this far
_DOUBTFUL_AGREEMENT = 0.9

_CARD = """---
tags: [patents, thmm, onnx]
---

# {name}

A patent classifier with {labels:,} labels: the int8 ONNX export of the thmm model `{source}`, for CPUs.
That model's card tells its training data, its accuracy and its limits.

```
thmm classify --model {name} FILE
```

It needs thmm with the `onnx` extra. transformers' `AutoModel` and `pipeline` cannot open it.

{agreement}
"""


@dataclass
class Agreement:
    """How close an export is to its model."""

    patents: int
    labels: float  # the F1 of the export's labels, with the model's as the truth
    best_label: float  # the share of patents with the same best leaf
    score_gap: float  # the largest difference in any score
    cosine: float  # the mean between the two vectors of a field

    def __str__(self) -> str:
        return (
            f"Agreement with the PyTorch model on {self.patents:,} patents: {self.labels:.1%} of the decided labels, "
            f"{self.best_label:.1%} of the best labels; scores differ by {self.score_gap:.3f} at most; "
            f"the embeddings' cosine is {self.cosine:.4f}."
        )


def export(
    name: str,
    output: str | Path,
    dataset: str | None = None,
    columns: Mapping[str, str] | None = None,
    overwrite: bool = False,
) -> Agreement:
    """Write the model `name` to the folder `output`, and check it on `dataset` or on the bundled example."""
    output = Path(output)
    if load_config(name).exported:
        raise InputError(f"{name} is an export already. Give --model the folder that `thmm train` wrote.")
    _check_output(output, overwrite)
    patents = _sample(dataset or _EXAMPLE, columns)
    original = load_classifier(name, device="cpu")
    with atomic_folder(output) as folder:
        logger.info("Converting the encoder")
        write_onnx(original.model.encoder, original.processor.window, folder / FILE)
        _write_rest(original, folder)
        logger.info(f"Checking it on {len(patents):,} patents of {dataset or 'the bundled example'}")
        agreement = compare(original, load_classifier(str(folder)), patents)
        if not agreement.cosine >= _BROKEN_COSINE:
            raise InputError(f"This encoder does not survive int8, so nothing was written. {agreement}")
        source = Path(name).resolve().name if Path(name).exists() else name
        labels = len(original.model.config.labels)
        card = _CARD.format(name=output.resolve().name, labels=labels, source=source, agreement=agreement)
        (folder / "README.md").write_text(card, encoding="utf-8")
    if agreement.labels < _DOUBTFUL_AGREEMENT:
        logger.warning("The export often decides otherwise. Compare the two with `thmm evaluate` before relying on it.")
    return agreement


def compare(
    original: PatentClassificationPipeline, exported: PatentClassificationPipeline, patents: Sequence[Record]
) -> Agreement:
    config = original.model.config
    (features, logits), (new_features, new_logits) = _run(original, patents), _run(exported, patents)
    decided, new_decided = (
        {(row, node) for row, nodes in enumerate(decide(config, values)) for node in nodes}
        for values in (logits, new_logits)
    )
    best, new_best = (values[:, config.taxonomy.leaves].argmax(1) for values in (logits, new_logits))
    return Agreement(
        patents=len(patents),
        labels=1 - len(decided ^ new_decided) / max(1, len(decided) + len(new_decided)),
        best_label=float((best == new_best).float().mean()),
        score_gap=float((logits.sigmoid() - new_logits.sigmoid()).abs().max()),
        cosine=float(F.cosine_similarity(features.fields, new_features.fields, dim=-1)[features.present].mean()),
    )


@torch.no_grad()
def _run(classifier: PatentClassificationPipeline, patents: Sequence[Record]) -> tuple[Features, Tensor]:
    with warnings.catch_warnings(action="ignore"):  # patents that lack the model's fields serve as well for this
        features = classifier.model.features(**classifier.processor(patents))
    return features, classifier.model.score(features)


def _check_output(output: Path, overwrite: bool) -> None:
    """Only an earlier export, with nothing added to it, is ever replaced."""
    if not output.exists() or (output.is_dir() and not any(output.iterdir())):
        return
    if not (output / FILE).exists() or set(output.iterdir()) != set(model_files(output)):
        raise InputError(f"{output} exists and holds more than an export. Give a new or empty folder as --output.")
    if not overwrite:
        raise InputError(f"{output} already holds an export. Choose another --output, or add --overwrite.")


def _sample(dataset: str | Path, columns: Mapping[str, str] | None) -> list[Record]:
    """The first patents that have text. Files need no labels."""
    path = local_path(dataset)
    rows = read_rows([str(path)], columns) if path else next(iter(find_splits(dataset, columns).values())).rows()
    records = (row.record for row in rows if not row.error and any(row.record[field] for field in FIELDS))
    if patents := list(islice(records, CHECKED_PATENTS)):
        return patents
    raise InputError(f"{dataset} has no patent to check the export on. Check its columns, or leave out --dataset.")


def _write_rest(original: PatentClassificationPipeline, folder: Path) -> None:
    model = original.model
    weights = {name: values for name, values in model.state_dict().items() if not name.startswith("encoder.")}
    model.config.exported = True
    with quietly():
        original.save_pretrained(folder, state_dict=weights)
    for file in folder.glob("*.safetensors"):
        shutil.copymode(folder / "config.json", file)  # safetensors keeps its files from other users
