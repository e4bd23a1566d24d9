"""Records in, tensors out: windows of tokens for the encoder, and word counts for the lexical signal."""

import hashlib
import re
import warnings
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from typing import Any

import torch
from transformers import BatchFeature, ProcessorMixin

PATENT_FIELDS = ("title", "abstract", "claims", "brief_summary", "fig_desc", "detail_desc")
Patent = Mapping[str, Any] | str

GLANCE_TOKENS = 168
_LEFT_OUT_OF_A_GLANCE = ("fig_desc", "detail_desc")

_WORD = re.compile(r"[^\W\d_]{2,}")
_WORD_END = re.compile(r"(?<=\S) ")
_CHARACTERS_PER_TOKEN = 4.5  # a little under English patents' average, so that a first cut seldom overshoots
_LONGEST_WORD = 200


def text_of(record: Mapping[str, Any], field: str) -> str:
    """A field's text, or that of several written as `title+abstract`. None and NaN count as missing."""
    parts = []
    for name in field.split("+"):
        value = record.get(name)
        if isinstance(value, list | tuple):  # claims often come one to an item
            value = "\n".join(map(str, value))
        if value is not None and str(value == value) == "True":  # pandas' NA is neither equal to itself nor unequal
            parts.append(str(value).strip())
    return " ".join(part for part in parts if part)


def by_row(patents: Any) -> Any:
    """A data frame, or a dict of columns such as a data set's batch, as a list of records. Anything else as it is."""
    if hasattr(patents, "to_dict") and hasattr(patents, "iloc"):  # pandas: a frame, one of its columns, or a row
        if patents.ndim == 2:
            return patents.to_dict("records")
        return patents.to_dict() if any(field in patents.index for field in PATENT_FIELDS) else patents.tolist()
    if isinstance(patents, Mapping) and patents and all(isinstance(column, list) for column in patents.values()):
        return [dict(zip(patents, row, strict=True)) for row in zip(*patents.values(), strict=True)]
    return patents


def count_words(text: str) -> dict[int, int]:
    """How often each word occurs, by its hash. A plural counts as its singular."""
    counts: dict[int, int] = {}
    for word, count in Counter(_WORD.findall(text.lower())).items():
        if len(word) > 4 and word.endswith("ies"):
            word = word[:-3] + "y"
        elif len(word) > 3 and word[-1] == "s" and word[-2] not in "sui":
            word = word[:-1]
        key = zlib.crc32(word.encode()) >> 1  # fits an int32
        counts[key] = counts.get(key, 0) + count
    return counts


def fingerprint(texts: Iterable[str]) -> int:
    digest = hashlib.blake2b("\0".join(texts).encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


def pad(rows: Sequence[Sequence[int]], value: int = 0) -> torch.Tensor:
    padded = torch.full((len(rows), max([1, *map(len, rows)])), value)
    for target, row in zip(padded.numpy(), rows, strict=True):
        target[: len(row)] = row
    return padded


class THMMProcessor(ProcessorMixin):
    """Prepares patents for `THMMModel`.

    Args:
        tokenizer: The encoder's tokenizer.
        fields: The fields that the model reads, in its order.
        max_lengths: The most tokens read of each field.
        window: The most tokens that the encoder sees at once. A longer field is read in several windows.
        token_budget: The most tokens read of one patent. What short fields leave is shared by the long ones.
        words: Whether to count the words of the whole text too.
    """

    def __init__(
        self,
        tokenizer: Any,
        fields: Sequence[str] = ("abstract",),
        max_lengths: Sequence[int] = (256,),
        window: int = 512,
        token_budget: int | None = None,
        words: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(tokenizer)
        self.fields = list(fields)
        self.max_lengths = list(max_lengths)
        self.window = window
        self.token_budget = token_budget
        self.words = words
        bare, marked = (tokenizer("a", add_special_tokens=special)["input_ids"] for special in (False, True))
        start = marked.index(bare[0]) if bare else len(marked) // 2
        self._prefix, self._suffix = marked[:start], marked[start + len(bare) :]

    def __call__(
        self,
        records: Patent | Iterable[Patent],
        return_tensors: str | None = "pt",
        token_budget: int | None = None,
        glance: bool = False,
        padding: Any = True,
        truncation: Any = True,
    ) -> BatchFeature:
        """Encode one patent or many: each a dict of fields, or a string, which is read as an abstract.

        With `glance`, a long patent gives only its first few tokens, and is marked in `glanced`. All its words count.
        `padding` and `truncation` are accepted as a tokenizer's are, but both always happen.
        """
        records = by_row(records)
        patents = [records] if isinstance(records, str | Mapping) else records
        texts = [self.field_texts(patent) for patent in patents]
        if not texts:
            raise ValueError("There are no patents to process.")

        glanced = [glance and self._is_long(record, token_budget) for record in texts]
        windows = self.windows(texts, token_budget, glanced)
        depth = max([1, *(len(field) for record in windows for field in record)])
        flat = [field[i] if i < len(field) else [] for record in windows for field in record for i in range(depth)]
        input_ids = pad(flat, self.tokenizer.pad_token_id or 0)
        attention_mask = torch.arange(input_ids.shape[1]) < torch.tensor([len(window) for window in flat])[:, None]
        shape = (len(texts), len(self.fields), depth, -1)  # [records, fields, windows, tokens]
        data = {
            "input_ids": input_ids.view(shape),
            "attention_mask": attention_mask.long().view(shape),
            "fingerprint": torch.tensor([fingerprint(record) for record in texts]),
        }
        if glance:
            data["glanced"] = torch.tensor(glanced)
        if self.words:
            counts = [count_words(" ".join(record)) for record in texts]
            data["word_ids"] = pad([list(count) for count in counts])
            data["word_counts"] = pad([list(count.values()) for count in counts])
        return BatchFeature(data, tensor_type=return_tensors)

    def field_texts(self, patent: Patent) -> list[str]:
        """The text that goes into each of the model's fields."""
        record = {"abstract": patent} if isinstance(patent, str) else patent
        if not isinstance(record, Mapping):
            raise TypeError(f"A patent is a dict of fields or a string, not {type(patent).__name__}.")
        if not any(field in record for field in PATENT_FIELDS):
            raise ValueError(f"A patent needs one of the keys {', '.join(PATENT_FIELDS)}; this has {list(record)}.")
        texts = [text_of(record, field) for field in self.fields]
        if not any(texts) and (other := text_of(record, "+".join(PATENT_FIELDS))):
            # The abstract is the most general kind of text; failing that, take the field with the most room.
            target = max(range(len(texts)), key=lambda i: ("abstract" in self.fields[i], self.max_lengths[i]))
            texts[target] = other
            if not isinstance(patent, str):
                warnings.warn(
                    f"A patent has no text in the fields that the model was trained on ({', '.join(self.fields)}). "
                    f"Its other text is read as its {self.fields[target]}, which is less accurate.",
                    stacklevel=2,
                )
        return texts

    def windows(
        self, texts: Sequence[Sequence[str]], token_budget: int | None = None, glanced: Sequence[bool] = ()
    ) -> list[list[list[list[int]]]]:
        """Token ids as [record][field][window], for the `field_texts` of each record."""
        marks = len(self._prefix) + len(self._suffix)
        left, texts = [self._budget(token_budget)] * len(texts), list(texts)
        for row in compress(range(len(texts)), glanced):
            named = zip(self.fields, texts[row], strict=True)
            telling = ["" if field in _LEFT_OUT_OF_A_GLANCE else text for field, text in named]
            left[row], texts[row] = GLANCE_TOKENS, telling if any(telling) else texts[row]
        # Shortest field first: it takes what it needs, up to an even share of what is left.
        queues = [
            sorted(
                (i for i, text in enumerate(record) if text),
                key=lambda i: -min(len(record[i]), self.max_lengths[i] * _CHARACTERS_PER_TOKEN),
            )
            for record in texts
        ]
        result: list[list[list[list[int]]]] = [[[] for _ in self.fields] for _ in texts]
        while turn := [(row, queue.pop()) for row, queue in enumerate(queues) if queue]:
            shares = [min(self.max_lengths[field], left[row] // (len(queues[row]) + 1)) for row, field in turn]
            limits = [max(1, share - marks * -(-share // self.window)) for share in shares]
            tokens = self._first_tokens([texts[row][field] for row, field in turn], limits)
            for (row, field), ids in zip(turn, tokens, strict=True):
                step = self.window - marks
                result[row][field] = [self._prefix + ids[i : i + step] + self._suffix for i in range(0, len(ids), step)]
                left[row] -= sum(map(len, result[row][field]))
        return result

    def _budget(self, token_budget: int | None) -> int:
        return token_budget or self.token_budget or sum(self.max_lengths)

    def _is_long(self, texts: Sequence[str], token_budget: int | None) -> bool:
        """Whether a glance saves enough to pay for the patents that are then read again."""
        tokens = map(min, (len(text) / _CHARACTERS_PER_TOKEN for text in texts), self.max_lengths)
        return min(sum(tokens), self._budget(token_budget)) > 2 * GLANCE_TOKENS

    def openings(self, texts: Sequence[str], tokens: int) -> list[list[int]]:
        """One window for each text, of at most that many tokens and at least one."""
        limit = min(tokens, self.window) - len(self._prefix) - len(self._suffix)
        return [self._prefix + ids + self._suffix or [0] for ids in self._first_tokens(texts, [limit] * len(texts))]

    def _first_tokens(self, texts: Sequence[str], limits: Sequence[int]) -> list[list[int]]:
        """The first tokens of each text. It is tokenised piece by piece, so that the rest is never looked at."""
        tokens: list[list[int]] = [[] for _ in texts]
        read = [0] * len(texts)
        while short := [i for i, text in enumerate(texts) if len(tokens[i]) < limits[i] and read[i] < len(text)]:
            pieces = []
            for i in short:
                # The last term keeps the number of rounds small in text that yields few tokens, such as blanks.
                end = read[i] + int((limits[i] - len(tokens[i]) + 4) * _CHARACTERS_PER_TOKEN) + read[i] // 32
                boundary = _WORD_END.search(texts[i], end, end + _LONGEST_WORD)
                end = boundary.start() if boundary else end + _LONGEST_WORD
                pieces.append(texts[i][read[i] : end].encode(errors="replace").decode())  # no lone surrogates
                read[i] = end
            encoded = self.tokenizer(pieces, add_special_tokens=False, return_attention_mask=False, verbose=False)
            for i, ids in zip(short, encoded["input_ids"], strict=True):
                tokens[i] += ids
        return [ids[:limit] for ids, limit in zip(tokens, limits, strict=True)]


THMMProcessor.register_for_auto_class("AutoProcessor")
