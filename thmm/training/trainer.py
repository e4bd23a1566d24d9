"""Trains the heads, and the encoder if it is not frozen, with transformers' `Trainer`."""

import copy
import json
import logging
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import EarlyStoppingCallback, EvalPrediction, Trainer, TrainerCallback, TrainingArguments
from transformers.trainer_callback import PrinterCallback, ProgressCallback, TrainerControl, TrainerState

from ..encoder_thmm import encode_windows, join_windows
from ..evaluation import score_logits
from ..features_thmm import Features
from ..heads_thmm import NodeHeads
from ..labelled import Labelled
from ..modeling_thmm import THMMModel, summed_loss
from ..processing_thmm import THMMProcessor
from .thresholds import operating_points

logger = logging.getLogger(__name__)
# Epochs of under a second make `Trainer` doubt the file system's clock. It then sorts by step, which is right.
logging.getLogger("transformers.trainer_utils").addFilter(lambda record: "mtime" not in record.getMessage())

# Rows are numbered through the training split and on through the validation split.
# A trained module has `truth` for all of them, and `collate`, which makes a batch of its inputs from row numbers.
Trained = Any


class OnEmbeddings(nn.Module):
    """What is trained when the encoder is frozen. The embeddings stay on the device; a batch is only row numbers."""

    def __init__(self, model: THMMModel, parts: Sequence[Features], truth: Tensor) -> None:
        super().__init__()
        self.mixer, self.heads = model.mixer, model.heads
        self.tables = [(part.fields.to(model.device), part.present.to(model.device)) for part in parts]
        self.truth = truth.to(model.device)

    def collate(self, rows: Sequence[int]) -> dict[str, Tensor]:
        return {"rows": torch.tensor(rows)}

    def forward(self, rows: Tensor) -> dict[str, Tensor]:
        fields, present = self.tables[0 if self.training else 1]
        local = rows if self.training else rows - len(self.tables[0][0])
        return _step(self, fields[local], present[local], self.truth[rows])


class OnText(nn.Module):
    """What is trained end to end."""

    def __init__(self, model: THMMModel, processor: THMMProcessor, parts: Sequence[Labelled], truth: Tensor) -> None:
        super().__init__()
        self.encoder, self.mixer, self.heads = model.encoder, model.mixer, model.heads
        self.pooling, self.truth = model.config.pooling, truth.to(model.device)
        self.collate = _Tokenise(processor, parts)

    def forward(self, rows: Tensor, input_ids: Tensor, attention_mask: Tensor) -> dict[str, Tensor]:
        lengths = attention_mask.sum(-1)
        used = lengths > 0
        fields = join_windows(encode_windows(self.encoder, input_ids[used], lengths[used], self.pooling), lengths)
        return _step(self, fields, used.any(-1), self.truth[rows])


class _Tokenise:
    def __init__(self, processor: THMMProcessor, parts: Sequence[Labelled]) -> None:
        self.processor, self.parts = copy.copy(processor), parts
        self.processor.words = False

    def __call__(self, rows: Sequence[int]) -> dict[str, Tensor]:
        first = len(self.parts[0])
        records = self.parts[0].records(rows) if rows[0] < first else self.parts[1].records([i - first for i in rows])
        inputs = self.processor(records)
        return {"rows": torch.tensor(rows), **{name: inputs[name] for name in ("input_ids", "attention_mask")}}


def _step(module: Trained, fields: Tensor, present: Tensor, truth: Tensor) -> dict[str, Tensor]:
    with torch.autocast(fields.device.type, enabled=False):  # casting the heads' weights costs more than it saves
        logits = module.heads(module.mixer(fields, present))
    return {"loss": summed_loss(logits, truth), "logits": logits}


@contextmanager
def bf16_products() -> Iterator[None]:
    """A CPU with bfloat16 rounds the factors of matrix products as it reads them. Sums and weights stay float32."""
    products = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    before, products.fp32_precision = products.fp32_precision, "bf16"
    try:
        yield
    finally:
        products.fp32_precision = before


class _Trainer(Trainer):
    def training_step(self, *args: Any, **kwargs: Any) -> Tensor:
        large = isinstance(getattr(self.model, "heads", None), NodeHeads)
        with bf16_products() if large and self.args.bf16 and not self.args.torch_compile else nullcontext():
            return super().training_step(*args, **kwargs)

    def _get_grad_norm(self, model: nn.Module, grad_norm: Any = None) -> Any:
        return grad_norm  # without clipping it would be computed only to be logged, at two passes over the gradients


class _Progress(ProgressCallback):
    """The stock bar, with its reports on stderr and in one line."""

    def on_prediction_step(self, *args: Any, **kwargs: Any) -> None:
        pass

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **kwargs: Any) -> None:
        if "eval_macro_f1" in logs:
            figures = f"macro-F1 {logs['eval_macro_f1']:.3f}, micro-F1 {logs['eval_micro_f1']:.3f}"
            if self.training_bar is not None:
                self.training_bar.clear()
            logger.info(f"Epoch {state.epoch:.3g}: loss {logs['eval_loss']:.3f}, {figures} on validation, heads alone")


class _Patience(EarlyStoppingCallback):
    """Waits for a first right label. Outputs start at the labels' rates, and can take many epochs to reach 0.5."""

    def check_metric_value(self, args: Any, state: Any, control: Any, metric_value: float) -> None:
        if state.best_metric:
            super().check_metric_value(args, state, control, metric_value)


class _StopAt(TrainerCallback):
    def __init__(self, epoch: float) -> None:
        self.epoch = epoch

    def on_step_end(self, args: Any, state: TrainerState, control: TrainerControl, **kwargs: Any) -> None:
        control.should_training_stop |= (state.epoch or 0) >= self.epoch


def fit(
    model: THMMModel,
    module: Trained,
    training_rows: int,
    args: TrainingArguments,
    folder: Path,
    patience: int,
    encoder_learning_rate: float | None = None,
) -> float:
    """Train from the last checkpoint in `folder`, if any. Leaves the best weights, and returns their epoch."""
    validation = range(training_rows, len(module.truth))
    args = _arguments(args, folder, evaluate=bool(validation))
    callbacks: list[TrainerCallback] = [] if args.disable_tqdm else [_Progress()]
    if args.load_best_model_at_end:
        callbacks.append(_Patience(patience))

    def compute_metrics(prediction: EvalPrediction) -> dict[str, float]:
        if prediction.label_ids.tolist() != list(validation):  # type: ignore[union-attr]
            raise RuntimeError("The processes did not evaluate every validation row exactly once.")
        return _validation_figures(model, torch.tensor(prediction.predictions), module.truth[training_rows:].cpu())

    trainer = _trainer(module, training_rows, args, callbacks, eval_dataset=validation, compute_metrics=compute_metrics)
    if encoder_learning_rate is not None and isinstance(module, OnText):
        _slow_down(trainer, module.encoder, encoder_learning_rate)
    checkpoint = _last_checkpoint(folder, args)
    if checkpoint:
        logger.info(f"Resuming from {checkpoint}")
        trainer.state = TrainerState.load_from_json(str(checkpoint / "trainer_state.json"))
    saved: Any = trainer.state.stateful_callbacks
    if checkpoint and saved["TrainerControl"]["args"]["should_training_stop"]:
        # Training had ended. `Trainer` would take an early stop for a pause, and go on.
        best = trainer.state.best_global_step if args.load_best_model_at_end else None
        trainer._load_from_checkpoint(str(folder / f"checkpoint-{best}" if best else checkpoint))
    else:
        trainer.train(resume_from_checkpoint=str(checkpoint) if checkpoint else None)
    module.eval().zero_grad()
    state = trainer.state
    share = (state.best_global_step or state.global_step) / state.global_step if args.load_best_model_at_end else 1
    return (state.epoch or 0) * share


def fit_fold(module: OnEmbeddings, args: TrainingArguments, folder: Path, epochs: float) -> None:
    """Train for cross-validation: unseen and unsaved, and as far into the schedule as the real model got."""
    args = _arguments(args, folder, evaluate=False)
    args.save_strategy, args.report_to = "no", []
    _trainer(module, len(module.truth), args, [_StopAt(epochs)]).train()


def _arguments(args: TrainingArguments, folder: Path, evaluate: bool) -> TrainingArguments:
    args = copy.copy(args)
    args.output_dir, args.push_to_hub = str(folder), False  # only the finished model is pushed
    args.label_names, args.remove_unused_columns = ["rows"], False
    args.restore_callback_states_from_checkpoint = True
    args.ddp_find_unused_parameters = bool(args.ddp_find_unused_parameters)
    args._n_gpu = min(args.n_gpu, 1)  # several GPUs are for `accelerate launch`; DataParallel would be slower than one
    if not evaluate:
        args.eval_strategy, args.load_best_model_at_end, args.metric_for_best_model = "no", False, None
        args.eval_on_start = False
    return args


def _trainer(
    module: Trained, rows: int, args: TrainingArguments, callbacks: list[TrainerCallback], **more: Any
) -> Trainer:
    if hasattr(module, "encoder") and args.activation_checkpointing:
        module.encoder.activation_checkpointing_enable()
    args.activation_checkpointing = args.gradient_checkpointing = False
    trainer = _Trainer(module, args, module.collate, range(rows), **more)
    for stock in (PrinterCallback, ProgressCallback):
        trainer.remove_callback(stock)
    for callback in callbacks:
        trainer.add_callback(callback)
    return trainer


def _slow_down(trainer: Trainer, encoder: nn.Module, learning_rate: float) -> None:
    """Move the encoder's weights into groups with a learning rate of their own."""
    optimizer, own = trainer.create_optimizer(), set(encoder.parameters())
    for group in list(optimizer.param_groups):
        moved = [weights for weights in group["params"] if weights in own]
        group["params"] = [weights for weights in group["params"] if weights not in own]
        optimizer.add_param_group(group | {"params": moved, "lr": learning_rate})


def _validation_figures(model: THMMModel, logits: Tensor, truth: Tensor) -> dict[str, float]:
    config = copy.copy(model.config)
    if isinstance(config.threshold, str):
        config.threshold = "balanced" if config.threshold.startswith("precision") else config.threshold
        config.operating_points = operating_points(config.taxonomy, logits, truth, torch.tensor(config.label_counts))
    figures = score_logits(config, logits, truth)
    return {name: value for name, value in figures.items() if isinstance(value, int | float)}


def _last_checkpoint(folder: Path, args: TrainingArguments) -> Path | None:
    """The newest whole checkpoint. The first process removes those that a kill left half written."""
    with args.main_process_first(local=False):
        whole = []
        for path in folder.glob("checkpoint-*"):
            try:
                json.loads((path / "trainer_state.json").read_bytes())  # it is written after the rest
                ranks = len(list(path.glob("rng_state*.pth")))
            except (OSError, ValueError):
                ranks = 0
            if ranks == args.world_size:
                whole.append(path)
            elif args.process_index == 0:
                shutil.rmtree(path)
    return max(whole, key=lambda path: int(path.name.rpartition("-")[2]), default=None)
