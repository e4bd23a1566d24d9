"""One training run, from options to a finished folder."""

import hashlib
import json
import logging
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from accelerate import PartialState
from accelerate.utils import broadcast_object_list
from transformers import TrainingArguments, set_seed

from ..dataset_builder.errors import InputError
from ..decisions_thmm import cutoffs
from ..evaluation import score_logits
from ..hub import check_access
from ..publishing import check_consent, push_model
from .card import model_card
from .corpus import Corpus, load_corpus, public_name
from .encoders import Encoder, load_encoder
from .fitting import Fitting, build, can_cross_validate
from .output import OutputFolder
from .settings import Settings, resolve

logger = logging.getLogger(__name__)

_TRAINER_OPTIONS = ("learning_rate", "per_device_train_batch_size", "num_train_epochs", "weight_decay", "seed", "bf16")
# Options that leave the weights as they are, so that a run may resume with others.
INCIDENTAL = (
    *("output_dir", "overwrite", "config", "cache_dir", "resume_from_checkpoint", "publish_memory", "push_to_hub"),
    *("hub_", "report_to", "run_name", "log", "disable_tqdm", "save_", "dataloader_"),
)
_STEPS_AN_EPOCH = 16  # at least, for the default preset, whose batch shrinks to suit a small data set


def train(given: Mapping[str, Any]) -> dict[str, Any]:
    """Train with the options of `thmm train`, by name, and return what goes into test_results.json."""
    settings, args = resolve(given)
    state, output = PartialState(), OutputFolder(str(args.output_dir), settings.overwrite)
    output.check()
    repo_id = (
        check_access(args.hub_model_id or output.path.resolve().name, token=args.hub_token)
        if args.push_to_hub
        else None
    )
    corpus = load_corpus(settings, args.data_seed or args.seed, can_cross_validate(settings))
    rows = len(corpus.splits.get("train", ()))
    if repo_id and "memory" in settings.signals:
        check_consent(min(rows, settings.memory_size), settings.publish_memory)
    if settings.preset == "tuned" and not corpus.passages:
        raise InputError("--preset tuned trains against the labels' titles. Add --titles.")
    if settings.preset != "paper" and "per_device_train_batch_size" not in given:
        most = max(2, rows // (_STEPS_AN_EPOCH * args.world_size))
        args.per_device_train_batch_size = min(args.per_device_train_batch_size, most)
    encoder = load_encoder(settings.encoder)

    run = {name: repr(value) for name, value in given.items() if not name.startswith(INCIDENTAL)}
    run |= {"data": hashlib.sha256(corpus.digest.encode()).hexdigest(), "processes": repr(args.world_size)}
    output.check_resumable(run)
    staged = settings.first_stage and rows > 0 and not encoder.from_thmm
    if staged and not corpus.splits["train"].share_with("title+abstract"):
        raise InputError(
            f"The first stage reads title and abstract, which {corpus.name} lacks. Add --first_stage false."
        )
    state.wait_for_everyone()
    if state.is_main_process:
        output.begin(run)
    state.wait_for_everyone()
    if staged:
        encoder = _first_stage(given, settings, output)

    set_seed(args.seed)
    model, processor = build(settings, corpus, encoder)
    del encoder
    logger.info(
        f"Training on {corpus.name}: {rows:,} patents, {len(corpus.taxonomy):,} labels, "
        f"fields {' '.join(corpus.fields)}; world size {args.world_size} on {args.device.type}, "
        f"{'bf16' if args.bf16 else 'fp32'} encoder"
    )
    fitting = Fitting(model.to(args.device), processor, corpus, settings, args, output.checkpoints)
    results = _results(fitting, fitting.run())
    state.wait_for_everyone()
    if state.is_main_process:
        base = None if Path(settings.encoder).exists() else settings.encoder
        card = model_card(repo_id or output.path.resolve().name, model, corpus, _options(fitting), results, base)
        output.finish(model, processor, {"README.md": card, "test_results.json": json.dumps(results, indent=2) + "\n"})
        _report(results, corpus, output.path)
    state.wait_for_everyone()
    if repo_id and state.is_main_process:
        _push(output.path, repo_id, args, settings)
    return results


def _first_stage(given: Mapping[str, Any], settings: Settings, output: OutputFolder) -> Encoder:
    """The paper's e_f(t+a), kept as a model of its own in OUT/first_stage. Its encoder goes on to the second stage."""
    folder, done = output.path / "first_stage", output.checkpoints / "first-stage-done"
    if not broadcast_object_list([done.exists()])[0]:
        logger.info("First stage: fine-tuning the encoder on title and abstract")
        stage = {"fields": ["title+abstract"], "freeze_encoder": False, "first_stage": False, "signals": []}
        stage |= {"output_dir": str(folder), "overwrite": True, "push_to_hub": False}
        if settings.first_stage_epochs:
            stage["num_train_epochs"] = settings.first_stage_epochs
        # --learning_rate is for the second stage's heads, and would wreck an encoder.
        train({name: value for name, value in given.items() if name != "learning_rate"} | stage)
        done.touch()
    return load_encoder(str(folder))


def _results(fitting: Fitting, held_out: tuple[torch.Tensor, torch.Tensor] | None) -> dict[str, Any]:
    model, corpus = fitting.model.eval(), fitting.corpus
    about = {"dataset": corpus.name, "world_size": fitting.args.world_size}
    if held_out is None:
        return about | {"split": "none", "rows": 0}
    try:
        cutoffs(model.config)
    except ValueError as error:  # a precision out of reach is no reason to lose the model
        logger.warning(f"{error} The model's threshold is 'balanced' instead.")
        model.config.threshold = "balanced"
    if "test" not in corpus.splits:
        folded = len(held_out[1]) > len(corpus.splits.get("validation", ()))
        split = " and ".join(["validation"] * ("validation" in corpus.splits) + ["cross-validation"] * folded)
        note = "There was no test split. The thresholds were fitted on these patents, so the figures are optimistic."
        return about | {"split": split, "note": note} | score_logits(model.config, *held_out, groups=True)
    return about | {"split": "test"} | score_logits(model.config, *fitting.test(), groups=True)


def _options(fitting: Fitting) -> dict[str, Any]:
    """The settings as they were in effect, without the user's paths."""
    config, processor = fitting.model.config, fitting.processor
    options = asdict(fitting.settings) | {name: getattr(fitting.args, name) for name in _TRAINER_OPTIONS}
    options |= {name: getattr(config, name) for name in ("pooling", "heads", "head_width", "signals", "threshold")}
    options |= {name: getattr(processor, name) for name in ("fields", "max_lengths", "window")}
    options["encoder"] = public_name(options["encoder"])
    left_out = (*INCIDENTAL, "dataset", "column", "titles", "taxonomy")
    return {name: value for name, value in options.items() if value is not None and not name.startswith(left_out)}


def _report(results: Mapping[str, Any], corpus: Corpus, folder: Path) -> None:
    if results["rows"]:
        logger.info(
            f"Macro-F1 {100 * results['macro_f1']:.1f}, micro-F1 {100 * results['micro_f1']:.1f} "
            f"on {results['rows']:,} patents ({results['split']}) of {corpus.name}, over {results['labels']:,} labels."
        )
    logger.info(f"The model is in {folder}")


def _push(folder: Path, repo_id: str, args: TrainingArguments, settings: Settings) -> None:
    try:
        logger.info(f"Pushed to {push_model(folder, repo_id, args.hub_private_repo, args.hub_token)}")
    except InputError as error:
        flags = " --publish_memory" * settings.publish_memory + " --private" * bool(args.hub_private_repo)
        raise InputError(f"{error}\nTo try again: thmm publish model {folder} {repo_id}{flags}") from error
