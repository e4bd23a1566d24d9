"""The trained classifiers: a document vector [records, inputs] in, one logit per label out."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .encoder_thmm import one_dnn_linear, suits_one_dnn
from .taxonomy_thmm import Taxonomy

NOT_SCORED = -30.0  # the logit of a label that pruning passed over
_FEW_RECORDS = 8  # up to here, the fastest product is the plain one, with each record's features side by side
_CACHED = 2**17  # numbers that stay in a CPU's cache from one pass to the next


class Dense(nn.Module):
    """A linear layer for each of several nodes. Activations are [nodes, features, records]."""

    def __init__(self, nodes: int, inputs: int, outputs: int, fan_in: int | None = None, bias: bool = True) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(nodes, outputs, inputs))
        self.bias = nn.Parameter(torch.empty(nodes, outputs, 1)) if bias else None
        self.bound = (fan_in or inputs) ** -0.5
        self.spare: Tensor | None = None

    def reset_parameters(self) -> None:
        for values in self.parameters():
            nn.init.uniform_(values, -self.bound, self.bound)

    def train(self, mode: bool = True) -> "Dense":
        self.spare = self.spare if mode else None
        return super().train(mode)

    def forward(self, x: Tensor, nodes: slice) -> Tensor:
        """`x` is [nodes, inputs, records], or [inputs, records] when every node reads the same."""
        if self.training and _eager_on_cpu(x):
            product = _Product.apply(self.weight, x, self)
        elif x.dim() == 2 and x.shape[1] > _FEW_RECORDS and suits_one_dnn(x.device):
            weight = self.weight[nodes]
            product = one_dnn_linear(x.T, weight.flatten(0, 1), step=16).T.unflatten(0, weight.shape[:2])
        else:
            product = _product(self.weight[nodes], x)
        return product if self.bias is None else product.add_(self.bias[nodes])


def _eager_on_cpu(x: Tensor) -> bool:
    return x.device.type == "cpu" and not torch.compiler.is_compiling()


def _product(weight: Tensor, x: Tensor) -> Tensor:
    return torch.bmm(weight, x) if x.dim() == 3 else (weight.flatten(0, 1) @ x).unflatten(0, weight.shape[:2])


class _Product(torch.autograd.Function):
    """`_product`, with the weight's gradient written into the same memory at every step.

    At the paper's size a gradient is a gigabyte, and a CPU takes longer to map fresh pages than to fill them.
    """

    @staticmethod
    def forward(ctx: Any, weight: Tensor, x: Tensor, layer: Dense) -> Tensor:
        ctx.save_for_backward(weight, x)
        ctx.layer = layer
        return _product(weight, x).detach()  # autograd forbids adding to a view that was made here

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor | None, None]:
        (weight, x), layer = ctx.saved_tensors, ctx.layer
        grad, x = grad.to(weight.dtype), x.to(weight.dtype)
        # Anything else that still holds the memory, such as an accumulating gradient, rules out its reuse.
        if layer.spare is None or torch._C._storage_Use_Count(layer.spare.untyped_storage()._cdata) > 2:
            layer.spare = torch.empty_like(weight)
        to_x: Tensor | None
        if x.dim() == 3:
            torch.bmm(grad, x.mT, out=layer.spare)
            to_x = torch.bmm(weight.mT, grad)
        else:
            torch.mm(grad.flatten(0, 1), x.T, out=layer.spare.flatten(0, 1))
            to_x = weight.flatten(0, 1).T @ grad.flatten(0, 1) if ctx.needs_input_grad[1] else None
        return layer.spare.detach(), to_x, None


class _ReluDropout(torch.autograd.Function):
    """Both at once, in place. A CPU draws random numbers one by one, so each is split into eight bytes."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, chance: float) -> Tensor:
        cut = round(256 * chance)
        draws = torch.empty(x.numel() // 8 + 1, dtype=torch.int64).random_(-(2**63), None).view(torch.uint8)
        ctx.scale = 256 / (256 - cut)
        for part, kept in zip(x.view(-1).split(_CACHED), draws.ge_(cut).split(_CACHED), strict=False):
            part.relu_().mul_(kept[: len(part)]).mul_(ctx.scale)
        ctx.mark_dirty(x)
        ctx.save_for_backward(x)
        return x

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        torch.ops.aten.threshold_backward(grad, ctx.saved_tensors[0], 0, grad_input=grad)  # only this layer reads it
        return grad.mul_(ctx.scale), None


class Level(nn.Module):
    """The paper's heads for the nodes of one level."""

    def __init__(self, nodes: int, inputs: int, width: int, linked: bool, dropout: float) -> None:
        super().__init__()
        fan_in = inputs + width * linked  # the first layer reads the document joined to the parent's hidden layer
        self.document = Dense(nodes, inputs, width, fan_in)
        self.link = Dense(nodes, width, width, fan_in, bias=False) if linked else None
        self.hidden = Dense(nodes, width, width)
        self.output = Dense(nodes, width, 1)
        self.dropout = dropout

    def forward(self, documents: Tensor, parents: Tensor | None, nodes: slice = slice(None)) -> tuple[Tensor, Tensor]:
        first = self.document(documents, nodes)
        if self.link is not None:
            first += self.link(parents, nodes)
        if first.shape[-1] <= _FEW_RECORDS and not self.training:
            first = first.mT.contiguous().mT
        second = self._activate(self.hidden(self._activate(first), nodes))
        return self.output(second, nodes)[:, 0], second

    def _activate(self, x: Tensor) -> Tensor:
        if self.training and _eager_on_cpu(x):
            return _ReluDropout.apply(x, self.dropout)
        return F.dropout(x.relu_(), self.dropout, self.training)


class NodeHeads(nn.Module):
    """The paper's heads: two hidden layers for every node, the first of which also reads the parent's second."""

    def __init__(self, taxonomy: Taxonomy, inputs: int, width: int, dropout: float, linked: bool) -> None:
        super().__init__()
        self.taxonomy = taxonomy
        self.levels = nn.ModuleList(
            Level(level.stop - level.start, inputs, width, linked and depth > 0, dropout)
            for depth, level in enumerate(taxonomy.levels)
        )

    def forward(self, documents: Tensor, prune_below: float = 0.0) -> Tensor:
        if not self.training and (prune_below or suits_one_dnn(documents.device)):  # a family fits in the cache
            return self._walk(documents, prune_below)
        logits, hidden, above = [], documents, 0
        for heads, level in zip(self.levels, self.taxonomy.levels, strict=True):
            parents = None
            if heads.link is not None:
                parents = hidden.index_select(
                    0, torch.tensor(self.taxonomy.parents[level], device=hidden.device) - above
                )
            scores, hidden = heads(documents.T, parents)
            logits.append(scores)
            above = level.start
        return torch.cat(logits).T

    @torch.no_grad()
    def start_from(self, rates: Tensor) -> None:
        """Begin at each label's rate. From even odds, the first steps drive the rare labels too far down to recover."""
        for heads, level in zip(self.levels, self.taxonomy.levels, strict=True):
            heads.get_parameter("output.bias").copy_(rates[level].logit()[:, None, None])

    def _walk(self, documents: Tensor, prune_below: float) -> Tensor:
        """Score a family of siblings only for the records in which its parent is plausible."""
        taxonomy = self.taxonomy
        logits = documents.new_full((len(taxonomy), len(documents)), NOT_SCORED)
        waiting: list[tuple[int, Tensor, Tensor | None]] = [(-1, torch.arange(len(documents)).to(logits.device), None)]
        while waiting:
            parent, rows, state = waiting.pop()
            family = taxonomy.children[parent]
            depth = taxonomy.depths[family.start]
            start = taxonomy.levels[depth].start
            scores, hidden = self.levels[depth](
                documents[rows].T, state, slice(family.start - start, family.stop - start)
            )
            logits[family, rows] = scores.to(logits.dtype)
            for i, plausible in enumerate(scores.sigmoid() >= prune_below):
                if family.start + i in taxonomy.children and len(kept := plausible.nonzero()[:, 0]):
                    waiting.append((family.start + i, rows[kept], hidden[i].T[kept].T))
        return logits.T


class TrunkHeads(nn.Module):
    """One hidden layer shared by all labels. A label's odds are its own times the probability of its parent."""

    def __init__(self, taxonomy: Taxonomy, inputs: int, width: int, dropout: float) -> None:
        super().__init__()
        self.taxonomy = taxonomy
        self.trunk = nn.Sequential(nn.Dropout(dropout / 2), nn.Linear(inputs, width), nn.GELU(), nn.Dropout(dropout))
        self.output = nn.Linear(width, len(taxonomy))

    def forward(self, documents: Tensor, prune_below: float = 0.0) -> Tensor:
        return self.taxonomy.down(self.output(self.trunk(documents)), lambda own, parent: own + F.logsigmoid(parent))

    @torch.no_grad()
    def start_from(self, rates: Tensor) -> None:
        """Begin at each label's rate in training, so that no steps are spent on learning that labels are rare."""
        of_parents = torch.cat([rates, rates.new_ones(1)])[self.taxonomy.parents]
        self.output.bias.copy_(rates.logit() - of_parents.log())
        self.output.weight.zero_()


class FlatHeads(nn.Linear):
    """One linear layer, blind to the taxonomy: an ablation."""

    def forward(self, documents: Tensor, prune_below: float = 0.0) -> Tensor:
        return super().forward(documents)

    @torch.no_grad()
    def start_from(self, rates: Tensor) -> None:
        self.bias.copy_(rates.logit())
