"""Fits the fusion and the thresholds, on patents that the heads and the signals have not seen."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..configuration_thmm import THMMConfig
from ..features_thmm import Features
from ..fusion_thmm import Described, Fusion
from ..modeling_thmm import THMMModel
from .thresholds import operating_points, precision_curve

MAX_HELD_OUT = 10_000  # patents; the fusion has a thousand parameters, and gains nothing from more
_CHUNK = 128
_HARD, _EASY = 60, 25  # the wrong labels kept of a patent: its most plausible, and on average this many of the rest
_STEPS, _BATCH = 1000, 2048
# Gaussian priors, which tighten under _FEW_PAIRS pairs of patent and label, where the scores would be overconfident.
_LINEAR_PRIOR, _NETWORK_PRIOR, _FEW_PAIRS = 2.0, 1.0, 30_000
_DESCRIBED_PRIOR = 0.1  # around _UNTRAINED; its inputs are cosines, not standardised
# For a taxonomy with no example at all: the weights of the titles' channels and their leads, and the bias.
# They were fitted once, on the validation split of benchmarks/few_shot.py.
_UNTRAINED = ([9.0, 0.0, 2.0, 8.0, 0.0, 0.0], -3.3)
UNTRAINED_THRESHOLD = 0.25


@dataclass
class Evidence:
    """What one model's heads and signals say of patents outside its training set."""

    channels: dict[str, Tensor]
    counts: Tensor  # of the labels in that training set
    present: Tensor
    truth: Tensor


@torch.no_grad()
def gather_evidence(model: THMMModel, features: Features, truth: Tensor, counts: Tensor) -> list[Evidence]:
    model.eval()
    evidence = []
    for rows in torch.arange(min(len(features), MAX_HELD_OUT)).split(_CHUNK):
        part = features[rows].to(model.device)
        evidence.append(Evidence(model.channels(part), counts, part.present, truth[rows].to(model.device)))
    return evidence


def calibrate(model: THMMModel, whole: Sequence[Evidence], thinned: Sequence[Evidence], seed: int) -> Tensor:
    """Fit on patents with all their fields and with one. Returns the logits of the former."""
    torch.manual_seed(seed)
    counts = torch.tensor(model.config.label_counts)
    if model.fusion is not None:
        _fit_fusion(model.fusion, [*whole, *thinned], counts >= model.config.described_below)
    if model.described is not None:
        _fit_described(model.described, [*whole, *thinned])
    with torch.no_grad():
        parts = [
            model.fuse(part.channels, part.counts, part.present) if model.fusion else part.channels["heads"][..., 0]
            for part in whole
        ]
    logits = torch.cat(parts).cpu()
    _set_thresholds(model.config, logits, torch.cat([part.truth for part in whole]).cpu())
    return logits


def _set_thresholds(config: THMMConfig, logits: Tensor, truth: Tensor) -> None:
    config.operating_points = operating_points(config.taxonomy, logits, truth, torch.tensor(config.label_counts))
    config.precision_curve = precision_curve(config.taxonomy, logits, truth)


def _pairs(part: Evidence, known: Tensor) -> tuple[Tensor, Tensor]:
    """Which (patent, label) pairs to learn from, and the weights that undo the sampling."""
    channels = torch.cat(list(part.channels.values()), -1)
    spread = channels.std(1, keepdim=True, correction=0).clamp(min=1e-6)
    plausible = ((channels - channels.mean(1, keepdim=True)) / spread).mean(-1)
    hard = torch.zeros_like(part.truth).scatter_(1, plausible.topk(min(_HARD, len(known))).indices, True)
    chance = torch.where(part.truth | hard, 1.0, min(1.0, _EASY / len(known)))
    kept = (torch.rand(chance.shape).to(chance) < chance) & known.to(chance.device)
    return kept, 1 / chance[kept]


def _fit_fusion(fusion: Fusion, evidence: Sequence[Evidence], known: Tensor) -> None:
    rows = []
    for part in evidence:
        kept, weights = _pairs(part, known)
        inputs = fusion.inputs(torch.cat(list(part.channels.values()), -1), part.counts, part.present)
        rows.append((inputs[kept], part.truth[kept], weights))
    inputs, truth, weights = (torch.cat(column) for column in zip(*rows, strict=True))
    fusion.centre, fusion.spread = inputs.mean(0), inputs.std(0, correction=0).clamp(min=0.02)
    # What describes the label and the fields may barely vary here, and must not be blown up when it does later.
    described_from = 3 * sum(channel.shape[-1] for channel in evidence[0].channels.values())
    fusion.spread[described_from:].clamp_(min=0.5)
    doubt = max(1.0, _FEW_PAIRS / len(inputs))
    nn.init.zeros_(fusion.linear.weight)
    nn.init.constant_(fusion.linear.bias, float(truth.float().mean().logit(eps=1e-3)))

    def prior() -> Tensor:
        network = sum(values.square().sum() for values in fusion.network.parameters())
        return doubt * (_LINEAR_PRIOR * fusion.linear.weight.square().sum() + _NETWORK_PRIOR * network)

    _descend(fusion, inputs, truth, weights, prior, 0.02)


def _fit_described(described: Described, evidence: Sequence[Evidence]) -> None:
    inputs = torch.cat([described.inputs(part.channels["titles"]).flatten(0, 1) for part in evidence])
    truth = torch.cat([part.truth.flatten() for part in evidence])
    assume_untrained(described)
    weight, bias = described.linear.weight, described.linear.bias
    start = weight.detach().clone()

    def prior() -> Tensor:
        return _DESCRIBED_PRIOR * ((weight - start).square().sum() + (bias - _UNTRAINED[1]).square().sum())

    _descend(described, inputs, truth, torch.ones_like(inputs[:, 0]), prior, 0.1)


def _descend(
    module: nn.Module, inputs: Tensor, truth: Tensor, weights: Tensor, prior: Callable[[], Tensor], rate: float
) -> None:
    optimizer = torch.optim.Adam(module.parameters(), rate, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, _STEPS)
    for _ in range(_STEPS):
        rows = torch.randint(len(inputs), (_BATCH,)) if len(inputs) > _BATCH else slice(None)
        loss = F.binary_cross_entropy_with_logits(module(inputs[rows]), truth[rows].float(), weights[rows])
        optimizer.zero_grad()
        (loss + prior() / (2 * len(inputs))).backward()
        optimizer.step()
        schedule.step()


@torch.no_grad()
def assume_untrained(described: Described) -> None:
    weights, bias = _UNTRAINED
    described.linear.weight.copy_(torch.tensor([weights]))
    described.linear.bias.fill_(bias)
