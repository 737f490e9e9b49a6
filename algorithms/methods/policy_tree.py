"""A shallow tree of decisions, which can be printed as rules."""

from math import sqrt
from typing import Any

import numpy as np
from scipy import sparse

from oplbench.algorithms.base import register
from oplbench.algorithms.methods.boosted import TreeMethod, reward_models
from oplbench.algorithms.methods.boosting import Boosting, dense_columns
from oplbench.algorithms.models.trees import Tree, Trees
from oplbench.algorithms.settings.declarations import Float, Int
from oplbench.common.references import BIBTEX
from oplbench.datasets.arrays import Array
from oplbench.datasets.log import BanditLog

_NUISANCE = Boosting(rounds=50, rate=0.2)
"""A rough model serves, since it only lowers the scores' variance."""


@register
class PolicyTree(TreeMethod):
    """A tree whose leaves take the action of the highest mean Γ = r̂(x, a) + 1[a logged]·(r − r̂)/p.

    A regression tree on Γ proposes the splits, where the paper searches all trees. A split stays
    only if it raises the sum of Γ by `caution` standard errors.
    """

    name = "policy-tree"
    citation = "Athey and Wager, Policy learning with observational data, Econometrica 2021"
    bibtex = BIBTEX["athey2021policy"]

    depth = Int(3, search=(1, 4), at_least=1, at_most=12)
    leaf_share = Float(0.02, search=(0.005, 0.2), log=True, above=0, at_most=0.5)
    caution = Float(2, search=(0.5, 4), at_least=0)

    def fit(self, log: BanditLog) -> Trees:
        from sklearn.tree import DecisionTreeRegressor  # slow to import

        log = log.select(log.known)
        # The rows of one context are not independent, so they become one.
        contexts, context, count = np.unique(log.context, return_inverse=True, return_counts=True)
        means = sparse.csr_array((1 / count[context], (context, np.arange(len(log)))))
        scores = means @ doubly_robust_scores(log, self.seed)
        allowed = np.ones(scores.shape, bool) if log.available is None else log.available[contexts]
        gains = (scores - scores.mean(1, keepdims=True, where=allowed)) * allowed
        columns, rows = dense_columns(log.contexts[contexts])
        proposal = DecisionTreeRegressor(
            max_depth=self.depth,
            min_weight_fraction_leaf=float(self.leaf_share),
            random_state=self.seed,
        ).fit(rows, gains, count)
        tree = _pruned(proposal.tree_, rows, gains, count, allowed, float(self.caution))
        never_tried = log.space.counts(log.action) == 0
        bias = -4 * np.abs(tree.value).max(initial=1) * never_tried
        return Trees.of(bias, [tree._replace(feature=columns[tree.feature])])


def doubly_robust_scores(log: BanditLog, seed: int) -> Array:
    """Γ, from models that did not learn from the row. Weights are clipped at √n."""
    scores = np.zeros((len(log), log.space.size))
    for fold in reward_models(log, _NUISANCE, seed):
        if fold.held_out.any():
            own = fold.effects.scores(log.contexts[log.context[fold.held_out]])
            scores[fold.held_out] = own + fold.shared[fold.held_out, None]
    logged = np.arange(len(log)), log.action
    weight = np.exp(np.minimum(-log.log_propensity, np.log(sqrt(len(log)) + log.space.size)))
    scores[logged] += weight * (-log.cost - scores[logged])
    return scores


def _pruned(
    proposal: Any, rows: Array, gains: Array, count: Array, allowed: Array, caution: float
) -> Tree:
    """A leaf's value is each action's mean gain. A row takes the best that it allows."""
    feature, threshold = proposal.feature.clip(min=0), proposal.threshold
    children = np.arange(len(feature)).repeat(2).reshape(-1, 2)
    value = np.zeros((len(feature), gains.shape[1]))

    def gained_below(node: int, own: Array) -> Array:
        """What each of the node's rows gains, once its branches are pruned."""
        offered = count[own] @ allowed[own]
        value[node] = count[own] @ gains[own] / offered.clip(min=1)
        as_leaf: Array = (
            count[own] * gains[own, np.where(allowed[own], value[node], -np.inf).argmax(1)]
        )
        sides = proposal.children_left[node], proposal.children_right[node]
        if sides[0] < 0:
            return as_leaf
        as_split, goes_right = np.zeros(len(own)), rows[own, feature[node]] > threshold[node]
        for child, mask in zip(sides, (~goes_right, goes_right), strict=True):
            as_split[mask] = gained_below(child, own[mask])
        lead = as_split - as_leaf
        if lead.sum() <= caution * lead.std() * sqrt(len(lead)):
            return as_leaf
        children[node] = sides
        return as_split

    gained_below(0, np.arange(len(rows)))
    return Tree(feature, threshold, children, value)
