"""Training's options, and the presets that fill in those that the user leaves out."""

import argparse
import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import torch
import yaml
from transformers import HfArgumentParser, TrainingArguments, get_scheduler
from transformers.integrations import get_available_reporting_integrations

from ..dataset_builder.errors import InputError
from ..dataset_builder.records import FIELDS
from ..decisions_thmm import THRESHOLD_HELP, parse_threshold
from ..encoder_thmm import fastest_dtype
from ..schemes.cpc import LEVELS
from ..signals_thmm import SIGNALS

logger = logging.getLogger(__name__)


def _option(default: Any, summary: str, **more: Any) -> Any:
    metadata = {"help": summary, **more}
    if isinstance(default, list):
        return field(default_factory=default.copy, metadata=metadata)
    return field(default=default, metadata=metadata)


@dataclass
class Settings:
    """The options beside `TrainingArguments`. The defaults here are those of the preset `default`."""

    dataset: str | None = _option(None, "a file, a folder of splits, a Hub id or uspto70k (default: a small example)")
    column: list[str] = _option([], "read KEY from the column HEADER", metavar="KEY=HEADER", action="extend")
    preset: str = _option("default", "the settings to start from", choices=["default", "tuned", "paper"])
    config: str | None = _option(None, "a JSON or YAML file of options; flags win over it", metavar="FILE")
    overwrite: bool = _option(False, "replace a finished model, or an unfinished run with other settings")
    publish_memory: bool = _option(False, "consent to pushing the training patents' ids, titles, labels and vectors")

    level: str = _option("subclass", "how deep to go in CPC or IPC", choices=LEVELS)
    titles: str | None = _option(None, "the CPC Title List: a zip, a version to fetch, or none", metavar="ZIP|VERSION")
    whole_scheme: bool = _option(False, "also cover the places in --titles that no training patent has")
    taxonomy: str | None = _option(None, "your own tree: a table of code, parent, title, description", metavar="FILE")

    encoder: str = _option("sentence-transformers/all-MiniLM-L6-v2", "a Hub id, a folder, or a trained thmm model")
    pooling: str | None = _option(None, "default: the encoder's own", choices=["cls", "mean"])
    fields: list[str] = _option([], "default: all that have text; title+abstract reads two as one", metavar="FIELD")
    max_lengths: list[str] = _option([], "the most tokens read of a field, as in claims=1024", metavar="FIELD=N")
    window: int = _option(256, "the most tokens that the encoder sees at once")
    token_budget: int | None = _option(2048, "the most tokens read of one patent")
    freeze_encoder: bool = _option(True, "false: fine-tune the encoder with the heads")
    encoder_learning_rate: float | None = _option(3e-5, "the encoder's learning rate, when it is not frozen")
    first_stage: bool = _option(False, "first fine-tune the encoder on title+abstract, as the paper does")
    first_stage_epochs: float | None = _option(None, "default: --num_train_epochs; for the preset tuned, 1")
    cache_dir: str | None = _option(None, "where embeddings are kept (default: in the Hugging Face cache)")

    aggregation: str = _option("weighted", "how fields are joined", choices=["weighted", "sum", "concat"])
    field_dropout: float = _option(0.25, "the chance that a field is hidden in training")
    heads: str = _option("trunk", "node is the paper's", choices=["trunk", "node", "unlinked", "flat"])
    head_width: int | None = _option(None, "default: 1024 for trunk, 256 for the paper's heads")
    signals: list[str] = _option(list(SIGNALS), "what joins the heads", choices=[*SIGNALS, "none"], nargs="*")
    memory_size: int = _option(20_000, "the most training patents kept in the model; 0 turns the memory off")
    threshold: str = _option("balanced", THRESHOLD_HELP)
    patience: int = _option(3, "stop after this many evaluations without a better validation macro-F1")


_TRAINER_DEFAULTS: dict[str, Any] = {
    "eval_strategy": "epoch",
    "logging_strategy": "epoch",
    "metric_for_best_model": "macro_f1",
    "max_grad_norm": 0.0,
    "optim": "adamw_torch_fused",
    "per_device_eval_batch_size": 256,
    "save_total_limit": 2,
    "report_to": "none",
}
PRESETS: dict[str, dict[str, Any]] = {
    "default": {
        "learning_rate": 2e-3,
        "weight_decay": 0.05,
        "num_train_epochs": 10,
        "per_device_train_batch_size": 128,
    },
    "paper": {
        "encoder": "allenai/scibert_scivocab_uncased",
        "window": 512,
        "token_budget": None,
        "encoder_learning_rate": None,
        "first_stage": True,
        "aggregation": "sum",
        "field_dropout": 0.0,
        "heads": "node",
        "signals": [],
        "threshold": "0.5",
        "patience": 7,
        "learning_rate": 1e-3,
        "lr_scheduler_type": "constant",
        "weight_decay": 0.0,
        "num_train_epochs": 50,
        "per_device_train_batch_size": 64,
    },
}
PRESETS["tuned"] = PRESETS["default"] | {"encoder_learning_rate": 1e-4}
# What a preset does otherwise when the encoder is trained too.
_UNFROZEN: dict[str, dict[str, Any]] = {
    "default": {"num_train_epochs": 3, "per_device_train_batch_size": 16, "max_grad_norm": 1.0, "warmup_steps": 0.1},
    "paper": {"learning_rate": 1e-5, "first_stage": False},
}
_OWN = {option.name for option in fields(Settings)}
_FIXED = {"dataloader_drop_last": False, "label_smoothing_factor": 0, "train_sampling_strategy": "random"}
_VALIDATION_FIGURES = [
    *(f"{mean}_{measure}" for mean in ("macro", "micro", "samples") for measure in ("f1", "precision", "recall")),
    *("top1_accuracy", "loss"),
]
_MAX_LENGTHS = {"title": 64, "abstract": 256, "title+abstract": 256}


def parse_options(argv: Sequence[str], prog: str = "thmm train") -> dict[str, Any]:
    """The options that the user gave, on the command line or in `--config`."""
    parser = HfArgumentParser(
        (Settings, TrainingArguments),  # type: ignore[arg-type]
        prog=prog,
        usage="%(prog)s [--dataset D] --output_dir OUT [options]",
        description="Train a patent classifier. Any flag of transformers' TrainingArguments works too.",
        formatter_class=argparse.HelpFormatter,
        allow_abbrev=False,
    )
    for action in parser._actions:
        action.default = argparse.SUPPRESS
        if action.dest not in (*_OWN, "help", "output_dir", "push_to_hub", "hub_model_id"):
            action.help = argparse.SUPPRESS
    given = vars(parser.parse_args(argv))
    if "config" in given:
        flags = _flags_in(Path(given["config"]), {action.dest for action in parser._actions})
        given = vars(parser.parse_args(flags)) | given
    return given


def _flags_in(path: Path, known: set[str]) -> list[str]:
    """A file's options as flags, so that they are checked in the same way."""
    try:
        options = yaml.safe_load(path.read_bytes().expandtabs())  # JSON is YAML, but for its tabs
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"--config {path} cannot be read as JSON or YAML: {error}") from error
    if not isinstance(options, dict):
        raise InputError(f'--config {path} must map options to values, as in {{"learning_rate": 0.001}}.')
    flags = []
    for name, value in options.items():
        value = "no" if value is False and str(name).endswith("_strategy") else value  # YAML's reading of a bare no
        if name not in known:
            raise InputError(f"--config {path}: there is no option {name!r}. `thmm train --help` lists them.")
        if isinstance(value, dict):
            value = [f"{k}={v}" for k, v in value.items()] if name in _OWN else json.dumps(value)
        if value is not None and (value != [] or name == "signals"):
            flags += [f"--{name}", *map(str, value if isinstance(value, list) else [value])]
    return flags


def resolve(given: Mapping[str, Any]) -> tuple[Settings, TrainingArguments]:
    """Complete the user's options from their preset, and check them."""
    if not given.get("output_dir"):
        raise InputError("Say where the model goes: --output_dir OUT")
    preset = given.get("preset", "default")
    unfrozen = {} if given.get("freeze_encoder", True) else _UNFROZEN.get(preset, _UNFROZEN["default"])
    options = _TRAINER_DEFAULTS | PRESETS[preset] | unfrozen | dict(given)
    if given.get("save_strategy") == "steps":  # the best weights can only be kept if they are evaluated when saved
        options = options | {"eval_strategy": "steps", "eval_steps": given.get("save_steps", 500)} | dict(given)
    settings = Settings(**{name: value for name, value in options.items() if name in _OWN})
    check_settings(settings)

    on_cpu = options.get("use_cpu") or not torch.accelerator.is_available()
    device = torch.device("cpu") if on_cpu else torch.accelerator.current_accelerator()
    assert device is not None
    hardware: dict[str, Any] = {
        "use_cpu": on_cpu,
        "bf16": fastest_dtype(device) == torch.bfloat16 and not options.get("fp16"),
        "save_strategy": "epoch" if options["eval_strategy"] == "no" else options["eval_strategy"],
        "save_steps": options.get("eval_steps") or options.get("logging_steps", 500),
        "load_best_model_at_end": "no" not in (options["eval_strategy"], options.get("save_strategy")),
    }
    try:
        args = TrainingArguments(**hardware | {name: value for name, value in options.items() if name not in _OWN})
    except ValueError as error:
        raise InputError(str(error)) from error
    _check_arguments(args)
    return settings, args


def _check_arguments(args: TrainingArguments) -> None:
    """Refuse now what `Trainer` would fail on after the embedding, or would quietly do otherwise."""
    if args.per_device_train_batch_size < 1 or args.num_train_epochs <= 0 or args.learning_rate < 0:
        raise InputError("The batch size and the number of epochs must be above 0, and the learning rate not below.")
    for name, needed in _FIXED.items():
        if getattr(args, name) != needed:
            raise InputError(f"--{name} does not apply to this model. Leave it out.")
    if str(args.metric_for_best_model).removeprefix("eval_") not in _VALIDATION_FIGURES:
        raise InputError(f"--metric_for_best_model is one of {', '.join(_VALIDATION_FIGURES)}.")
    checkpoint = str(args.resume_from_checkpoint)
    if (
        checkpoint.lower() not in ("none", "true")
        and Path(str(args.output_dir)).resolve() not in Path(checkpoint).resolve().parents
    ):
        raise InputError(
            "A run resumes from its own --output_dir when you repeat its command. Drop --resume_from_checkpoint."
        )
    try:
        optimizer = torch.optim.SGD([torch.zeros(1)])
        get_scheduler(args.lr_scheduler_type, optimizer, 0, 1, args.lr_scheduler_kwargs)  # type: ignore[arg-type]
    except (ValueError, TypeError) as error:
        raise InputError(f"--lr_scheduler_type: {error} See --lr_scheduler_kwargs.") from error
    if args.report_to and (missing := set(args.report_to) - set(get_available_reporting_integrations())):
        raise InputError(f"--report_to {min(missing)}: that is not installed. Check the name, or install it with pip.")
    if not args.load_best_model_at_end:
        logger.warning("Without evaluations and checkpoints there is no early stopping, and the last weights are kept.")


def check_settings(settings: Settings) -> None:
    settings.fields = list(dict.fromkeys(name for names in settings.fields for name in names.split(",") if name))
    for name in settings.fields:
        if not set(name.split("+")) <= set(FIELDS):
            raise InputError(f"--fields {name}: the fields are {', '.join(FIELDS)}. Join them as in title+abstract.")
    wanted = set(settings.signals) - ({"memory"} if settings.memory_size == 0 else set())
    settings.signals = [name for name in SIGNALS if name in wanted]
    least = {"window": 8, "token_budget": 8, "head_width": 1, "memory_size": 0, "patience": 1}
    for name, limit in least.items():
        if (value := getattr(settings, name)) is not None and value < limit:
            raise InputError(f"--{name} must be at least {limit}, not {value}.")
    if not 0 <= settings.field_dropout < 1:
        raise InputError(f"--field_dropout must be from 0 to under 1, not {settings.field_dropout}.")
    try:
        parse_threshold(settings.threshold)
    except ValueError as error:
        raise InputError(str(error)) from error
    max_lengths(settings, [])


def max_lengths(settings: Settings, names: Sequence[str]) -> list[int]:
    """The most tokens read of each of these fields."""
    lengths = dict(_MAX_LENGTHS)
    for item in settings.max_lengths:
        name, _, number = item.partition("=")
        if not (set(name.split("+")) <= set(FIELDS) and number.isdecimal() and int(number) >= 4):
            raise InputError(f"--max_lengths {item}: write FIELD=N with N at least 4, as in claims=1024.")
        lengths[name] = int(number)
    return [lengths.get(name, 512 if settings.preset == "paper" else 256) for name in names]
