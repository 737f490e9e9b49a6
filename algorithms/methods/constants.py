"""The policies that ignore the context."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from oplbench.algorithms.base import Algorithm, Policy, Privilege, register
from oplbench.algorithms.models.trees import Trees
from oplbench.algorithms.settings.declarations import Choice, Text
from oplbench.common.errors import UserError
from oplbench.datasets.arrays import Array
from oplbench.datasets.log import BanditLog, LogKind

PRIOR_ROWS = 10
"""Of the mean cost, beside each action's own. Otherwise a rare action wins by one lucky row."""
_ROUNDS = 30


@register
class Constant(Algorithm):
    """The one action that costs least: by the training labels, or on a real log by its rows."""

    name = "constant"
    aim = "constant"
    uses = ("labels",)

    source = Choice("labels", ["labels", "log"]).when(real_log=True, default="log").added()

    def __init__(self, settings: Mapping[str, Any]) -> None:
        super().__init__(settings)
        self._by_labels = bool(self.privileges(settings))

    def fit(self, log: BanditLog) -> Policy:
        if not self._by_labels:
            return best_constant(log)
        frequencies = log.space.encode(torch.tensor(log.action)).mean(0)
        best = log.space.encode(log.space.greedy(log.space.logits(frequencies))).numpy()
        return lambda features: np.tile(best, (features.shape[0], 1))

    @classmethod
    def privileges(cls, settings: Mapping[str, Any]) -> tuple[Privilege, ...]:
        return () if settings.get("source") == "log" else cls.uses

    @classmethod
    def declines(cls, log: LogKind, settings: Mapping[str, Any]) -> str | None:
        if not cls.privileges(settings):
            return None if log.space.logit_per_action else "a log can rank only a list of actions"
        if log.own_cost or not log.space.deterministic_policies:
            return "the commonest labels are the best action only where a cost counts mistakes"
        return None


def best_constant(log: BanditLog) -> Trees:
    """Ranks the actions by their self-normalised estimates, so a row takes the best it allows."""
    rows = log.select(log.known)
    weight = np.exp(rows.log_propensity.min() - rows.log_propensity)
    gain = rows.cost.mean() - rows.cost
    scores = _shrunk_means(gain, weight, rows.action, log.space.size)
    if log.available is not None:
        # An action must get no credit for the kind of row that allows it, so each kind has a level.
        kinds, kind = np.unique(
            np.packbits(log.available[rows.context], 1), return_inverse=True, axis=0
        )
        for _ in range(_ROUNDS):
            levels = _shrunk_means(gain - scores[rows.action], weight, kind, len(kinds))
            scores = _shrunk_means(gain - levels[kind], weight, rows.action, log.space.size)
    return Trees.of(np.where(log.space.counts(rows.action) > 0, scores, -2 * log.max_cost))


def _shrunk_means(values: Array, weight: Array, group: Array, groups: int) -> Array:
    total, squares, sums = (
        np.bincount(group, x, groups) for x in (weight, weight**2, weight * values)
    )
    # The mean times n / (n + PRIOR_ROWS), where n = total² / squares is the effective rows.
    means: Array = sums * total / (total**2 + PRIOR_ROWS * squares).clip(min=np.finfo(float).tiny)
    return means


@register
class Always(Algorithm):
    """Takes the `action` of that name, on a real log. Where it is barred, it takes `otherwise`."""

    name = "always"
    aim = "constant"

    action = Text()
    otherwise = Text()

    def fit(self, log: BanditLog) -> Policy:
        names = np.array([*map(str, log.action_names or ())])
        return Trees.of(2 * (names == self.action) + (names == self.otherwise))

    @classmethod
    def declines(cls, log: LogKind, settings: Mapping[str, Any]) -> str | None:
        if log.action_names is None:
            return "it names an action of a real log"
        if settings["action"] is None:
            return "it needs `action`, the name of the action to take"
        names = [*map(str, log.action_names)]
        for setting in ("action", "otherwise"):
            if settings[setting] not in (None, *names):
                raise UserError(f"{setting}: should be an action of the log, such as {names[0]!r}")
        return None
