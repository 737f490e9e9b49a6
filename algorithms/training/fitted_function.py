"""The function that a method's `fit` returns, as a pack of one."""

from collections.abc import Mapping
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from torch import Tensor

from oplbench.algorithms.base import Algorithm
from oplbench.algorithms.engine.features import FeatureTable
from oplbench.algorithms.models.networks import GREEDY
from oplbench.algorithms.models.trees import Trees
from oplbench.common.plugins.global_state import current_state, in_state, standard_state
from oplbench.datasets.arrays import Array, Features, as_tensor
from oplbench.datasets.log import BanditLog
from oplbench.datasets.spaces.base import ActionSpace


class FittedFunction:
    """What `fit` sets in the process, such as a default dtype, holds only for it and its policy."""

    def __init__(
        self, method: type[Algorithm], settings: Mapping[str, Any], seed: int, log: BanditLog
    ) -> None:
        with standard_state():
            algorithm = method(settings)
            algorithm.seed = seed % 2**31  # the tuning seed is negative, which libraries refuse
            self._policy, self._its_state = algorithm.fit(log), current_state()
        if not callable(self._policy):
            raise TypeError("fit should return a function from features to probabilities")
        self._space = log.space
        self.trees = self._policy if isinstance(self._policy, Trees) else None
        # It may be slow or draw noise, so it is asked only once about the same rows.
        self._answers = WeakKeyDictionary[FeatureTable, tuple[Tensor | None, Tensor]]()

    def predict(self, table: FeatureTable, index: Tensor | None = None) -> Tensor:
        if table not in self._answers or self._answers[table][0] is not index:
            rows = table.features if index is None else table.features[index[0].cpu().numpy()]
            self._answers[table] = index, self._logits(rows).to(table.device)[:, None]
        return self._answers[table][1]

    def state(self) -> list[Tensor]:
        return []

    def _logits(self, features: Features) -> Tensor:
        if self.trees:  # Scores, unlike a certain action, tell the second best.
            return as_tensor(GREEDY * self.trees.scores(features))
        with in_state(self._its_state):
            probabilities = np.array(self._policy(features), dtype=np.float64)
        if fault := fault_in(probabilities, self._space, features.shape[0]):
            raise ValueError(fault)
        return self._space.logits(as_tensor(probabilities))


def fault_in(probabilities: Array, space: ActionSpace, rows: int) -> str | None:
    if probabilities.shape != (rows, space.size):
        return (
            f"the policy returned shape {probabilities.shape}, not {(rows, space.size)}. Return "
            "for each row the probability of each class, or that each label is on."
        )
    if np.isnan(probabilities).any():
        return (
            "a probability is NaN. Look for a division by zero, the log or root of a number "
            "that is not positive, or a weight that overflows without a `clip`."
        )
    return space.fault_in(probabilities)
