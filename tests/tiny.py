"""Tiny offline encoders and models, and the bundled example's records."""

import json
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import torch
from transformers import AutoConfig, AutoModel, BertTokenizer

from thmm.training.run import train

ROOT = Path(__file__).parents[1]
EXAMPLE = ROOT / "thmm" / "example"
PAPER = {"preset": "paper", "first_stage": False, "head_width": 8, "pooling": "mean", "learning_rate": 0.01}
_SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]


def example(split):
    return [json.loads(line) for line in (EXAMPLE / f"{split}.jsonl").read_text(encoding="utf-8").splitlines()]


def write_jsonl(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")
    return path


def vocabulary():
    words = Counter(re.findall(r"[a-z]+", (EXAMPLE / "train.jsonl").read_text(encoding="utf-8").lower()))
    letters = "abcdefghijklmnopqrstuvwxyz0123456789"
    common = [word for word, _ in words.most_common(1500) if len(word) > 1]
    return [*_SPECIAL, *letters, *(f"##{letter}" for letter in letters), ".", ",", *common]


def save_encoder(folder, model_type="bert", hidden_size=32, **settings):
    tokens = vocabulary()
    BertTokenizer({token: i for i, token in enumerate(tokens)}).save_pretrained(folder)
    sizes = {"num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32, "max_position_embeddings": 128}
    config = AutoConfig.for_model(model_type, vocab_size=len(tokens), hidden_size=hidden_size, **sizes | settings)
    config.pad_token_id = 0
    torch.manual_seed(0)
    AutoModel.from_config(config).save_pretrained(folder)
    return folder


def train_tiny(encoder, folder, **options):
    """Train in this process, with the options of `thmm train` by name."""
    quick = {"num_train_epochs": 3, "head_width": 64, "disable_tqdm": True, "bf16": False, "use_cpu": True}
    train({"encoder": str(encoder), "output_dir": str(folder), **quick, **options})
    return folder


def run_python(*arguments, **options):
    """Run Python in the checkout, in a process of its own."""
    options = {"cwd": ROOT, "capture_output": True, "text": True, "timeout": 600} | options
    return subprocess.run([sys.executable, *map(str, arguments)], **options)
