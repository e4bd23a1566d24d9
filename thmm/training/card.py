"""The model card."""

from collections.abc import Mapping
from typing import Any

from huggingface_hub import EvalResult, ModelCardData

from .. import __version__
from ..modeling_thmm import THMMModel
from .corpus import EXAMPLE_NOTE, Corpus

_FIGURES = {
    "macro_f1": "Macro-F1",
    "micro_f1": "Micro-F1",
    "micro_precision": "Micro precision",
    "micro_recall": "Micro recall",
    "top1_accuracy": "Top-1 accuracy",
}
_USAGE = """```python
from transformers import pipeline

classify = pipeline("patent-classification", model="{name}", trust_remote_code=True)
classify({{"title": "Battery pack", "abstract": "A cooling plate lies between the cells."}})
```

The result is a list of `{{"label", "score", "title"}}`, ancestors included. `threshold=` and `top_k=` change how many
labels are given. `AutoModel` and `AutoProcessor` load it too; it needs only torch and transformers."""


def model_card(
    name: str,
    model: THMMModel,
    corpus: Corpus,
    options: Mapping[str, Any],
    results: Mapping[str, Any],
    base: str | None,
) -> str:
    """`base` is the encoder's Hub id, if it has one."""
    config = model.config
    scheme = "its own taxonomy" if config.scheme == "custom" else "CPC or IPC"
    if config.scheme_version:
        scheme += f" (titles from the CPC Title List {config.scheme_version}, by the EPO and the USPTO)"
    sizes = ", ".join(f"{len(split):,} {split_name}" for split_name, split in corpus.splits.items())
    data = f"Trained on {corpus.name}: {sizes}." if sizes else f"Made from the descriptions in {corpus.name} alone."
    if corpus.name == EXAMPLE_NOTE:
        data += " The results say nothing about real patents."
    if patents := config.sizes.get("memory"):
        data += f" The weights hold the id, the title, the labels and a vector of {patents:,} training patents."
    if "lexical" in config.signals:
        data += " They hold a hash of each word in the training text, from which a guessed word can be confirmed."
    sections = [
        f"---\n{_metadata(name, corpus, results, base).to_yaml()}\n---",
        f"# {name}",
        f"Reads a patent's {', '.join(config.fields)} and places it among {len(corpus.taxonomy):,} labels of {scheme}. "
        f"Trained with thmm {__version__}, after Pujari et al., *Evaluating Neural Multi-Field Document "
        "Representations for Patent Classification* (BIR 2022).",
        f"## Usage\n\n{_USAGE.format(name=name)}",
        f"## Data\n\n{data}",
        f"## Results\n\n{_results(results)}",
        f"## Settings\n\n{_table(('option', 'value'), {f'`{key}`': f'`{value}`' for key, value in options.items()})}",
    ]
    return "\n\n".join(sections) + "\n"


def _metadata(name: str, corpus: Corpus, results: Mapping[str, Any], base: str | None) -> ModelCardData:
    figures = [
        EvalResult(
            task_type="text-classification",
            task_name="Hierarchical patent classification",
            dataset_type="synthetic-example" if corpus.name == EXAMPLE_NOTE else corpus.name,
            dataset_name=corpus.name,
            dataset_split=results["split"],
            metric_type=key,
            metric_name=title,
            metric_value=round(results[key], 4),
        )
        for key, title in _FIGURES.items()
        if key in results
    ]
    return ModelCardData(
        model_name=name.rpartition("/")[2],
        library_name="transformers",
        pipeline_tag="text-classification",
        tags=["thmm", "patent-classification", "multi-label"],
        base_model=base,
        eval_results=figures or None,
    )


def _results(results: Mapping[str, Any]) -> str:
    if not results["rows"]:
        return "Not measured, and the scores are not calibrated: there were no labelled patents."
    table = _table(("measure", "%"), {title: f"{100 * results[key]:.1f}" for key, title in _FIGURES.items()})
    return (
        f"On {results['rows']:,} patents ({results['split']}), over {results['labels']:,} labels: "
        f"{results['label_set']}. {results.get('note', '')}".rstrip()
        + f"\n\n{table}"
    )


def _table(header: tuple[str, str], rows: Mapping[str, str]) -> str:
    return "\n".join(f"| {left} | {right} |" for left, right in [header, ("---", "---"), *rows.items()])
