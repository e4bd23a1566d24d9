"""Linear SVMs on tf-idf: the paper's TwistBytes, and a flat one with a tuned threshold."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from tqdm.auto import tqdm

from .configuration_thmm import THMMConfig
from .dataset_builder.errors import InputError, require
from .evaluation import decisions, score_decisions
from .labelled import Labelled
from .processing_thmm import text_of
from .training.corpus import Corpus
from .training.thresholds import operating_points

VOCABULARY = 70_000
ENTER_ABOVE = -0.25
_MARGIN_TO_LOGIT = 5.0  # the threshold search is laid out for logits, which spread about five times as far as margins

Counts = Any  # a SciPy sparse matrix [patents, words]
Decisions = list[list[int]]  # for each patent its labels' positions, ancestors included


def label_config(corpus: Corpus) -> THMMConfig:
    """The labels as a model trained on this corpus would have them, so that the metric treats both alike."""
    taxonomy, train = corpus.taxonomy, corpus.splits["train"]
    return THMMConfig(
        scheme=corpus.scheme,
        id2label=dict(enumerate(taxonomy.labels)),
        parents=taxonomy.parents,
        titles=corpus.titles,
        label_counts=train.truth(taxonomy).sum(0).tolist(),
        always_labelled=all(train.labels),
    )


def twistbytes(corpus: Corpus, fields: Sequence[str], split: Labelled) -> Decisions:
    """Each family of siblings has its own tf-idf and SVMs, fitted on their parent's patents. Walks down the tree."""
    taxonomy, train = corpus.taxonomy, corpus.splits["train"]
    known, new = _count_words(fields, train, split)
    truth = train.truth(taxonomy).numpy()
    entered = np.zeros((len(split), len(taxonomy)), bool)
    for parent, family in tqdm(taxonomy.children.items(), desc="TwistBytes", unit=" families", disable=None):
        examples = truth[:, parent] if parent >= 0 else np.ones(len(train), bool)
        reached = entered[:, parent] if parent >= 0 else _has_text(split, fields)
        if examples.any() and reached.any():
            margins = _margins(known[examples], truth[examples, family], new[reached])
            entered[reached, family] = np.stack(list(margins), 1) > ENTER_ABOVE
    return [row.nonzero()[0].tolist() for row in entered]


def flat_svm(corpus: Corpus, fields: Sequence[str], split: Labelled) -> Decisions:
    """One SVM a label, fitted on all patents. Its threshold is chosen on validation, as a model's `balanced` is."""
    taxonomy, train, validation = corpus.taxonomy, corpus.splits["train"], corpus.splits["validation"]
    known, new = _count_words(fields, train, validation, split)
    margins = _margins(known, train.truth(taxonomy).numpy(), new)
    columns = list(tqdm(margins, desc="SVM", total=len(taxonomy), unit=" labels", disable=None))
    logits = _MARGIN_TO_LOGIT * torch.from_numpy(np.stack(columns, 1)).float()
    held_out, wanted = logits.split([len(validation), len(split)])

    config = label_config(corpus)
    counts = torch.tensor(config.label_counts)
    config.operating_points = operating_points(taxonomy, held_out, validation.truth(taxonomy), counts)
    return decisions(config, wanted, torch.from_numpy(_has_text(split, fields)), "balanced")


BASELINES: dict[str, Callable[[Corpus, Sequence[str], Labelled], Decisions]] = {
    "twistbytes": twistbytes,
    "svm": flat_svm,
}


def score_baseline(name: str, corpus: Corpus) -> dict[str, Any]:
    """Train a baseline on the corpus's fields, and return its figures in the form of test_results.json."""
    about = {"system": name, "dataset": corpus.name, "fields": corpus.fields, "split": "test"}
    if "test" not in corpus.splits:
        about |= {"split": "validation", "note": "There was no test split, so these are the validation patents."}
    split = corpus.splits[str(about["split"])]
    decided = BASELINES[name](corpus, corpus.fields, split)
    return about | score_decisions(label_config(corpus), decided, split.truth(corpus.taxonomy), groups=True)


def _has_text(split: Labelled, fields: Sequence[str]) -> np.ndarray:
    return np.array([bool(text) for text in _texts(fields, split)])


def _texts(fields: Sequence[str], *splits: Labelled) -> Iterator[str]:
    joined = "+".join(fields)
    return (text_of(record, joined) for split in splits for batch in split.batches() for record in batch)


def _count_words(fields: Sequence[str], train: Labelled, *others: Labelled) -> tuple[Counts, Counts]:
    """The word counts of the training patents and of all the others. The text is read once, whatever the tree."""
    text = require("sklearn.feature_extraction.text", "baselines")
    counter = text.CountVectorizer(stop_words="english", dtype=np.float32)
    try:
        known = counter.fit_transform(_texts(fields, train))
    except ValueError as error:
        raise InputError(f"The training patents have no words in {', '.join(fields)} but stop words.") from error
    return known, counter.transform(_texts(fields, *others))


def _margins(known: Counts, truth: np.ndarray, new: Counts) -> Iterator[np.ndarray]:
    """For each column of `truth`, an SVM's decision values for the `new` patents, on tf-idf fitted to the `known`."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.feature_extraction.text import TfidfTransformer
    from sklearn.svm import LinearSVC

    totals = np.asarray(known.sum(0))[0]
    commonest = np.argsort(-totals, kind="stable")[: np.clip(np.count_nonzero(totals), 1, VOCABULARY)]
    words, weighting = np.sort(commonest), TfidfTransformer(sublinear_tf=True)
    known = weighting.fit_transform(known[:, words].astype(np.float64))
    new = weighting.transform(new[:, words].astype(np.float64))
    for column in truth.T:
        if column.all() or not column.any():  # an only child, or a category without examples
            yield np.full(new.shape[0], 1.0 if column.all() else -np.inf)
        else:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                svm = LinearSVC(random_state=0).fit(known, column)
            yield svm.decision_function(new)
