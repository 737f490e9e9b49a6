"""Gradient boosting that adds no tree unless held-out rows gain from it."""

from typing import Any, NamedTuple

import numpy as np

from oplbench.algorithms.models.trees import Tree
from oplbench.datasets.arrays import Array, Features

_MOST_SPARSE_COLUMNS = 256
_PATIENCE = 10
_FEWEST_ROWS = 10


class Boosting(NamedTuple):
    depth: int = 3
    leaf_rows: int = 20
    rounds: int = 200
    rate: float = 0.1

    def trees(self, rows: Array, target: Array, stops: Array, seed: int) -> list[Tree]:
        """Their sum fits the target less its mean. The rows under `stops` only say when to stop."""
        from sklearn.ensemble import HistGradientBoostingRegressor  # slow to import

        if min(stops.sum(), (~stops).sum()) < _FEWEST_ROWS:
            return []
        model: Any = HistGradientBoostingRegressor(
            learning_rate=self.rate,
            max_iter=self.rounds,
            max_depth=self.depth,
            max_leaf_nodes=None,
            min_samples_leaf=self.leaf_rows,
            early_stopping=True,
            n_iter_no_change=_PATIENCE,
            tol=0,
            random_state=seed,
        )
        model.fit(rows[~stops], target[~stops], X_val=rows[stops], y_val=target[stops])
        # It has no public view of its trees. A test holds these to its `predict`.
        kept = model._predictors[: np.argmax(model.validation_score_)]
        return [_as_tree(tree.nodes) for (tree,) in kept]


def _as_tree(nodes: Array) -> Tree:
    children = np.column_stack([nodes["left"], nodes["right"]]).astype(np.int64)
    children = np.where(nodes["is_leaf"][:, None], np.arange(len(nodes))[:, None], children)
    return Tree(nodes["feature_idx"], nodes["num_threshold"], children, nodes["value"][:, None])


def dense_columns(features: Features) -> tuple[Array, Array]:
    """The columns that trees may split on, and their values. Of sparse ones, the fullest."""
    if isinstance(features, np.ndarray):
        return np.arange(features.shape[1]), features
    filled = np.bincount(features.indices, minlength=features.shape[1])
    columns = np.sort(np.argsort(-filled, kind="stable")[:_MOST_SPARSE_COLUMNS])
    return columns, features[:, columns].toarray()
