"""Builds a model for a corpus and fits its parts in turn: heads, signals, then the fusion and the thresholds."""

import copy
import logging
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor
from transformers import TrainingArguments, set_seed

from ..configuration_thmm import THMMConfig
from ..decisions_thmm import parse_threshold
from ..features_thmm import Features
from ..labelled import Labelled
from ..modeling_thmm import THMMModel
from ..processing_thmm import THMMProcessor
from ..signals_thmm import Lexical, Memory, Titles
from .cache import EmbeddingCache
from .calibration import UNTRAINED_THRESHOLD, Evidence, assume_untrained, calibrate, gather_evidence
from .corpus import FEW_ROWS, Corpus, public_name
from .encoders import Encoder
from .featurise import featurise, one_field_each
from .settings import Settings, max_lengths
from .signals import fit_lexical, fit_memory, fit_titles
from .title_tuning import OnTitles, tuning_arguments
from .trainer import OnEmbeddings, OnText, fit, fit_fold

logger = logging.getLogger(__name__)

FOLDS = 5
_ROWS_TO_STANDARDISE_ON = 512  # before fine-tuning, which moves the embeddings anyway
_TITLE_TOKENS = 128
_TITLE_LOG_WEIGHT = -0.5  # of the title field: where large data sets take it, and few patents cannot


def is_calibrated(settings: Settings) -> bool:
    return bool(settings.signals) or settings.heads == "trunk"


def can_cross_validate(settings: Settings) -> bool:
    """An encoder that has been trained on a patent cannot be asked about it as if it were new."""
    return (
        is_calibrated(settings) and settings.freeze_encoder and not (settings.first_stage or settings.preset == "tuned")
    )


def build(settings: Settings, corpus: Corpus, encoder: Encoder) -> tuple[THMMModel, THMMProcessor]:
    train, taxonomy = corpus.splits.get("train"), corpus.taxonomy
    signals = [name for name in settings.signals if name != "titles" or corpus.passages] if train else ["titles"]
    threshold = parse_threshold(settings.threshold)
    config = THMMConfig(
        encoder_config=encoder.model.config,
        pooling=settings.pooling or encoder.pooling or ("cls" if settings.preset == "paper" else "mean"),
        fields=corpus.fields,
        aggregation=settings.aggregation,
        field_dropout=settings.field_dropout,
        heads=settings.heads if train else "none",
        head_width=settings.head_width or (1024 if settings.heads == "trunk" else 256),
        head_dropout=0.5 if settings.heads == "trunk" else 0.25,
        signals=signals,
        calibrated=bool(train) and is_calibrated(settings),
        scheme=corpus.scheme,
        scheme_version=corpus.scheme_version,
        id2label=dict(enumerate(taxonomy.labels)),
        parents=taxonomy.parents,
        titles=corpus.titles,
        label_counts=train.truth(taxonomy).sum(0).tolist() if train else [0] * len(taxonomy),
        threshold=threshold if train or isinstance(threshold, float) else UNTRAINED_THRESHOLD,
        always_labelled=bool(train and all(train.labels)),
        problem_type="multi_label_classification",
    )
    if corpus.scheme == "custom" and "titles" in signals:  # in CPC, having no example says that a place is rare
        config.described_below = _described_below([config.label_counts[leaf] for leaf in taxonomy.leaves])
    config.encoder_config.name_or_path = public_name(settings.encoder)
    model = THMMModel(config)
    model.encoder.load_state_dict(encoder.model.state_dict())
    processor = THMMProcessor(
        encoder.tokenizer,
        fields=corpus.fields,
        max_lengths=max_lengths(settings, corpus.fields),
        window=min(settings.window, encoder.max_tokens),
        token_budget=settings.token_budget,
        words=bool({"titles", "lexical"} & set(signals)),
    )
    return model.eval(), processor


def _described_below(counts: list[int]) -> int:
    """Held out, a category's only example leaves it with none. Many such cases would teach the fusion nonsense."""
    if 4 * counts.count(1) > sum(count > 0 for count in counts):
        return 2
    return int(0 in counts)


@dataclass
class Examples:
    """A split with its features."""

    split: Labelled
    features: Features
    truth: Tensor

    def __getitem__(self, rows: Tensor) -> "Examples":
        return Examples(self.split.subset(rows.tolist()), self.features[rows], self.truth[rows])


@dataclass
class Fitting:
    model: THMMModel
    processor: THMMProcessor
    corpus: Corpus
    settings: Settings
    args: TrainingArguments
    folder: Path  # for checkpoints

    def run(self) -> tuple[Tensor, Tensor] | None:
        """Returns the logits and the truth of the held-out patents, if there are any."""
        model, splits = self.model, self.corpus.splits
        if splits and self.settings.preset == "tuned":
            logger.info("Tuning the encoder against the labels' titles")
            module, args = OnTitles(model, self.processor, self.corpus), tuning_arguments(self.args, self.settings)
            fit(model, module, len(module.truth), args, self.folder / "titles", self.settings.patience)
        if splits and not self.settings.freeze_encoder:
            self._fine_tune()
        cache = self.cache()
        if "titles" in model.signals:
            self._read_titles(cache)
        if not splits:
            assert model.described is not None
            assume_untrained(model.described)
            return None

        validation = [self.examples("validation", cache)] if "validation" in splits else []
        needs_train = self.settings.freeze_encoder or {"memory", "lexical"} & set(model.signals)
        train = self.examples("train", cache) if needs_train else None
        held_out = [(model, part) for part in validation]
        if train and self.settings.freeze_encoder:
            held_out += self._train_heads(train, validation)
        if train:
            self._fit_signals(model, train)
        return self._calibrate(held_out)

    @torch.no_grad()
    def test(self) -> tuple[Tensor, Tensor, Tensor]:
        """The logits and the truth of the test patents, and whether each has text."""
        model, test = self.model.eval(), self.examples("test", self.cache(exact=True))
        parts = (test.features[rows].to(model.device) for rows in torch.arange(len(test.truth)).split(256))
        return torch.cat([model.score(part).cpu() for part in parts]), test.truth, test.features.present.any(1)

    def cache(self, exact: bool = False) -> EmbeddingCache:
        """`exact` embeds as classifying does, in float32 on a CPU, so that test results can be reproduced."""
        dtype = torch.bfloat16 if self.args.bf16 and not (exact and self.args.device.type == "cpu") else torch.float32
        return EmbeddingCache(self.model.encoder, self.model.config.pooling, dtype, self.settings.cache_dir)

    def examples(self, name: str, cache: EmbeddingCache) -> Examples:
        split = self.corpus.splits[name]
        return Examples(split, featurise(split, self.processor, cache, name), split.truth(self.corpus.taxonomy))

    def _start(self, model: THMMModel, features: Features, truth: Tensor) -> None:
        # The paper's [CLS] vectors go to the heads as they are. Means of tokens are too small and alike for that.
        if self.settings.preset != "paper" or model.config.pooling == "mean":
            model.mixer.standardise_on(features)
        if model.config.aggregation == "weighted" and "title" in model.config.fields:
            model.mixer.log_weights.data[model.config.fields.index("title")] = _TITLE_LOG_WEIGHT
        model.heads.start_from((truth.sum(0) + 0.5) / (len(truth) + 1))  # type: ignore[union-attr, operator]
        set_seed(self.args.seed)

    def _fine_tune(self) -> None:
        parts = [self.corpus.splits[name] for name in ("train", "validation")]
        truths = [part.truth(self.corpus.taxonomy) for part in parts]
        sample = parts[0].subset(range(0, len(parts[0]), max(1, len(parts[0]) // _ROWS_TO_STANDARDISE_ON)))
        self._start(self.model, featurise(sample, self.processor, self.cache(), "a sample"), truths[0])
        module, settings = OnText(self.model, self.processor, parts, torch.cat(truths)), self.settings
        fit(
            self.model, module, len(parts[0]), self.args, self.folder, settings.patience, settings.encoder_learning_rate
        )

    def _read_titles(self, cache: EmbeddingCache) -> None:
        passages, titles = self.corpus.passages, self.model.signals["titles"]
        logger.info(f"Reading {len(passages):,} titles")
        vectors = cache.of_windows(self.processor.openings([passage.title for passage in passages], _TITLE_TOKENS))
        assert isinstance(titles, Titles)
        fit_titles(titles, passages, vectors)
        self.model.config.sizes |= titles.sizes()

    def _train_heads(self, train: Examples, validation: list[Examples]) -> list[tuple[THMMModel, Examples]]:
        """Train the heads. With few rows, also train a model without each fold, and return those with their folds."""
        model, args, parts = self.model, self.args, [train, *validation]
        is_folded = can_cross_validate(self.settings) and len(train.truth) < FEW_ROWS
        folds = _folds(train.truth, torch.tensor(train.split.originals()), args.seed) if is_folded else []
        twins = [self._twin() for _ in folds]
        self._start(model, train.features, train.truth)
        module = OnEmbeddings(model, [part.features for part in parts], torch.cat([part.truth for part in parts]))
        epochs = fit(model, module, len(train.truth), args, self.folder, self.settings.patience)
        for number, (twin, fold) in enumerate(zip(twins, folds, strict=True), start=1):
            logger.info(f"Cross-validating: fold {number} of {len(folds)}")
            rest = train[torch.cat([other for other in folds if other is not fold])]
            self._start(twin, rest.features, rest.truth)
            fit_fold(OnEmbeddings(twin, [rest.features], rest.truth), args, self.folder, epochs)
            self._fit_signals(twin, rest)
            twin.config.label_counts = rest.truth.sum(0).tolist()
        return [(twin, train[fold]) for twin, fold in zip(twins, folds, strict=True)]

    def _twin(self) -> THMMModel:
        """A copy of the model that shares the parts that owe nothing to the training patents."""
        shared = [self.model.encoder, *(part for part in self.model.signals.values() if isinstance(part, Titles))]
        return copy.deepcopy(self.model, {id(part): part for part in shared})

    @torch.no_grad()
    def _fit_signals(self, model: THMMModel, train: Examples) -> None:
        features, truth = train.features.to(model.device), train.truth.to(model.device)
        for signal in model.signals.values():
            if isinstance(signal, Lexical):
                fit_lexical(signal, features, truth)
                model.config.sizes |= signal.sizes()
            elif isinstance(signal, Memory):
                pieces = zip(features.fields.split(4096), features.present.split(4096), strict=True)
                directions = torch.cat([model.mixer.direction(*piece) for piece in pieces])
                rows = train.split.data.select_columns(["patent_id", "title"]).to_list()
                names = [[row["patent_id"], row["title"][:120]] for row in rows]
                fit_memory(signal, directions, features, truth, names, self.settings.memory_size)
                model.config.sizes |= signal.sizes()

    def _calibrate(self, held_out: list[tuple[THMMModel, Examples]]) -> tuple[Tensor, Tensor]:
        logger.info(f"Calibrating on {sum(len(part.truth) for _, part in held_out):,} held-out patents")
        whole: list[Evidence] = []
        thinned: list[Evidence] = []
        for judge, part in held_out:
            counts = torch.tensor(judge.config.label_counts)
            whole += gather_evidence(judge, part.features, part.truth, counts)
            if self.model.fusion is not None and self.settings.field_dropout and len(self.corpus.fields) > 1:
                features = one_field_each(part.features, part.split, self.processor, self.args.seed)
                thinned += gather_evidence(judge, features, part.truth, counts)
        return calibrate(self.model, whole, thinned, self.args.seed), torch.cat([part.truth for part in whole]).cpu()


def _folds(truth: Tensor, originals: Tensor, seed: int) -> list[Tensor]:
    """Rows dealt out in the order of their rarest labels, so that every fold has its share of each.

    A copy goes where its original does.
    """
    shuffled = torch.randperm(len(truth), generator=torch.Generator().manual_seed(seed))
    rarest = (truth[shuffled] / truth.sum(0).clamp(min=1)).flip(1).argmax(1)  # on a tie, the deepest
    order = shuffled[rarest.argsort(stable=True)]
    dealt = order[originals[order] == order]
    return [order[torch.isin(originals[order], dealt[fold::FOLDS])] for fold in range(min(FOLDS, len(dealt)))]
