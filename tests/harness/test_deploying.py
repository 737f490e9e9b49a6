"""Allowed actions from training to `predict`, rankings, floors, rules and far values."""

import io
import json

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from typer.testing import CliRunner

import oplbench
from made_up_logs import OFFERS, bank, load, shop
from oplbench import SavedPolicy, UserError
from oplbench.algorithms.base import ALGORITHMS
from oplbench.algorithms.saved import storage
from oplbench.algorithms.saved.policy import OutOfRangeWarning
from oplbench.harness.cli.app import app
from real_logs import QUICK, entry, of_logged, once
from support import instantiate, run_here

METHODS = [QUICK, {"name": "ips", "epochs": 3}, "constant", "boosted", "policy-tree"]
NAMES = ["direct", "ips", "constant", "boosted", "policy-tree"]
NEW = pd.DataFrame({"x": [0.1, 0.2, 0.3], "offers": ["none|loan|card", "card|none", "none"]})


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("barred")
    run_here(
        once(entry(bank(barring=True), available="offers"), algorithms=METHODS), folder / "lake"
    )
    for name in NAMES:
        oplbench.export("real", folder / name, algorithm=name, lake=folder / "lake")
    return folder


@pytest.mark.parametrize("name", NAMES)
def test_a_policy_takes_the_best_action_that_a_row_allows_and_ranks_the_rest(home, name):
    policy = SavedPolicy.load(home / name)
    assert policy.predict(NEW).columns.tolist() == ["action", "probability"]
    ranked = policy.predict(NEW, top=3).filter(like="action").fillna("").to_numpy().tolist()
    assert ranked == [["loan", "card", "none"], ["card", "none", ""], ["none", "", ""]]
    assert policy.probabilities(NEW)["loan"].tolist()[1:] == [0, 0]
    with pytest.raises(UserError, match="unknown column 'offers'"):
        policy.predict(NEW[["x"]])


@pytest.mark.parametrize("floor", [0, 0.1])
@pytest.mark.parametrize("name", ["ips", "constant"])
def test_the_stored_verdict_is_of_the_very_policy_that_is_exported(home, tmp_path, name, floor):
    oplbench.export("real", tmp_path, algorithm=name, lake=home / "lake", floor=floor)
    policy, rows = SavedPolicy.load(tmp_path), bank(barring=True)
    test = rows.iloc[load(rows, available="offers").test.context]
    weight = of_logged(policy.probabilities(test), test) / test["p"]
    sampled = policy.origin["test"]["sampled"]
    assert sampled["value"] == pytest.approx(np.average(test["click"], weights=weight), rel=1e-5)
    assert sampled["verdict"] == policy.origin["verdict"] == "better"


def test_barred_actions_get_no_chance_and_no_gradient_in_training():
    log = load(bank(300, barring=True), available="offers").train
    method = instantiate(ALGORITHMS["ips"], log)
    batch = method.logs.whole(rewarded=True)
    shares = method.policy(batch).softmax(-1)[:, 0].detach().numpy()
    assert np.array_equal(shares > 0, log.available[log.context])


def test_a_floor_makes_the_next_log_usable(home, tmp_path):
    policy = oplbench.export("real", tmp_path, algorithm="direct", lake=home / "lake", floor=0.05)
    expected = [[0.05, 0.9, 0.05], [0.95, 0, 0.05], [0, 0, 1]]
    assert policy.probabilities(NEW).to_numpy() == pytest.approx(np.array(expected))
    drawn = policy.predict(NEW.iloc[[0] * 4000], sample=True, seed=0).groupby("action")
    assert (drawn.size() / 4000).tolist() == pytest.approx(expected[0], abs=0.015)
    assert drawn["probability"].max().tolist() == pytest.approx(expected[0])
    with pytest.raises(UserError, match=r"from 0 to 0.3333, not 0.4"):
        oplbench.export("real", tmp_path / "x", algorithm="direct", lake=home / "lake", floor=0.4)


def test_the_command_ranks(home, tmp_path):
    NEW.to_csv(tmp_path / "new.csv", index=False)
    arguments = ["predict", str(home / "direct"), str(tmp_path / "new.csv"), "--top", "2"]
    printed = pd.read_csv(io.StringIO(CliRunner().invoke(app, arguments).stdout), na_filter=False)
    assert printed["action_2"].tolist() == ["card", "none", ""]
    for options, reason in (({"top": 4}, "from 1 to 3"), ({"top": 2, "sample": True}, "not both")):
        with pytest.raises(UserError, match=reason):
            oplbench.predict(home / "direct", NEW, **options)


def test_the_rules_say_what_the_policy_does_in_the_users_own_units(lake):
    rows = shop(3000, sharpness=0)
    liked = np.where(rows["city"] == "Paris", "hat", np.where(rows["age"] > 50, "café", "red shoe"))
    rows["click"] = 1 * (rows["item"] == liked)
    run_here(once(entry(rows), algorithms=["policy-tree", "boosted"]), lake)
    policy = oplbench.export("real", lake / "tree", algorithm="policy-tree", lake=lake)
    assert policy.rules() == [
        "if city is not 'paris' and age <= 50.5: red shoe",
        "if city is not 'paris' and age > 50.5: café",
        "if city is 'paris': hat",
    ]
    assert (policy.predict(rows)["action"] == liked).all()
    with pytest.raises(UserError, match="only a policy that is one tree"):
        oplbench.export("real", lake / "forest", algorithm="boosted", lake=lake).rules()


@pytest.mark.parametrize(
    "damage",
    [
        lambda x: {"children": x["children"] + 1000},
        lambda x: {"children": x["children"][::-1].copy()},
        lambda x: {"feature": x["feature"] + 1},
        lambda x: {"root": x["root"].astype(float)},
        lambda x: {"value": x["value"] * np.nan},
        lambda x: {"first_action": x["first_action"] + len(OFFERS)},
        lambda x: {"sloped": x["sloped"] + 1},
        lambda x: {"bias": x["bias"][None]},
    ],
)
def test_trees_that_would_loop_or_stray_are_refused(home, tmp_path, damage):
    description = json.loads((home / "policy-tree/policy.json").read_text())
    tensors = safetensors.numpy.load_file(home / "policy-tree/policy.safetensors")
    storage.write(tmp_path, description, tensors | damage(tensors))
    with pytest.raises(UserError, match="is damaged"):
        SavedPolicy.load(tmp_path)


def test_values_far_outside_the_training_range_are_warned_of(lake):
    rows = shop(600)
    run_here(once(entry(rows), algorithms=[QUICK]), lake)
    policy = oplbench.export("real", lake / "policy", lake=lake)
    policy.predict(rows.head(2).assign(age=[5, 100]))
    message = (
        "'age': 2 of 3 rows hold a value far outside the training range of 18 to 79, such as 1985"
    )
    with pytest.warns(OutOfRangeWarning, match=message):
        SavedPolicy.load(lake / "policy").predict(rows.head(3).assign(age=[40, 1985, -99]))
    assert json.loads((lake / "policy/policy.json").read_text())["format"] == 1


def test_many_far_columns_share_a_warning(lake):
    wide = pd.DataFrame(np.random.default_rng(0).random((300, 8))).add_prefix("c")
    run_here(once(entry(bank(300).join(wide)), algorithms=[QUICK]), lake)
    with pytest.warns(OutOfRangeWarning) as caught:
        oplbench.export("real", lake / "policy", lake=lake).predict(100 * wide.assign(x=0))
    assert len(caught) == 6
    assert "also in the columns" in str(caught[-1].message)


def test_so_are_those_of_vowpal_wabbits_lines(lake, tmp_path):
    lines = [f"{1 + i % 2}:{i % 3}:0.5 | age:{20 + i % 40} new" for i in range(200)]
    (tmp_path / "log.vw").write_text("\n".join(lines))
    (tmp_path / "new.vw").write_text("| age:30\n| age:900 new\n")
    log = {"name": "news", "adapter": "vw", "path": str(tmp_path / "log.vw"), "control": 1}
    run_here(once(log, algorithms=[QUICK]), lake)
    with pytest.warns(OutOfRangeWarning, match="'age': 1 of 2 rows .* 20 to 59, such as 900"):
        oplbench.export("real", lake / "policy", lake=lake).predict(tmp_path / "new.vw")
