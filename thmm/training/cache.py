"""Embeddings on disk, so that a frozen encoder reads each piece of text once."""

import copy
import hashlib
import uuid
from collections.abc import Sequence
from pathlib import Path

import torch
from huggingface_hub import cached_assets_path
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor
from transformers import PreTrainedModel

from ..dataset_builder.atomic import atomic_file
from ..encoder_thmm import encode_windows
from ..processing_thmm import pad


def _encoder_digest(encoder: PreTrainedModel) -> str:
    settings = encoder.config.to_dict()
    digest = hashlib.blake2b(digest_size=16)
    for name in ("model_type", "num_attention_heads", "hidden_act", "layer_norm_eps", "rope_parameters"):
        digest.update(repr(settings.get(name)).encode())
    for name, weights in sorted(encoder.state_dict().items()):
        digest.update(name.encode())
        digest.update(weights.detach().float().cpu().contiguous().numpy())
    return digest.hexdigest()


class EmbeddingCache:
    """Embeds windows of tokens, and remembers them.

    A folder belongs to one encoder's weights, pooling and precision. A row is found by the hash of its token ids,
    which covers the text and the length. Files are written whole and never changed, so processes can share a folder
    and a kill loses only the batch in hand.
    """

    def __init__(self, encoder: PreTrainedModel, pooling: str, dtype: torch.dtype, root: str | None = None) -> None:
        self.encoder, self.pooling, self.dtype = encoder, pooling, dtype
        base = Path(root) if root else cached_assets_path("thmm", subfolder="embeddings")
        self.folder = base / f"{_encoder_digest(encoder)}-{pooling}-{str(dtype).removeprefix('torch.')}"
        self.folder.mkdir(parents=True, exist_ok=True)
        self.places: dict[bytes, tuple[Path, int]] = {}
        for path in sorted(self.folder.glob("*.safetensors")):
            try:
                with safe_open(path, "pt") as shard:
                    self._index(path, [key.tobytes() for key in shard.get_tensor("keys").numpy()])
            except SafetensorError:  # damaged, say by a power cut: its rows are embedded again
                path.unlink(missing_ok=True)

    def __call__(self, input_ids: Tensor, lengths: Tensor) -> Tensor:
        """One float32 vector, on the CPU, for each row of `input_ids` [windows, tokens]."""
        keys = self._keys(input_ids, lengths)
        if new := {key: row for row, key in enumerate(keys) if key not in self.places}:
            rows = torch.tensor(list(new.values()))
            self._add(list(new), input_ids[rows], lengths[rows])
        wanted: dict[Path, list[tuple[int, int]]] = {}
        for row, key in enumerate(keys):
            path, place = self.places[key]
            wanted.setdefault(path, []).append((row, place))
        vectors = torch.empty(len(keys), self.encoder.config.hidden_size)
        for path, pairs in wanted.items():
            rows, places = torch.tensor(pairs).T
            with safe_open(path, "pt") as shard:
                vectors[rows] = shard.get_tensor("vectors")[places]
        return vectors

    def of_windows(self, windows: Sequence[Sequence[int]]) -> Tensor:
        return self(pad(windows), torch.tensor([len(window) for window in windows]))

    def count_known(self, input_ids: Tensor, lengths: Tensor) -> int:
        return sum(key in self.places for key in self._keys(input_ids, lengths))

    @staticmethod
    def _keys(input_ids: Tensor, lengths: Tensor) -> list[bytes]:
        rows = zip(input_ids.int().numpy(), lengths.tolist(), strict=True)
        return [hashlib.blake2b(ids[:length].tobytes(), digest_size=16).digest() for ids, length in rows]

    def _index(self, path: Path, keys: Sequence[bytes]) -> None:
        for place, key in enumerate(keys):
            self.places.setdefault(key, (path, place))

    @torch.no_grad()
    def _add(self, keys: list[bytes], input_ids: Tensor, lengths: Tensor) -> None:
        if self.encoder.dtype != self.dtype:
            self.encoder = copy.deepcopy(self.encoder)
            for weights in self.encoder.parameters():  # buffers, such as rotary frequencies, keep their precision
                weights.data = weights.data.to(self.dtype)
        device = self.encoder.device
        vectors = encode_windows(self.encoder.eval(), input_ids.to(device), lengths.to(device), self.pooling)
        packed = torch.frombuffer(bytearray(b"".join(keys)), dtype=torch.uint8).view(len(keys), -1)
        path = self.folder / f"{uuid.uuid4().hex}.safetensors"
        with atomic_file(path) as temporary:
            save_file({"keys": packed, "vectors": vectors.cpu()}, temporary)
        self._index(path, keys)
