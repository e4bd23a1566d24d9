"""F1 on resamples of the test patents. Every system gets the same resamples, so their differences are paired."""

from collections.abc import Sequence

import torch
from torch import Tensor

RESAMPLES = 1000


def resample_weights(patents: int) -> Tensor:
    """How often each patent is drawn, as [1 + resamples, patents]. The first row is the test split as it is."""
    draws = torch.randint(patents, (RESAMPLES, patents), generator=torch.Generator().manual_seed(0))
    counts = torch.zeros(RESAMPLES, patents).scatter_add_(1, draws, torch.ones(RESAMPLES, patents))
    return torch.cat([torch.ones(1, patents), counts])


def resampled_f1(weights: Tensor, runs: Sequence[Tensor], truth: Tensor) -> dict[str, Tensor]:
    """Macro- and micro-F1 under each row of `weights`, averaged over the runs' decisions [patents, labels]."""
    macro, micro = [], []
    for decided in runs:
        right = 2 * weights @ (decided & truth).float()
        total = weights @ (decided.float() + truth.float())
        macro.append((right / total.clamp(min=1)).mean(1))
        micro.append(right.sum(1) / total.sum(1).clamp(min=1))
    return {"macro_f1": torch.stack(macro).mean(0), "micro_f1": torch.stack(micro).mean(0)}


def interval(differences: Tensor) -> dict[str, float]:
    """The observed difference, and the middle 95% of the resampled ones."""
    low, high = differences[1:].quantile(torch.tensor([0.025, 0.975])).tolist()
    return {"difference": float(differences[0]), "low": low, "high": high}
