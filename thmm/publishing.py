"""Pushes a finished model to the Hub."""

import glob
from pathlib import Path

from .dataset_builder.errors import InputError
from .hub import push_folder

_MODEL_FILES = (
    "README.md",
    "config.json",
    "*_thmm.py",
    "model*.safetensors",
    "model.safetensors.index.json",
    "encoder.onnx",
    "processor_config.json",
    "test_results.json",
    "tokenizer*.json",
    "tokenizer.model",
    "added_tokens.json",
    "special_tokens_map.json",
    "merges.txt",
    "vocab.*",
    "sp*.model",
    "sentencepiece*.model",
)


def model_files(folder: Path) -> list[Path]:
    """The files that make up the model. Whatever else the user keeps in the folder is neither replaced nor pushed."""
    return [file for pattern in _MODEL_FILES for file in folder.glob(pattern)]


def check_consent(patents: int, consent: bool) -> None:
    """`patents` is the size of the model's memory."""
    if patents and not consent:
        raise InputError(
            f"This model has a memory of {patents:,} training patents. Pushing it would publish the id, the title and "
            "the labels of each, and a vector from which its subject can be told. Add --publish_memory to agree to "
            "that, or train with --memory_size 0."
        )


def push_model(folder: Path, repo_id: str, private: bool | None = None, token: str | None = None) -> str:
    own = set(model_files(folder))
    others = [glob.escape(path.name) + ("/*" if path.is_dir() else "") for path in folder.iterdir() if path not in own]
    return push_folder(folder, repo_id, private=private, token=token, ignore=others)
