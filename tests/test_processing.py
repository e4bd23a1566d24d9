import warnings

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny import example
from tokenizers import Tokenizer, models, pre_tokenizers, trainers
from transformers import AutoTokenizer, PreTrainedTokenizerFast

from thmm.processing_thmm import THMMProcessor, count_words

WORDS = ["battery", "the", "electrode,", "zqxjkv", "3.5", "é", "(12)", "\n\n", "  ", "a" * 30, "電池"]
texts = st.lists(st.sampled_from(WORDS), min_size=1, max_size=200).map(lambda words: " ".join(["a", *words]).strip())
seeded = settings(derandomize=True, max_examples=40, deadline=None)


@pytest.fixture(scope="module")
def tokenizer(tiny_encoder):
    return AutoTokenizer.from_pretrained(tiny_encoder)


@pytest.fixture(scope="module")
def byte_pairs():
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    trainer = trainers.BpeTrainer(vocab_size=400, initial_alphabet=pre_tokenizers.ByteLevel.alphabet())
    backend.train_from_iterator([record["abstract"] for record in example("train")], trainer)
    return PreTrainedTokenizerFast(tokenizer_object=backend)


@seeded
@given(text=texts, length=st.integers(4, 100))
def test_tokenising_piece_by_piece_equals_truncating(tokenizer, byte_pairs, text, length):
    for each in (tokenizer, byte_pairs):
        ids = THMMProcessor(each, max_lengths=[length])(text)["input_ids"].flatten().tolist()
        assert ids == each(text, truncation=True, max_length=length)["input_ids"]


@seeded
@given(fields=st.tuples(texts, texts, texts), budget=st.integers(12, 300), window=st.integers(8, 64))
def test_windows_keep_within_every_limit_and_lose_no_token(tokenizer, fields, budget, window):
    names = ["title", "abstract", "claims"]
    processor = THMMProcessor(tokenizer, names, [20, 100, 200], window, budget)
    [windows] = processor.windows([fields])
    assert sum(len(ids) for field in windows for ids in field) <= budget
    for field, text, limit in zip(windows, fields, processor.max_lengths, strict=True):
        inner = [token for ids in field for token in ids[1:-1]]
        assert inner == tokenizer(text, add_special_tokens=False)["input_ids"][: max(1, len(inner))]
        assert max(map(len, field)) <= window
        assert sum(map(len, field)) <= limit


def test_a_short_field_leaves_its_share_of_the_budget_to_the_long_ones(tokenizer):
    processor = THMMProcessor(tokenizer, ["claims", "title"], [100, 100], token_budget=80)
    lengths = processor({"title": "battery", "claims": "battery " * 500})["attention_mask"].sum((0, 2, 3))
    assert lengths.tolist() == [77, 3]


def test_text_that_will_be_cut_off_is_not_tokenised(tokenizer, monkeypatch):
    processor, seen = THMMProcessor(tokenizer, max_lengths=[64]), []
    monkeypatch.setattr(type(tokenizer), "__call__", spy(type(tokenizer).__call__, seen))
    processor("the battery has a cell " * 50_000)
    assert 0 < sum(len(piece) for pieces in seen for piece in pieces) < 500


def spy(function, seen):
    return lambda self, pieces, **options: seen.append(pieces) or function(self, pieces, **options)


def test_words_are_counted_past_the_token_limit(tokenizer):
    inputs = THMMProcessor(tokenizer, max_lengths=[8], words=True)("the " * 2000 + "Batteries, battery")
    counted = dict(zip(inputs["word_ids"][0].tolist(), inputs["word_counts"][0].tolist(), strict=True))
    assert counted == count_words("battery battery " + "the " * 2000)
    assert sorted(counted.values()) == [2, 2000]


def test_missing_values_lists_and_columns_are_understood(tokenizer):
    processor = THMMProcessor(tokenizer, ["title+abstract", "claims"], [32, 32])
    plain = processor([{"title": "a cell", "claims": "a pump\na valve"}, {"abstract": "a cell"}])
    messy = [{"title": "a", "abstract": " cell ", "claims": ["a pump", "a valve"]}, {"title": "a cell", "claims": None}]
    columns = {"title": ["a cell", float("nan")], "abstract": ["", "a cell"], "claims": ["a pump\na valve", " "]}
    for records in (messy, columns):
        assert all(torch.equal(value, plain[name]) for name, value in processor(records).items())
    assert not plain["attention_mask"][1, 1].any()


def test_text_in_untrained_fields_is_read_only_when_there_is_no_other(tokenizer):
    processor = THMMProcessor(tokenizer, ["title", "abstract"], [16, 64])
    with pytest.warns(UserWarning, match="trained on"):
        assert processor.field_texts({"claims": "A pump."}) == ["", "A pump."]
    with warnings.catch_warnings(action="error"):
        assert processor.field_texts({"title": "Pump", "claims": "A pump."}) == ["Pump", ""]


@pytest.mark.parametrize(("records", "message"), [([], "no patents"), ([{"text": "x"}], "abstract"), ([3], "not int")])
def test_wrong_input_is_refused(tokenizer, records, message):
    with pytest.raises((TypeError, ValueError), match=message):
        THMMProcessor(tokenizer)(records)
