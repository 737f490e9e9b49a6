"""Estimated propensities, for a log that recorded none."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from oplbench.common.errors import UserError
from oplbench.common.hashing import random_stream
from oplbench.datasets.arrays import Array, Features

_FOLDS = 3
_STRENGTHS = (0.001, 0.01, 0.1, 1.0, 10.0)
_UNIFORM_SHARE = 0.01
"""Mixed in, so that an action that a model never saw has a finite weight."""
_FIT_ROWS = 50_000
_BLOCK_CELLS = 1 << 23
_MAX_WEIGHTS = 5_000_000


def cross_fitted(
    contexts: Features,
    action: Array,
    actions: int,
    part: Array,
    group: Array | None,
    weight: Array | None = None,
) -> Array:
    """Each row's probability under logistic regressions that saw neither it nor a held-out row.

    A training row gets the model of the other folds, and a held-out row the mean of all models.
    """
    if (weights := contexts.shape[1] * actions) > _MAX_WEIGHTS:
        raise UserError(
            f"estimating propensities takes {weights:,} weights, but the limit is "
            f"{_MAX_WEIGHTS:,}; use fewer features"
        )
    rng = random_stream(0, "propensity folds")
    training, held_out = rng.permutation(np.flatnonzero(part == 0)), np.flatnonzero(part)
    units = np.unique(training if group is None else group[training], return_inverse=True)[1]
    if units.max() + 1 < _FOLDS:
        raise UserError(f"estimating propensities needs {_FOLDS} training rows of different groups")
    fold = rng.permutation(units.max() + 1)[units] % _FOLDS
    most = min(_FIT_ROWS, 4 * _BLOCK_CELLS // actions)

    def fit(index: int, strength: float) -> LogisticRegression | int:
        rows = training[fold != index][:most]
        if len(seen := np.unique(action[rows])) == 1:
            return int(seen[0])
        shares = None if weight is None else weight[rows] / weight[rows].mean()
        return LogisticRegression(C=strength).fit(contexts[rows], action[rows], shares)

    def predict(model: LogisticRegression | int, rows: Array) -> Array:
        chosen = []
        for block in np.array_split(rows, 1 + len(rows) * max(actions, 256) // _BLOCK_CELLS):
            table = np.zeros((len(block), actions))
            if isinstance(model, int):
                table[:, model] = 1
            else:
                table[:, model.classes_] = model.predict_proba(contexts[block])
            chosen.append(table[np.arange(len(block)), action[block]])
        mixed: Array = (1 - _UNIFORM_SHARE) * np.concatenate(chosen) + _UNIFORM_SHARE / actions
        return mixed

    estimate = np.zeros(len(action))
    # One thread, so that the estimates do not depend on the number of cores.
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        tried = {strength: fit(0, strength) for strength in _STRENGTHS}
        check = training[fold == 0][:most]
        best = max(tried, key=lambda strength: np.log(predict(tried[strength], check)).mean())
        for index in range(_FOLDS):
            model = fit(index, best) if index else tried[best]
            estimate[training[fold == index]] = predict(model, training[fold == index])
            estimate[held_out] += predict(model, held_out) / _FOLDS
    return estimate
