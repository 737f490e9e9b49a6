"""Whether the propensities agree with how often each action was logged.

For any action k, w = 1[action is k] / propensity has mean 1 if the logger could always choose k,
and less otherwise. That holds whatever the contexts, and for a logger that keeps learning.
"""

import math

import numpy as np
from scipy import sparse

from oplbench.datasets.arrays import Array

FALSE_ALARMS = 1e-4
LARGEST_LOG = 300
_BETS = 0.5 * 3.0 ** -np.arange(8)
_UNSEEN_ROWS = 10
_TOLERANCE, _ABOVE, _WELL_ABOVE = 1.05, 1.1, 1.2
_POOLED_TOLERANCE = 1.012
"""Enough for 1/6 cut to 0.16."""
_ROUNDING = 0.005
"""Of a propensity that was saved with two decimals."""


def independent_share(action: Array, log_propensity: Array, group: Array | None) -> Array:
    """How much each row counts as evidence: 1, or less where a group's rows keep one action."""
    if group is None:
        return np.ones(len(action))
    sizes = np.bincount(group).astype(float)
    pairs = float(sizes @ (sizes - 1))
    if not pairs:
        return np.ones(len(action))
    # Heavy weights would drown the estimate, and capped ones show a kept action as well.
    weight = np.exp(np.minimum(-log_propensity, math.log(2 * (action.max() + 1))))
    mean = np.bincount(action, weight) / len(action)
    totals = sparse.csr_array((weight, (group, action)))
    within = (totals * totals).sum() - 2 * sizes @ (totals @ mean) + (sizes @ sizes) * (mean @ mean)
    spread = weight @ weight - len(action) * (mean @ mean)
    if spread <= 0:
        return np.ones(len(action))
    correlation = np.clip((within - spread) / pairs * len(action) / spread, 0, 1)
    share: Array = 1 / (1 + (sizes[group] - 1) * correlation)
    return share


def too_frequent(action: Array, weight: Array, actions: int, count: Array) -> Array:
    """The mask of the actions whose mean w is above 1 by more than luck and rounding explain.

    Π(1 + λ(w − 1)) has mean at most 1, so by Markov's inequality it seldom grows large. Unlike a
    standard error, this holds however heavy the weights' tail.
    """
    others = count.sum() - np.bincount(action, count, actions)
    found: Array = _wealth(action, weight / _TOLERANCE, count, others) > _enough(actions)
    return found


def most_favoured(
    bins: Array, action: Array, weight: Array, count: Array, tests: int
) -> tuple[int, float] | None:
    """An action that is too frequent among the rows of one bin, and its mean w there."""
    actions = int(action.max()) + 1
    pairs, pair = np.unique(bins.astype(np.int64) * actions + action, return_inverse=True)
    rows = np.bincount(bins, count)[pairs // actions]
    wealth = _wealth(pair, weight / _TOLERANCE, count, rows - np.bincount(pair, count))
    if wealth[best := int(wealth.argmax())] <= _enough(tests * len(pairs)):
        return None
    return int(pairs[best] % actions), float((count * weight)[pair == best].sum() / rows[best])


def seen_again(action: Array, count: Array) -> Array:
    """The rows whose action others took too. The rest stand for the actions that nobody took."""
    again: Array = np.bincount(action, count)[action] > 1.5
    return again


def pooled_weight(action: Array, log_propensity: Array, count: Array) -> Array:
    """1 / (propensity · logged actions), less what rounding explains. Its mean is at most 1.

    Under a nearly even logger it hardly varies, and so shows errors that no action's w would.
    """
    propensity = np.exp(log_propensity)
    two_decimals = np.allclose(propensity, propensity.round(2), rtol=0, atol=1e-6)
    rounding = _ROUNDING if two_decimals else _ROUNDING / 10
    actions = len(np.unique(action)) * (_POOLED_TOLERANCE + _UNSEEN_ROWS / count.sum())
    pooled: Array = seen_again(action, count) / ((propensity + rounding) * actions)
    return pooled


def heavy_bin(bins: Array, pooled: Array, count: Array, tests: int) -> bool:
    """Whether the mean of `pooled_weight` is above 1 among the rows of one bin."""
    stretched = 1 + (pooled - 1) / max(1 - pooled.min(), _POOLED_TOLERANCE - 1)
    wealth = _wealth(bins, stretched, count, np.zeros(bins.max() + 1))
    return bool(wealth.max() > _enough(tests * len(wealth)))


def miscalibrated(propensity: Array, count: Array) -> bool:
    """For two actions: whether the likelier is taken more or less often than they say.

    (1 − p)(p − 1/2) has mean 0. This allows for no rounding, so it only serves to choose between
    two readings of a column.
    """
    lead = (1 - propensity) * (propensity - 0.5)
    if lead.std() < _ROUNDING / 2 and abs(lead.mean()) < _ROUNDING / 2:
        return False
    return any(_wins(sign * lead / np.abs(lead).max(), count, 2) for sign in (1, -1))


def _wealth(own: Array, weight: Array, count: Array, others: Array) -> Array:
    """The best bet's log wealth for each value of `own`, which has w = 0 in its `others` rows."""
    wealth = [
        np.bincount(own, count * np.log1p(bet * (weight - 1)), len(others))
        + others * math.log1p(-bet)
        for bet in _BETS
    ]
    best: Array = np.max(wealth, 0)
    return best


def _enough(tests: int) -> float:
    return math.log(len(_BETS) * tests / FALSE_ALARMS)


def lopsided(action: Array, propensity: Array, count: Array) -> bool:
    """Whether the propensities above one half and those below cannot be of the same contexts.

    For each row with p > 1/2, (1 − p) / p rows took another action in such a context, with a
    propensity of 1 − p at most, or just that if there are two actions. Barred actions change
    nothing. Rows count by their distance from one half, so that rounding moves none across.
    """
    logged = np.unique(action)

    def implied(shift: float) -> Array:
        odds = np.maximum(1 - propensity + shift, 0) / np.maximum(propensity, 0.5)
        rows: Array = np.maximum(propensity - 0.5 + shift, 0) * odds
        return rows

    def seen(shift: float) -> Array:
        rows: Array = np.maximum(0.5 - propensity + shift, 0)
        return rows

    fewest, most = seen(-_ROUNDING), seen(_ROUNDING)
    least, utmost = implied(-_ROUNDING), implied(_ROUNDING)
    pairs = [(least, most)]
    if len(logged) == 2:
        pairs.append((fewest, utmost))
        for own in (action == logged[0], action == logged[1]):
            pairs += [(own * least, ~own * most), (~own * fewest, own * utmost)]
    return any(_exceeds(first, second, count, len(pairs)) for first, second in pairs)


def _exceeds(first: Array, second: Array, count: Array, tests: int) -> bool:
    """Whether the first has a mean well above the second's. Neither is negative."""
    if not (largest := max(first.max(), _ABOVE * second.max())):
        return False
    return _wins((first - _ABOVE * second) / largest, count, tests)


def _wins(lead: Array, count: Array, tests: int) -> bool:
    """Whether the mean of these, which are at least −1, is above 0."""
    return bool(max(count @ np.log1p(bet * lead) for bet in _BETS) > _enough(tests))


def above_one(weight: Array, tests: int = 1) -> bool:
    """Whether independent weights have a mean well above 1, by the bets of `too_frequent`."""
    wealth = max(np.log1p(bet * (weight / _WELL_ABOVE - 1)).sum() for bet in _BETS)
    return bool(wealth > _enough(tests))


def calibrated(action: Array, log_propensity: Array) -> Array:
    """1 / propensity, less any excess that all of an action's rows share: that is another fault."""
    weight = np.exp(np.minimum(-log_propensity, LARGEST_LOG))
    shared: Array = np.maximum(np.bincount(action, weight) / len(action), 1)[action]
    return weight / shared


def unseen_weight(weight: Array) -> float:
    """Most of a heavy tail is never logged, so more rows of the largest weight are allowed for.

    They are the more, the further that weight stands out.
    """
    top = np.sort(weight)[-_UNSEEN_ROWS:]
    return float(_UNSEEN_ROWS * top[-1] * (top[-1] / top[0]))


def too_rare(
    action: Array, weight: Array, actions: int, count: Array, offered: Array | float = 1.0
) -> Array:
    """The mask of the actions whose mean w is far below the share of rows that `offered` them."""
    total = np.bincount(action, count * weight, actions)
    error = np.sqrt(np.bincount(action, count * weight**2, actions))
    found: Array = total + 5 * error + unseen_weight(weight) < 0.9 * offered * count.sum()
    return found
