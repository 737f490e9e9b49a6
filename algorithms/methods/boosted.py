"""The direct method with gradient-boosted trees."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from oplbench.algorithms.base import Algorithm, register
from oplbench.algorithms.methods.boosting import Boosting, dense_columns
from oplbench.algorithms.methods.constants import PRIOR_ROWS
from oplbench.algorithms.models.trees import Tree, Trees
from oplbench.algorithms.settings.declarations import Float, Int
from oplbench.common.hashing import random_stream
from oplbench.common.references import BIBTEX
from oplbench.datasets.arrays import Array
from oplbench.datasets.log import BanditLog, LogKind

_FOLDS = 3
_MOST_ACTIONS, _MOST_DENSE_FEATURES = 200, 500
_PENALTIES = np.array([10, 3, 1, 0.3, 0.1, 0.01])
"""For each row."""
_NEVER = 1e3


class TreeMethod(Algorithm):
    """Its `fit` returns `Trees`."""

    @classmethod
    def declines(cls, log: LogKind, settings: Mapping[str, Any]) -> str | None:
        if not log.space.logit_per_action:
            return "its trees score each action, which only classes allow"
        if log.space.size > _MOST_ACTIONS:
            return f"it boosts trees for each action, and so takes at most {_MOST_ACTIONS}"
        if log.n_features > _MOST_DENSE_FEATURES and not log.sparse:
            return f"its trees would be too slow on over {_MOST_DENSE_FEATURES} dense features"
        return None


@register
class Boosted(TreeMethod):
    """Takes the best action of r̂(x, a) = m(x) + βₐ·x + τₐ(x), where m and τₐ are boosted trees.

    m takes up what all actions share. Where the features say nothing of which action is best, β
    is shrunk, τ gets few trees or none, and the policy stays near the best constant.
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
        trees = [tree._replace(value=tree.value / len(folds)) for x in folds for tree in x.trees]
        bias, slope = (np.mean([getattr(x, name) for x in folds], 0) for name in ("bias", "slope"))
        never_tried = log.space.counts(log.action[log.known]) == 0
        return Trees.of(bias - _NEVER * never_tried, trees, (folds[0].columns, slope))


class Fold(NamedTuple):
    """A model of the reward, which is minus the cost, fitted without some of the rows."""

    held_out: Array
    shared: Array
    """m(x) of every row."""
    bias: Array
    columns: Array
    slope: Array
    trees: Sequence[Tree]

    @property
    def effects(self) -> Trees:
        return Trees.of(self.bias, self.trees, (self.columns, self.slope))


def reward_models(log: BanditLog, boosting: Boosting, seed: int) -> list[Fold]:
    """Each context is held out once, and there says how much to fit."""
    contexts, context = np.unique(log.context, return_inverse=True)
    fold = random_stream(seed, "boosting").permutation(len(contexts))[context] % _FOLDS
    (columns, rows), reward = dense_columns(log.features), -log.cost
    of_action = [np.flatnonzero(log.action == action) for action in range(log.space.size)]

    def fitted(stops: Array) -> Fold:
        mean = reward[~stops].mean(keepdims=True) if not stops.all() else np.zeros(1)
        shared = Trees.of(mean, boosting.trees(rows, reward, stops, seed)).scores(rows)[:, 0]
        bias, slope = _ridge_for_each_action(rows, reward - shared, of_action, stops)
        trees = []
        for action, own in enumerate(of_action):
            rest = reward[own] - shared[own] - rows[own] @ slope[:, action]
            for tree in boosting.trees(rows[own], rest, stops[own], seed):
                trees.append(tree._replace(feature=columns[tree.feature], first_action=action))
        return Fold(stops, shared, bias, columns, slope, trees)

    return [fitted(fold == number) for number in range(_FOLDS)]


def _ridge_for_each_action(
    rows: Array, target: Array, of_action: Sequence[Array], stops: Array
) -> tuple[Array, Array]:
    """Intercepts and slopes, under the one penalty that does best on the rows of `stops`."""
    from sklearn.linear_model import ridge_regression  # slow to import

    scale = np.where((spread := rows.std(0, dtype=float)) > 0, spread, np.inf)
    slopes = np.zeros((len(_PENALTIES) + 1, rows.shape[1], len(of_action)))
    biases, errors = np.zeros((len(slopes), len(of_action))), np.zeros(len(slopes))
    for action, own in enumerate(of_action):
        learning, judging = own[~stops[own]], own[stops[own]]
        if not len(learning):
            continue
        centre, level = rows[learning].mean(0, dtype=float), target[learning].mean()
        standard = (rows[learning] - centre) / scale
        targets = np.tile(target[learning, None] - level, len(_PENALTIES))
        penalties = _PENALTIES * len(learning) + PRIOR_ROWS
        # The first row of `slopes` stays 0, for features that say nothing.
        slopes[1:, :, action] = ridge_regression(standard, targets, penalties) / scale
        level *= len(learning) / (len(learning) + PRIOR_ROWS)
        biases[:, action] = level - slopes[:, :, action] @ centre
        predicted = rows[judging] @ slopes[:, :, action].T + biases[:, action]
        errors += np.square(predicted - target[judging, None]).sum(0)
    return biases[errors.argmin()], slopes[errors.argmin()]
