"""The models and the patents that speed.py measures on."""

import argparse
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from thmm.dataset_builder.records import Record
from thmm.evaluation import read_split
from thmm.features_thmm import Features
from thmm.labelled import Labelled
from thmm.loading import load_classifier
from thmm.pipeline_thmm import PatentClassificationPipeline
from thmm.training.cache import EmbeddingCache
from thmm.training.corpus import EXAMPLE
from thmm.training.featurise import featurise

from .measuring import Stopwatch, python


class NotGiven(Exception):
    """A row cannot be measured without this."""


@dataclass
class Subject:
    """A model with a split of its data set."""

    classifier: PatentClassificationPipeline
    split: Labelled

    def sample(self, count: int) -> list[Record]:
        """From all through the split, with repeats if it is too small."""
        return self.split.records([i * len(self.split) // count for i in range(count)])

    def features(self) -> Features:
        """Of the whole split, through the cache that training's test results come from."""
        model = self.classifier.model
        cache = EmbeddingCache(model.encoder, model.config.pooling, torch.float32)
        return featurise(self.split, self.classifier.processor, cache, "the split")


@dataclass
class Inputs:
    args: argparse.Namespace
    scratch: Path
    stopwatch: Stopwatch

    def given(self, name: str) -> Any:
        if (value := getattr(self.args, name)) is None:
            raise NotGiven(f"--{name}")
        return value

    @cached_property
    def model(self) -> str:
        if self.args.model:
            return self.args.model
        python("-m", "thmm", "train", "--output_dir", self.scratch / "model")
        return str(self.scratch / "model")

    @cached_property
    def exported(self) -> PatentClassificationPipeline:
        python("-m", "thmm", "export", "--model", self.model, "--output", self.scratch / "export")
        return load_classifier(str(self.scratch / "export"))

    def default(self, device: str = "cpu") -> Subject:
        return self._subject(self.model, self.args.dataset or str(EXAMPLE), device)

    def long(self) -> Subject:
        return self._subject(self.given("long_model"), self.given("long_dataset"))

    def paper(self) -> Subject:
        return self._subject(self.given("paper_model"), self.given("paper_dataset"))

    def _subject(self, model: str, dataset: str, device: str = "cpu") -> Subject:
        classifier = load_classifier(model, device=device)
        return Subject(classifier, read_split(classifier.model.config, dataset, self.args.split))
