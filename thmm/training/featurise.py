"""Runs a frozen encoder over a split, through the cache, with the work shared between processes."""

import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import torch
from accelerate import PartialState
from accelerate.utils import gather_object
from torch import Tensor
from tqdm.auto import tqdm
from transformers import BatchFeature

from ..encoder_thmm import join_windows
from ..features_thmm import Features, unpad_words
from ..labelled import Labelled
from ..processing_thmm import THMMProcessor, count_words
from .cache import EmbeddingCache

CHUNK = 256  # records; a kill loses at most this many a process


def featurise(split: Labelled, processor: THMMProcessor, cache: EmbeddingCache, name: str) -> Features:
    """The features of every record, in order, on the CPU of every process."""
    state, size = PartialState(), len(split)
    step = min(CHUNK * state.num_processes, size)
    rounds = [range(start, min(start + step, size)) for start in range(0, size, step)]
    shares = [rows[state.process_index :: state.num_processes] for rows in rounds]
    shape = (size, len(processor.fields))
    whole = Features(
        torch.zeros(*shape, cache.encoder.config.hidden_size),
        torch.zeros(shape, dtype=torch.bool),
        torch.zeros(size, dtype=torch.int64),
        [torch.empty(0)] * size,
    )
    with tqdm(total=size, desc=f"Embedding {name}", unit=" patents", disable=not state.is_main_process) as progress:
        for share, inputs in zip(shares, _tokenised(split, processor, shares), strict=True):
            for rows, part in gather_object([(list(share), features_of(inputs, cache))] if inputs else []):
                whole.fields[rows], whole.present[rows] = part.fields, part.present
                whole.fingerprints[rows] = part.fingerprints
                for row, words in zip(rows, part.words, strict=True):
                    whole.words[row] = words
                progress.update(len(rows))
    return whole


def _tokenised(split: Labelled, processor: THMMProcessor, shares: Sequence[range]) -> Iterator[BatchFeature | None]:
    """Each share's inputs, prepared while the encoder works on the one before."""

    def tokenise(rows: range) -> BatchFeature | None:
        return processor(split.records(list(rows))) if rows else None

    with ThreadPoolExecutor(1) as worker:
        ready = worker.submit(tokenise, shares[0])
        for rows in shares[1:]:
            inputs, ready = ready.result(), worker.submit(tokenise, rows)
            yield inputs
        yield ready.result()


def features_of(inputs: BatchFeature, cache: EmbeddingCache) -> Features:
    lengths = inputs["attention_mask"].sum(-1)
    used = lengths > 0
    words = unpad_words(len(lengths), inputs.get("word_ids"), inputs.get("word_counts"))
    fields = join_windows(cache(inputs["input_ids"][used], lengths[used]), lengths)
    return Features(fields, used.any(-1), inputs["fingerprint"], [record.clone() for record in words])


def words_of(text: str) -> Tensor:
    return torch.tensor(list(count_words(text).items()), dtype=torch.int32).view(-1, 2)


def one_field_each(features: Features, split: Labelled, processor: THMMProcessor, seed: int) -> Features:
    """The same patents as they arrive from a search export: with one field, most often the abstract or the title."""
    odds = torch.tensor([{"abstract": 4.0, "title": 2.0}.get(field, 1.0) for field in processor.fields])
    generator = torch.Generator().manual_seed(seed)
    kept = torch.multinomial(features.present * odds + 1e-9, 1, generator=generator)[:, 0]
    present = features.present & (torch.arange(len(odds)) == kept[:, None])
    records = (record for batch in split.batches() for record in batch)
    with warnings.catch_warnings(action="ignore"):  # whatever the processor has to say, it said at the first reading
        words = [words_of(processor.field_texts(record)[i]) for record, i in zip(records, kept.tolist(), strict=True)]
    return Features(features.fields, present, features.fingerprints, words)
