"""The tree of labels."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import groupby, pairwise

import torch
from torch import Tensor


class Taxonomy:
    """Labels in breadth-first order, so that each level, and each family of siblings, is one slice.

    `parents` holds the position of each label's parent, or -1 at the top.
    """

    def __init__(self, labels: Sequence[str], parents: Sequence[int]) -> None:
        if len(labels) != len(parents) or list(parents) != sorted(parents):
            raise ValueError(f"{len(labels)} labels and {len(parents)} parents do not make a tree in level order.")
        self.labels, self.parents = list(labels), list(parents)
        self.index = {label: i for i, label in enumerate(labels)}
        self.depths: list[int] = []
        for parent in parents:
            self.depths.append(0 if parent < 0 else self.depths[parent] + 1)
        self.levels = list(_runs(self.depths).values())
        self.children = _runs(self.parents)  # parent -> slice; the top level is under -1

    @classmethod
    def from_parents(cls, parents: Mapping[str, str | None]) -> "Taxonomy":
        children: dict[str | None, list[str]] = {}
        for label, parent in parents.items():
            children.setdefault(parent, []).append(label)
        labels = sorted(children.get(None, []))
        positions = [-1] * len(labels)
        for position, label in enumerate(labels):  # the list grows as it is walked
            family = sorted(children.get(label, []))
            labels += family
            positions += [position] * len(family)
        if len(labels) != len(parents):
            raise ValueError(f"These labels do not lead to the top of the tree: {sorted(set(parents) - set(labels))}")
        return cls(labels, positions)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def parent_of(self) -> dict[str, str | None]:
        return {label: self.labels[p] if p >= 0 else None for label, p in zip(self.labels, self.parents, strict=True)}

    @property
    def leaves(self) -> list[int]:
        return [i for i in range(len(self)) if i not in self.children]

    def path(self, node: int) -> list[int]:
        """The node and its ancestors, from the top down."""
        path = []
        while node >= 0:
            path.append(node)
            node = self.parents[node]
        return path[::-1]

    def closed(self, nodes: Iterable[int]) -> list[int]:
        return sorted({ancestor for node in nodes for ancestor in self.path(node)})

    def down(self, values: Tensor, combine: Callable[[Tensor, Tensor], Tensor] = torch.minimum) -> Tensor:
        """From the top down, replace each of `values` [records, labels] by combine(itself, its parent's new value)."""
        parts = [values[:, self.levels[0]]]
        for above, level in pairwise(self.levels):
            inherited = parts[-1][:, [parent - above.start for parent in self.parents[level]]]
            parts.append(combine(values[:, level], inherited))
        return torch.cat(parts, 1)

    def up(self, values: Tensor) -> Tensor:
        """Replace `values` [records, labels] by their maximum over each label and its descendants."""
        values = values.clone()
        for level in self.levels[:0:-1]:
            parents = torch.tensor(self.parents[level], device=values.device).expand(len(values), -1)
            values.scatter_reduce_(1, parents, values[:, level].clone(), "amax")
        return values


def _runs(values: Sequence[int]) -> dict[int, slice]:
    runs, start = {}, 0
    for value, run in groupby(values):
        stop = start + sum(1 for _ in run)
        runs[value], start = slice(start, stop), stop
    return runs
