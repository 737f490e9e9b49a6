"""The methods whose policies are trees, and the best constant action of a log."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingRegressor

from made_up_logs import bank, load, shop
from oplbench.algorithms import Trees
from oplbench.algorithms.base import ALGORITHMS
from oplbench.algorithms.methods.boosting import Boosting
from oplbench.algorithms.methods.constants import best_constant
from oplbench.algorithms.methods.policy_tree import doubly_robust_scores
from oplbench.datasets import LoggedData
from support import settings_for

METHODS = ["boosted", "policy-tree"]


def fitted(name, log, **given):
    return ALGORITHMS[name](settings_for(ALGORITHMS[name], log, **given)).fit(log)


def test_the_boosted_trees_predict_as_scikit_learn_does():
    rng = np.random.default_rng(0)
    rows, stops = rng.normal(size=(900, 4)).astype("f4"), np.arange(900) < 300
    target = np.sign(rows[:, 0] * rows[:, 1]) + rows[:, 2] + rng.normal(size=900)
    trees = Boosting(depth=4).trees(rows, target, stops, seed=0)
    theirs = HistGradientBoostingRegressor(max_iter=len(trees), max_depth=4)
    expected = theirs.fit(rows[~stops], target[~stops]).predict(rows)
    ours = Trees.of([target[~stops].mean()], trees)
    assert 5 < len(trees) < 200
    assert ours.scores(rows)[:, 0] == pytest.approx(expected)
    assert ours.scores(sparse.csr_array(rows))[:, 0] == pytest.approx(expected)


@pytest.mark.parametrize(("name", "share"), [("boosted", 0.95), ("policy-tree", 1)])
def test_where_the_features_tell_nothing_the_policy_is_near_the_best_constant(name, share):
    log = load(bank()).train
    assert (fitted(name, log)(log.contexts).argmax(1) == 1).mean() >= share


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize("as_sparse", [False, True])
def test_a_segment_is_found(name, as_sparse):
    rows = bank(personal=0.55)
    log = load(rows).train
    if as_sparse:
        rare = sparse.random_array((3000, 300), density=0.001, rng=0)
        log = replace(log, contexts=sparse.hstack([rare, log.contexts]))
    chosen = fitted(name, log)(log.contexts).argmax(1)
    assert (chosen == np.where(rows["x"] > 0, 0, 1)).mean() > 0.93


def test_boosting_follows_a_trend_in_many_features():
    rng = np.random.default_rng(0)
    features, item = rng.normal(size=(3000, 12)), rng.integers(2, size=3000)
    effect = features.mean(1)
    reward = (item - 0.5) * effect + rng.normal(0, 0.5, 3000)
    data = LoggedData.from_arrays(features=features, action=item, propensity=0.5, reward=reward)
    assert (fitted("boosted", data.train)(features).argmax(1) == (effect > 0)).mean() > 0.9


@pytest.mark.parametrize("name", [*METHODS, "constant"])
def test_an_action_that_was_never_tried_comes_last(name):
    log = load(bank(300), actions=["card", "loan", "none", "zebra"]).train
    policy = best_constant(log) if name == "constant" else fitted(name, log)
    assert {*policy.scores(log.contexts).argmin(1)} == {3}


def test_the_scores_of_a_policy_tree_are_unbiased_under_an_uneven_logger():
    data = load(shop(9000, sharpness=0.7))
    # Each city clicks on its own item with 0.6, and on the others with 0.2.
    assert 1 + doubly_robust_scores(data.whole, 0).mean(0) == pytest.approx([1 / 3] * 3, abs=0.025)


def test_the_best_constant_is_weighted_by_the_propensities_and_not_won_by_one_lucky_row():
    """`card` is logged mostly where everyone clicks, and `none` once, with a click."""
    rng = np.random.default_rng(0)
    keen = rng.random(4000) < 0.5
    card = rng.random(4000) < np.where(keen, 0.9, 0.1)
    rows = bank(4000).assign(
        item=np.where(card, "card", "loan"),
        p=np.where(keen == card, 0.9, 0.1),
        click=1 * (rng.random(4000) < 0.1 + 0.5 * keen + 0.2 * ~card),
    )
    rows.loc[0, ["item", "click"]] = "none", 1
    assert rows.groupby("item")["click"].mean().argsort().tolist() == [1, 0, 2]
    assert best_constant(load(rows).whole).bias.argmax() == 1


def test_an_action_gets_no_credit_for_the_customers_who_may_have_it():
    """Only keen customers may have a loan, and it suits them less than a card."""
    rows = bank(barring=True)
    keen = rows["offers"].str.contains("loan")
    chance = np.where(keen, rows["item"].map({"card": 0.7, "loan": 0.6, "none": 0.3}), 0.05)
    rows["click"] = 1 * (np.random.default_rng(0).random(len(rows)) < chance)
    assert rows.groupby("item")["click"].mean().idxmax() == "loan"
    scores = best_constant(load(rows, available="offers").whole).bias
    assert scores.argsort().tolist() == [2, 1, 0]
