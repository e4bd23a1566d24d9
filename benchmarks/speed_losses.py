"""What the export, pruning and the fast setting cost in accuracy, on a whole split."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from thmm.dataset_builder.errors import require
from thmm.encoder_thmm import fastest_dtype
from thmm.evaluation import predict, score_logits
from thmm.features_thmm import Features
from thmm.pipeline_thmm import FAST_PRUNE_BELOW
from thmm.training.cache import EmbeddingCache
from thmm.training.featurise import features_of

from .speed_inputs import Inputs, Subject

Rows = Iterator[tuple[str, ...]]


def export(inputs: Inputs) -> Rows:
    subject = inputs.default()
    classifiers = {"PyTorch": subject.classifier, "exported": inputs.exported}
    return _f1(subject, {name: predict(classifier, subject.split)[0] for name, classifier in classifiers.items()})


def pruning(inputs: Inputs) -> Rows:
    subject = inputs.paper()
    features = subject.features()
    return _f1(subject, {"exact": _score(subject, features), "pruned": _score(subject, features, FAST_PRUNE_BELOW)})


def fast_curve(inputs: Inputs) -> Rows:
    """The accuracy of the best leaf, as more and more patents are read in full after the glance.

    Full readings come from the float32 cache. A sample times the two passes, and the split gives the share read again.
    """
    subject, dtype = inputs.long(), fastest_dtype(torch.device("cpu"))
    classifier, patents, chosen = subject.classifier, subject.sample(24), subject.classifier.doubt_below

    def fast(doubt_below: float) -> None:
        classifier.doubt_below = doubt_below
        classifier(patents, fast=True)

    slow, glance, both = inputs.stopwatch.race(partial(classifier, patents), partial(fast, 0), partial(fast, 2))
    in_full = _score(subject, subject.features())
    batches = [classifier.processor(batch, glance=True) for batch in subject.split.batches()]
    cache = EmbeddingCache(classifier.model.encoder, classifier.model.config.pooling, dtype)
    glimpsed = _score(subject, Features.joined([features_of(batch, cache) for batch in batches]))
    best = glimpsed[:, classifier.model.config.taxonomy.leaves].amax(1).sigmoid()
    glanced = torch.cat([batch["glanced"] for batch in batches])

    points = [("full", 1.0, 100 * _figures(subject, in_full)["top1_accuracy"])]
    yield "the full setting", "", "1.0×", f"{points[0][2]:.1f}"
    for doubt_below in sorted({0, 0.45, chosen, 0.65, 0.8}, reverse=True):
        again = glanced & (best < doubt_below)
        speed = slow / (glance + (both - glance) * float(again.sum() / glanced.sum()))
        accuracy = 100 * _figures(subject, torch.where(again[:, None], in_full, glimpsed))["top1_accuracy"]
        points.append((f"{doubt_below}" + " (fast)" * (doubt_below == chosen), speed, accuracy))
        yield points[-1][0], f"{again.float().mean():.0%}", f"{speed:.1f}×", f"{accuracy:.1f}"
    if inputs.args.plot:
        _plot(points, len(subject.split), inputs.args.plot)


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
    axes.set_title("A patent is read in full if a glance scores it under...", loc="left", fontsize="medium")
    axes.margins(0.12, 0.3)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=130)
