"""Logs as experiments leave them: fixed propensities, sampled rows, and barred actions."""

import json

import numpy as np
import pytest

from made_up_logs import OFFERS, bank, column, load, sampled, shop
from oplbench import UserError
from oplbench.datasets import LoggedData
from oplbench.datasets.inspection import inspect_data
from oplbench.datasets.preprocessing.folds import cross_fitting
from oplbench.datasets.preprocessing.row_weights import repeated


@pytest.mark.parametrize(
    "given", [1 / 3, "1/3", "33.33333333%", {"Card": "1/3", "loan": 1 / 3, "none ": 1 / 3}]
)
def test_a_fixed_propensity_is_as_a_column_of_it(given):
    rows = bank(60)
    assert load(rows.drop(columns="p"), propensity=given).key == load(rows).key


def test_each_action_gets_its_own_propensity_under_any_spelling_of_a_number():
    rows = bank(60).drop(columns="p").assign(item=np.tile([0, 0, 1, 2], 15))
    data = load(rows, propensity={0: 0.5, "1": 0.3, 2.0: 0.2})
    assert np.exp(column(data, "log_propensity")[:4]) == pytest.approx([0.5, 0.5, 0.3, 0.2])


def test_a_column_that_is_named_like_a_number_stays_a_column():
    assert load(bank(60).rename(columns={"p": "1"}), propensity=1).key == load(bank(60)).key


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"propensity": 0.5}, "adds up to 1.5 over the log's 3 actions"),
        ({"propensity": 33}, "33 is not a probability"),
        ({"propensity": True}, "a column's name, a number, or a mapping"),
        ({"propensity": {"card": 0.5, "loan": 0.5}}, "lacks the action 'none'"),
        ({"propensity": {"cart": 0.5}}, "did you mean 'card'"),
        ({"propensity": {"card": 0.2, "CARD": 0.2}}, "gives the action 'card' twice"),
        ({"propensity": {"card": "half"}}, "card: should be a probability"),
        ({"control": "nothing"}, "control: unknown action 'nothing'"),
        ({"weight": "x"}, "column 'x': '-0.132' is not above 0"),
        ({"weight": "p"}, "are the same column"),
        ({"folds": 3, "time": "x"}, "train on later rows"),
    ],
)
def test_mistakes(options, reason):
    with pytest.raises(UserError, match=reason):
        load(bank(60), **options)


WAYS = {
    "joined.csv": lambda lists: [" | ".join(own[::-1]).upper() + "|" for own in lists],
    "python.csv": lambda lists: lists,
    "json.csv": lambda lists: [*map(json.dumps, lists)],
    "lists.parquet": lambda lists: lists,
    "lists.jsonl": lambda lists: lists,
}


@pytest.mark.parametrize("name", WAYS)
def test_the_allowed_actions_are_read_however_they_are_saved(name, tmp_path):
    rows, path = bank(60, barring=True), tmp_path / name
    saved = rows.assign(offers=WAYS[name](rows["offers"].str.split("|").tolist()))
    if path.suffix == ".jsonl":
        saved.to_json(path, orient="records", lines=True, double_precision=15)
    else:
        getattr(saved, f"to_{path.suffix[1:]}")(path, index=False)
    data = load(path, available="offers")
    assert data.train.available.tolist() == [[x in own for x in OFFERS] for own in rows["offers"]]
    assert data.key == load(rows, available="offers").key != load(rows, ignore="offers").key
    assert data.encoder.n_features == 1


@pytest.mark.parametrize(
    ("cell", "reason"),
    [
        ("", "row 8: 'offers' lists no action"),
        ("card|lone", "row 8, column 'offers': .* allows 'lone', which is none of card, loan"),
        ("card,loan,none", "join the names by |"),
        ("loan", "row 8: 'item' holds 'card', which 'offers' does not list"),
    ],
)
def test_mistakes_in_the_allowed_actions(cell, reason):
    rows = bank(60, barring=True)
    rows.loc[7, ["item", "offers"]] = "card", cell
    with pytest.raises(UserError, match=reason):
        load(rows, available="offers")


def test_arrays_take_the_same_options():
    rows = sampled(bank(300, barring=True))
    own = {"action": rows["item"], "reward": rows["click"], "weight": rows["w"], "control": "none"}
    own |= {"propensity": rows["p"], "available": rows["offers"].str.split("|").tolist()}
    data = LoggedData.from_arrays(features=rows[["x"]], **own)
    assert (data.key, data.control) == (load(rows, weight="w", available="offers").key, 2)
    with pytest.raises(UserError, match="needs the features as a DataFrame"):
        LoggedData.from_arrays(features=rows[["x"]].to_numpy(), **own)


def checks(found):
    return [finding.check for finding in found.warnings]


def test_barred_actions_are_noticed_unless_they_are_listed():
    rows = bank(barring=True)
    listed, hidden = (inspect_data(load(rows, **{x: "offers"})) for x in ("available", "ignore"))
    assert (listed.support, checks(listed)) == ("full", [])
    assert (hidden.support, checks(hidden)) == ("partial", ["too-rare"])


def test_even_a_few_barred_actions_show_under_an_even_logger():
    rows = bank(6000, barring=True).drop(columns="offers")
    few = rows[(rows["p"] < 0.4) | (rows.index % 8 == 0)]
    found = inspect_data(load(few))
    assert (found.support, checks(found)) == ("partial", ["barred"])
    told = inspect_data(load(few, full_support=True))
    assert (told.support, checks(told)) == ("full", [])


def test_an_even_logger_that_always_lacks_one_action_has_partial_support():
    assert inspect_data(load(bank().assign(p=0.5))).support == "partial"


def test_support_is_known_only_where_the_log_shows_it():
    sixths = bank().assign(item=np.arange(3000) % 6, p=0.17)
    found = [inspect_data(load(rows)).support for rows in (bank(), sixths, shop(3000), bank(100))]
    assert found == ["full", "full", "unknown", "unknown"]


def test_sampling_by_outcome_contradicts_the_propensities_unless_it_is_weighted():
    rows = sampled(bank(20_000), 0.1)
    weighted, plain = (inspect_data(load(rows, **{x: "w"})) for x in ("weight", "ignore"))
    assert (checks(weighted), "too-frequent" in checks(plain)) == ([], True)
    assert weighted.mean_outcome == pytest.approx(np.average(rows["click"], weights=rows["w"]))


@pytest.mark.parametrize("weights", [(1, 4), (0.5, 0.8), (1, 1e6)])
def test_training_rows_are_repeated_in_proportion_to_their_weights(weights):
    data = load(bank(600).assign(w=np.tile(weights, 300)), weight="w")
    log = repeated(data, data.train)
    times, weight = (
        np.bincount(log.context, minlength=600)[data.train.context],
        data.row_weights(data.train),
    )
    assert np.abs(times - weight * times.mean()).max() < 1.01
    assert len(log) <= 20 * len(data.train)
    assert times.min() == (weights[1] < 1e6)


def test_each_row_tests_in_one_fold_and_no_group_is_divided():
    data = load(bank(600).assign(user=np.arange(600) // 4), group="user", folds=5)
    splits = cross_fitting(data)
    assert sorted(np.concatenate([split.test.context for split in splits])) == [*range(600)]
    for split in splits:
        parts = [{*data.clusters(log)} for log in (split.train, split.validation, split.test)]
        assert sum(map(len, parts)) == len(set().union(*parts)) == 150
        assert [*map(len, parts)] == pytest.approx([90, 30, 30], abs=1)


def test_inspect_lists_each_column_with_its_type_and_role():
    rows = sampled(bank(300, barring=True)).assign(note="a", day="2026-01-05", city="Rome")
    rows.loc[0, ["x", "city"]] = np.nan, "Oslo"
    found = inspect_data(load(rows, available="offers", weight="w", ignore="note"))
    assert {name: rest for name, *rest in found.columns} == {
        "x": ["number, with gaps", "feature"],
        "item": ["category (3)", "action"],
        "p": ["number", "propensity"],
        "click": ["number", "reward"],
        "offers": ["list", "available"],
        "w": ["number", "weight"],
        "note": ["not read", "ignored"],
        "day": ["date", "feature"],
        "city": ["category (2)", "feature"],
    }
    assert "\nnote    not read           ignored\n" in str(found)
