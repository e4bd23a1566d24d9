"""What the export, pruning and the fast setting cost in accuracy, on a whole split."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from thmm.dataset_builder.errors import require
from thmm.encoder_thmm import fastest_dtype
from thmm.evaluation import predict, score_logits
from thmm.features_thmm import Features
from thmm.pipeline_thmm import FAST_PRUNE_BELOW, FAST_TOKEN_BUDGET
from thmm.training.cache import EmbeddingCache
from thmm.training.featurise import featurise

from .speed_inputs import Inputs, Subject

Rows = Iterator[tuple[str, ...]]


def export(inputs: Inputs) -> Rows:
    subject = inputs.default()
    classifiers = {"PyTorch": subject.classifier, "exported": inputs.exported}
    return _f1(subject, {name: predict(classifier, subject.split)[0] for name, classifier in classifiers.items()})


def pruning(inputs: Inputs) -> Rows:
    subject = inputs.paper()
    features = _features(subject, torch.float32)
    return _f1(subject, {"exact": _score(subject, features), "pruned": _score(subject, features, FAST_PRUNE_BELOW)})


def fast_curve(inputs: Inputs) -> Rows:
    """Accuracy is that of the best leaf, on embeddings cached as in training. Speed is the pipeline's."""
    subject, budgets = inputs.long(), [None, *(int(FAST_TOKEN_BUDGET * factor) for factor in (2, 1, 0.5))]
    patents = subject.sample(32)
    times = inputs.stopwatch.race(*(partial(subject.classifier, patents, token_budget=budget) for budget in budgets))
    points = []
    for budget, seconds in zip(budgets, times, strict=True):
        logits = _score(subject, _features(subject, fastest_dtype(torch.device("cpu")), budget))
        name = "full" if budget is None else f"{budget}" + " (fast)" * (budget == FAST_TOKEN_BUDGET)
        points.append((name, times[0] / seconds, 100 * _figures(subject, logits)["top1_accuracy"]))
        yield name, f"{points[-1][1]:.1f}×", f"{points[-1][2]:.1f}"
    if inputs.args.plot:
        _plot(points, len(subject.split), inputs.args.plot)


def _features(subject: Subject, dtype: torch.dtype, token_budget: int | None = None) -> Features:
    model, processor = subject.classifier.model, copy.copy(subject.classifier.processor)
    processor.token_budget = token_budget or processor.token_budget
    return featurise(subject.split, processor, EmbeddingCache(model.encoder, model.config.pooling, dtype), "the split")


@torch.no_grad()
def _score(subject: Subject, features: Features, prune_below: float = 0.0) -> Tensor:
    batches = torch.arange(len(features)).split(256)
    return torch.cat([subject.classifier.model.score(features[rows], prune_below) for rows in batches])


def _figures(subject: Subject, logits: Tensor) -> dict[str, float]:
    config = subject.classifier.model.config
    return score_logits(config, logits, subject.split.truth(config.taxonomy))


def _f1(subject: Subject, logits: Mapping[str, Tensor]) -> Rows:
    for name, values in logits.items():
        figures = _figures(subject, values)
        yield name, f"{len(values):,}", f"{100 * figures['macro_f1']:.2f}", f"{100 * figures['micro_f1']:.2f}"


def _plot(points: Sequence[tuple[str, float, float]], patents: int, path: Path) -> None:
    figure = require("matplotlib.figure", "benchmarks").Figure(figsize=(5.5, 3), layout="constrained")
    axes = figure.subplots()
    _, speeds, accuracies = zip(*points, strict=True)
    axes.plot(speeds, accuracies, "o-")
    for name, speed, accuracy in points:
        axes.annotate(name, (speed, accuracy), (5, 6), textcoords="offset points")
    axes.set(xlabel="Speed, as a multiple of the full setting's", ylabel=f"Accuracy on {patents:,} patents (%)")
    axes.set_title("Tokens read of each patent", loc="left", fontsize="medium")
    axes.margins(0.12, 0.3)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=130)
