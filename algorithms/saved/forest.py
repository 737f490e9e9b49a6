"""A policy of decision trees, saved."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields
from typing import ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from oplbench.algorithms.models.networks import GREEDY
from oplbench.algorithms.models.trees import Trees
from oplbench.algorithms.saved.network import Architecture, Network
from oplbench.common.errors import UserError
from oplbench.datasets.arrays import Features

Sides = Callable[[int, float], tuple[str, str]]
"""Words for a feature being at most a threshold, and for its being above."""


class Forest(Network):
    """Its tensors are the fields of `Trees`."""

    model: ClassVar[str] = "trees"
    format = 3

    @classmethod
    def of(cls, trees: Trees, features: int) -> Self:
        sizes = {"features": features, "outputs": len(trees.bias)}
        form = Architecture(model=cls.model, **sizes, standardize=False, sharpness=GREEDY)
        return cls(form, vars(trees))

    def __post_init__(self) -> None:
        form = self.architecture
        names = {field.name for field in fields(Trees)}
        if {*self.tensors} != names or not self._trees.fits(form.features, form.outputs):
            raise UserError("its tensors are not trees that fit the network's description")

    @property
    def _trees(self) -> Trees:
        return Trees(**self.tensors)

    def in_blocks(self, features: Features) -> Iterator[Tensor]:
        for scores in self._trees.in_blocks(features):
            yield torch.from_numpy(scores * self.architecture.sharpness)

    @property
    def is_one_tree(self) -> bool:
        return len(self._trees.root) == 1 and not self._trees.slope.any()

    def rules(self, sides: Sides, names: Sequence[object], choices: int) -> Iterator[str]:
        """A line for each leaf of its one tree, with its best so many actions."""
        trees = self._trees
        first, width = trees.first_action[0], trees.value.shape[1]
        pending: list[tuple[int, list[str]]] = [(trees.root[0], [])]
        while pending:
            node, conditions = pending.pop()
            if trees.children[node, 0] != node:
                words = sides(int(trees.feature[node]), float(trees.threshold[node]))
                branches = zip(trees.children[node], words, strict=True)
                pending += [(child, [*conditions, side]) for child, side in branches][::-1]
                continue
            scores = trees.bias.copy()
            scores[first : first + width] += trees.value[node]
            best = ", else ".join(
                str(names[x]) for x in np.argsort(-scores, kind="stable")[:choices]
            )
            yield f"if {' and '.join(conditions)}: {best}" if conditions else f"always: {best}"
