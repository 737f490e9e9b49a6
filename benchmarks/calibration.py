"""How often the default interval holds the truth, and how often it finds a gain, on simulated logs.

Each log has a world and a greedy policy of its own. The policy is judged by SNIPS on the log's
last fifth, as a table would judge it, and all of the log's rows say what is known of its support.
"""

import argparse
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit, softmax

from oplbench.analysis.ope.intervals import Intervals
from oplbench.common.estimators.base import LoggedSample, TargetPolicy, on_policy
from oplbench.common.estimators.built_in import BUILT_IN
from oplbench.datasets.inspection.support import support_shown

CONTEXTS, TEST_SHARE = 2000, 0.2


class Kind(NamedTuple):
    rows: int = 10_000
    actions: int = 5
    rate: float = 0.3
    effect: float = 0.3
    """The spread of the actions' log odds in a context."""
    sharpness: float = 0.0
    """Of the logger, which is uniform at 0."""
    rows_a_user: int = 1
    barred: float = 0.0
    """The share of contexts in which the policy's action is never logged, and earns nothing."""
    sampled: float = 1.0
    """The share of the rows without a reward that is kept."""
    revenue: bool = False


KINDS = {
    "rare rewards": Kind(rows=50_000, rate=0.005, effect=0.7),
    "heavy weights": Kind(actions=10, sharpness=1.5, effect=0.7),
    "repeated users": Kind(rows_a_user=20),
    "deficient support": Kind(rate=0.9, barred=0.1),
    "no true gain": Kind(effect=0),
    "ordinary": Kind(),
    "softmax logger": Kind(sharpness=0.7),
    "sampled rows": Kind(rows=100_000, rate=0.02, sampled=0.1),
    "revenue": Kind(rate=0.1, effect=0.5, revenue=True),
    "deficient, softmax logger": Kind(rate=0.9, barred=0.1, sharpness=0.7),
}


def draw(kind, rng):
    """A log's test rows, a policy on them, the log's support, and the two true values."""
    users = CONTEXTS if kind.rows_a_user == 1 else 20 * CONTEXTS
    merit, taste, guess = rng.normal(size=(3, users, kind.actions))
    habit = rng.normal(size=(users, 1)) * (0.3 if kind.rows_a_user == 1 else 1.5)
    chance = expit(logit(kind.rate) + habit + kind.effect * merit)
    chosen = np.eye(kind.actions, dtype=bool)[(merit + guess).argmax(1)]
    barred = chosen & (rng.random((users, 1)) < kind.barred)
    chance[barred] = 0
    logger = softmax(np.where(barred, -np.inf, kind.sharpness * (taste + merit / 2)), axis=1)

    visits = rng.geometric(1 / kind.rows_a_user, kind.rows // kind.rows_a_user)
    cluster = np.repeat(np.arange(len(visits)), visits)
    user = rng.integers(users, size=len(visits))[cluster]
    action = (logger[user].cumsum(1)[:, :-1] < rng.random((len(user), 1))).sum(1)
    propensity, clicked = logger[user, action], rng.random(len(user)) < chance[user, action]
    reward = clicked * (rng.lognormal(-0.5, 1, len(user)) if kind.revenue else 1.0)
    support = support_shown(action, propensity, kind.actions, cluster)

    is_test = cluster >= (1 - TEST_SHARE) * len(visits)
    test = is_test & (clicked | (rng.random(len(user)) < kind.sampled))
    stands_for = np.where(clicked, 1, 1 / kind.sampled)[test]
    sample = LoggedSample(
        propensity=propensity[test],
        outcome=reward[test],
        modelled=np.zeros(test.sum()),
        cluster=cluster[test],
        best=reward[~is_test].max(),
        worst=0.0,
        row_weight=stands_for / stands_for.mean(),
    )
    policy = TargetPolicy((chosen[user, action] / propensity)[test], sample.modelled)
    return sample, policy, support, *((x * chance).sum(1).mean() for x in (chosen, logger))


def judged(kind, rng, intervals_of=Intervals):
    sample, policy, support, truth, of_logger = draw(kind, rng)
    intervals, estimate = intervals_of(sample, support), BUILT_IN["snips"].estimate(sample, policy)
    own, gap = intervals.of(estimate), intervals.of_difference(estimate, on_policy(sample))
    gain = round(truth - of_logger, 12)
    return {
        "true gain": gain,
        "covers value": own.low <= truth <= own.high,
        "covers gain": gap.low <= gain <= gap.high,
        "normal covers gain": abs(gap.value - gain) <= 1.96 * gap.standard_error,
        "better": gap.low > 0,
        "false better": gap.low > 0 >= gain,
    }


def measure(kind, logs=500, seed=0, intervals_of=Intervals):
    each = [judged(kind, np.random.default_rng([seed, x]), intervals_of) for x in range(logs)]
    return pd.DataFrame(each).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0, help="develop on any but 0, the manual's")
    parser.add_argument("--csv", help="also write the table here")
    given = parser.parse_args()
    found = {name: measure(kind, given.logs, given.seed) for name, kind in KINDS.items()}
    print((table := pd.DataFrame(found).T).round(4).to_string())
    if given.csv:
        table.to_csv(given.csv)


if __name__ == "__main__":
    main()
