"""The direct method with gradient-boosted trees."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from oplbench.algorithms.base import Algorithm, register
from oplbench.algorithms.methods.constants import PRIOR_ROWS
from oplbench.algorithms.models.boosting import Boosting, dense_columns
from oplbench.algorithms.models.trees import Tree, Trees
from oplbench.algorithms.settings.declarations import Float, Int
from oplbench.common.hashing import random_stream
from oplbench.common.references import BIBTEX
from oplbench.datasets.arrays import Array
from oplbench.datasets.log import BanditLog, LogKind

_FOLDS = 3
_MOST_ACTIONS = 200


class TreeMethod(Algorithm):
    """Its `fit` returns `Trees`."""

    @classmethod
    def declines(cls, log: LogKind, settings: Mapping[str, Any]) -> str | None:
        if not log.space.logit_per_action:
            return "its trees score each action, which only classes allow"
        if log.space.size > _MOST_ACTIONS:
            return f"it boosts trees for each action, and so takes at most {_MOST_ACTIONS}"
        return "trees do not suit the pixels of images" if log.image_shape else None


@register
class Boosted(TreeMethod):
    """Takes the best action of r̂(x, a) = m(x) + bₐ + τₐ(x), where m and each τₐ are boosted trees.

    m takes up what all actions share. Where the features say nothing of which action is best, τ
    gets few trees or none, and the policy stays near the best constant.
    """

    name = "boosted"
    citation = "Friedman, Greedy function approximation: a gradient boosting machine, 2001"
    bibtex = BIBTEX["friedman2001greedy"]

    depth = Int(3, search=(1, 6), at_least=1, at_most=12)
    leaf_rows = Int(20, search=(5, 200), log=True, at_least=1)
    rounds = Int(200, at_least=1, at_most=10_000)
    rate = Float(0.1, above=0, at_most=1)

    def fit(self, log: BanditLog) -> Trees:
        boosting = Boosting(self.depth, self.leaf_rows, self.rounds, float(self.rate))
        folds = reward_models(log.select(log.known), boosting, self.seed)
        trees = [tree._replace(value=tree.value / len(folds)) for x in folds for tree in x.effects]
        return Trees.of(np.mean([fold.bias for fold in folds], axis=0), trees)


class Fold(NamedTuple):
    """A model of the reward, which is minus the cost, fitted without some of the rows."""

    held_out: Array
    shared: Array
    """m(x) of every row."""
    bias: Array
    effects: Sequence[Tree]


def reward_models(log: BanditLog, boosting: Boosting, seed: int) -> list[Fold]:
    """Each context is held out once, and there says when the boosting stops."""
    contexts, context = np.unique(log.context, return_inverse=True)
    fold = random_stream(seed, "boosting").permutation(len(contexts))[context] % _FOLDS
    (columns, rows), reward = dense_columns(log.features), -log.cost

    def fitted(stops: Array) -> Fold:
        mean = reward[~stops].mean(keepdims=True) if not stops.all() else np.zeros(1)
        shared = Trees.of(mean, boosting.trees(rows, reward, stops, seed)).scores(rows)[:, 0]
        rest, action = (reward - shared), log.action
        counts = np.bincount(action[~stops], minlength=log.space.size)
        bias = np.bincount(action[~stops], rest[~stops], log.space.size) / (counts + PRIOR_ROWS)
        effects = [
            tree._replace(feature=columns[tree.feature], first_action=own)
            for own in np.unique(action).tolist()
            for tree in boosting.trees(
                rows[action == own], rest[action == own], stops[action == own], seed
            )
        ]
        never_tried = log.space.counts(action) == 0
        return Fold(stops, shared, bias - never_tried * 2 * log.max_cost, effects)

    return [fitted(fold == number) for number in range(_FOLDS)]
