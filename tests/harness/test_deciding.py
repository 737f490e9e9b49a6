"""A real log as a tool for deciding: baselines, a control, given policies, power and folds."""

import re

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import oplbench
from made_up_logs import ROLES, bank, load, sampled
from oplbench import UserError
from oplbench.harness.cli.app import app
from real_logs import QUICK, entry, once
from support import run_here

CLIPPED = """
from oplbench.algorithms import Estimate, Estimator, register_estimator

@register_estimator
class Mine(Estimator):
    name = "mine"

    def estimate(self, log, policy):
        return Estimate.mean_of(policy.weight * log.outcome, policy.weight, centred=False)
"""


def rows_of(lake, metric="snips_reward", **options):
    return oplbench.table("real", lake=lake, metrics=metric, **options).frame.set_index("algorithm")


def held_out(rows, **options):
    return rows.iloc[load(rows, **options).test.context]


@pytest.fixture(scope="module")
def controlled(tmp_path_factory):
    """Personalising pays here, and a given policy does so too."""
    lake, rows = tmp_path_factory.mktemp("controlled"), bank(4000, personal=0.6)
    rows["ours"] = np.where(rows["x"] > 0, "card", "loan")
    given = {"name": "today", "algorithm": "given", "action": "ours"}
    (lake / "mine.py").write_text(CLIPPED)
    keys = once(
        entry(rows, control="none"), algorithms=["logger", "constant", "policy-tree", given]
    )
    run_here(keys | {"plugins": [lake / "mine.py"], "estimators": ["mine"]}, lake / "lake")
    return rows, lake / "lake"


def test_each_action_has_its_row_and_the_differences_are_from_the_control(controlled):
    rows, lake = controlled
    found, means = rows_of(lake), held_out(rows).groupby("item")["click"].mean()
    for action, mean in means.items():
        assert found["mean"][f"always {action}"] == pytest.approx(mean)
        assert found["difference"][f"always {action}"] == pytest.approx(mean - means["none"])
    assert found["mean"]["constant"] == found["mean"]["always card"]
    assert found["difference"]["logger"] == pytest.approx(found["mean"]["logger"] - means["none"])
    assert found["verdict"].drop("always none").eq("better").all()
    assert found["verdict"]["always none"] == ""


def test_the_table_says_whether_personalising_pays(controlled):
    _, lake = controlled
    found, table = rows_of(lake), oplbench.table("real", lake=lake).to_text()
    assert found["against_constant"][["policy-tree", "today", "logger"]].tolist() == [
        "better",
        "better",
        "worse",
    ]
    gain = found["mean"]["policy-tree"] - found["mean"]["constant"]
    assert found["over_constant"]["policy-tree"] == pytest.approx(gain)
    assert "pays. Better than constant, which is always card: policy-tree, today." in table
    assert "from the control (none)" in table


def test_a_given_policy_meets_all_rows_but_a_learner_only_on_the_test_rows(controlled):
    rows, lake = controlled
    found, test = rows_of(lake), held_out(rows)

    def value(own):
        return own["click"][own["item"] == own["ours"]].mean()

    control = rows["click"][rows["item"] == "none"].mean()
    assert found["rows"][["today", "policy-tree", "logger"]].tolist() == [4000, 800, 800]
    assert found["difference"]["today"] == pytest.approx(value(rows) - control)
    pair = oplbench.compare("real", "today", "policy-tree", lake=lake, metrics="snips_reward")
    assert pair.frame["mean"][0] == pytest.approx(value(test) - found["mean"]["policy-tree"])
    assert rows_of(lake, "dr_reward")["mean"]["today"] == pytest.approx(0.7, abs=0.03)
    assert oplbench.export("real", lake.parent / "out", algorithm="policy-tree", lake=lake).origin[
        "ranges"
    ].keys() == {"x"}


@pytest.mark.parametrize("per_seed", [False, True])
def test_a_plugins_estimates_are_stored_for_every_set_of_rows(controlled, per_seed):
    mine, ips = (rows_of(controlled[1], f"{x}_reward", per_seed=per_seed) for x in ("mine", "ips"))
    columns = ["ci_low", "difference_low", "over_constant_high", "verdict"]
    pd.testing.assert_frame_equal(mine[columns], ips[columns])


def test_the_export_and_the_report_speak_of_the_control(controlled, tmp_path):
    arguments = ["export", "real", "--algorithm", "policy-tree", "--out", str(tmp_path / "policy")]
    printed = CliRunner().invoke(app, [*arguments, "--lake", str(controlled[1])]).stdout
    assert "Sampled: better than the control" in printed
    assert "Its rules:\n  if x <= " in printed
    page = oplbench.report("real", tmp_path / "report", lake=controlled[1]).read_text()
    assert "to be better than the control" in page
    assert "Personalising pays" in page


def test_a_policy_that_is_the_control_gains_nothing(lake):
    table = run_here(
        once(entry(bank(1500), control="loan"), algorithms=["logger", QUICK, "constant"]), lake
    ).table
    found = rows_of(lake)
    assert found["verdict"][["logger", "constant"]].tolist() == ["worse", "same"]
    assert found["verdict"]["direct"] != "better"
    assert "no policy that uses the context beats constant, which is always loan" in table.to_text()


def test_without_constant_a_gain_comes_with_a_hint_and_no_further_rows(lake):
    table = run_here(once(entry(bank(1500))), lake).table
    assert {*table.frame["algorithm"]} == {"logger", "direct"}
    assert "add `constant`" in table.to_text()


def test_constant_is_chosen_without_the_test_rows(lake):
    rows = bank(1500)
    test = held_out(rows).index
    rows.loc[test, "click"] = 1 * (rows["item"][test] == "none")
    run_here(once(entry(rows), algorithms=["constant"]), lake)
    assert rows_of(lake)["mean"][["constant", "always none"]].tolist() == pytest.approx([0, 1])
    assert oplbench.export("real", lake / "out", lake=lake).rules() == ["always: loan"]


def test_a_logger_that_personalises_well_is_said_to_beat_constant(lake):
    rng = np.random.default_rng(0)
    x, follows = rng.normal(size=1500), rng.random(1500) < 0.8
    item, p = np.where((x > 0) == follows, "a", "b"), np.where(follows, 0.8, 0.2)
    rows = pd.DataFrame({"x": x, "item": item, "p": p, "click": 1 * follows})
    table = run_here(once(entry(rows), algorithms=["logger", "constant"]), lake).table
    assert re.search("Personalising pays.*: logger", table.to_text())


def test_an_undecided_gain_over_constant_says_what_would_tell(lake):
    rows = bank(900)
    given = {"name": "given", "action": "ours"}
    log = entry(rows.assign(ours=np.where(rows["x"] > 1, "card", "loan")))
    methods = ["constant", given, {"name": "mine", "algorithm": "always", "action": "CARD"}]
    text, found = run_here(once(log, algorithms=methods), lake).table.to_text(), rows_of(lake)
    assert found["against_constant"]["given"] == "cannot tell"
    assert f"detect a gain of {found['over_constant_detectable']['given']:.2g} for given" in text
    assert found["mean"]["mine"] == found["mean"]["always card"]


def test_the_cost_of_exploring_around_the_control_is_told(controlled, tmp_path):
    policy = oplbench.export(
        "real", tmp_path, algorithm="always none", lake=controlled[1], floor=0.2
    )
    sampled, greedy = policy.origin["test"].values()
    assert (sampled["verdict"], sampled["control"]) == ("better", pytest.approx(greedy["value"]))


def test_every_cannot_tell_says_what_would(lake):
    run_here(once(entry(bank(600)), algorithms=["logger", "constant"]), lake)
    found, text = rows_of(lake), oplbench.table("real", lake=lake).to_text()
    undecided = found["verdict"] == "cannot tell"
    assert undecided.any()
    assert found["detectable"].notna().equals(undecided)
    assert (found["detectable"] > found["difference"].abs())[undecided].all()
    assert (found["rows_needed"][undecided] > 600).all()
    assert f"{found['rows_needed'][undecided].iloc[0]:,.0f}" in text
    pair = oplbench.compare("real", "always card", "logger", lake=lake)
    assert pair.frame["detectable"].notna().all()
    policy = oplbench.export("real", lake / "out", algorithm="always card", lake=lake)
    assert policy.origin["test"]["greedy"]["rows_needed"] > 600


def test_judging_a_column_of_probabilities_is_one_command(tmp_path):
    rows = bank(900)
    rows["new"] = np.where(rows["item"] == "loan", 0.8, 0.1)
    rows.drop(columns="p").to_csv(tmp_path / "log.csv", index=False)
    options = {"action": "item", "propensity": "1/3", "reward": "click", "given_probability": "new"}
    found = oplbench.judge(tmp_path / "log.csv", **options).frame.query("algorithm == 'given'")
    snips = np.average(rows["click"], weights=rows["new"])
    assert found["mean"].tolist() == pytest.approx(
        [snips, 3 * (rows["new"] * rows["click"]).mean()]
    )
    assert found[["verdict", "note"]].to_numpy().tolist() == [["better", ""]] * 2
    flags = [x for key, value in options.items() for x in (f"--{key.replace('_', '-')}", value)]
    printed = CliRunner().invoke(app, ["judge", str(tmp_path / "log.csv"), *flags]).stdout
    assert f"{snips:.3f}" in printed
    assert "all 900 rows" in printed


def test_one_probability_a_row_gives_no_estimate_that_needs_more(lake):
    given = {"name": "given", "probability": "new"}
    run_here(once(entry(bank(300).assign(new=1 / 3)), algorithms=[given]), lake)
    (row,) = rows_of(lake, "dr_reward").itertuples()
    assert (np.isnan(row.mean), row.verdict) == (True, "")
    assert "needs the probability of every action" in row.note
    assert rows_of(lake)["verdict"].tolist() == ["same"]


def test_an_exported_policy_is_judged_on_all_of_a_new_log_but_not_of_its_own(controlled, tmp_path):
    rows, lake = controlled
    policy = oplbench.export("real", tmp_path / "policy", algorithm="policy-tree", lake=lake)
    options = {
        "action": "item",
        "propensity": "p",
        "reward": "click",
        "policy": tmp_path / "policy",
    }
    new = bank(500, seed=1, personal=0.6)
    # As a spreadsheet saves it, with rows of empty cells.
    (tmp_path / "new.csv").write_text(new.to_csv(index=False).replace("\n", "\n,,,\n", 3))
    found = oplbench.judge(tmp_path / "new.csv", **options).frame.iloc[-1]
    agrees = policy.predict(new)["action"] == new["item"]
    assert (found["mean"], found["rows"]) == (pytest.approx(new["click"][agrees].mean()), 500)
    # Its own log is known again with other features, and only its own test rows may judge.
    assert {*oplbench.judge(rows, **options).frame["rows"]} == {800}
    for split in ({"test_share": 0.5}, {"folds": 2}):
        with pytest.raises(UserError, match="trained on this very log"):
            oplbench.judge(rows, **split, **options)


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        ({"action": "ours", "probability": "p"}, "give one of `action`"),
        ({"probabilty": "p"}, "did you mean 'probability'"),
        ({"action": "x"}, "column 'x': '0.126' is not an action of the log"),
        ({"probability": "x"}, "is not a probability from 0 to 1"),
        ({"action": "ours"}, "'ours' holds 'loan', which 'offers' does not list"),
        ({"policy": "nowhere"}, "give a folder that `oplbench export` wrote"),
    ],
)
def test_mistakes_in_a_given_policy(lake, given, reason):
    log = entry(bank(60, barring=True).assign(ours="loan"), available="offers")
    with pytest.raises(UserError, match=reason):
        oplbench.plan(once(log, algorithms=[{"name": "given", **given}]), lake=lake)


def test_a_list_of_every_method_still_runs_with_those_skipped_that_need_to_be_told_more(lake):
    table = run_here(once(entry(bank(300)), algorithms=["logger", "always", "given"]), lake).table
    assert table.complete
    assert table.frame["note"].str.contains("skipped: it needs `action`").sum() == 4


def test_always_needs_an_action_of_the_log(lake):
    with pytest.raises(UserError, match="should be an action of the log, such as 'card'"):
        oplbench.plan(
            once(entry(bank(60)), algorithms=[{"name": "always", "action": "x"}]), lake=lake
        )


def test_weights_undo_the_sampling_in_training_and_in_the_estimates(lake):
    """Three in four of the loans' clicks are left out, so that unweighted a card looks best."""
    rows = bank(4000)
    thin = (rows["item"] == "loan") & (rows["click"] == 1)
    rows = rows.assign(w=np.where(thin, 4, 1))[~thin | (rows.index % 4 == 0)].reset_index(drop=True)
    run_here(once(entry(rows, weight="w"), algorithms=["logger", "constant", QUICK, "ips"]), lake)
    found, test = rows_of(lake, "greedy_snips_reward"), held_out(rows, weight="w")
    loans = test[test["item"] == "loan"]
    assert found["mean"]["logger"] == pytest.approx(np.average(test["click"], weights=test["w"]))
    assert found["mean"][["constant", "direct", "ips"]].tolist() == pytest.approx(
        [np.average(loans["click"], weights=loans["w"])] * 3, abs=0.02
    )


def test_an_estimator_that_would_ignore_the_weights_is_refused(lake, tmp_path):
    (tmp_path / "mine.py").write_text(CLIPPED)
    keys = once(
        entry(sampled(bank(300)), weight="w"), plugins=[tmp_path / "mine.py"], estimators="mine"
    )
    with pytest.raises(UserError, match="mine would ignore the log's `weight`"):
        oplbench.plan(keys, lake=lake)


def test_cross_fitting_lets_every_row_count_and_none_judge_what_it_trained(lake, tmp_path):
    rows = bank(1500)
    keys = once(entry(rows, folds=3), algorithms=["logger", "constant", QUICK], seeds=3)
    table = run_here(keys, lake).table
    found, seeds = rows_of(lake), rows_of(lake, per_seed=True)
    assert found["mean"]["logger"] == pytest.approx(rows["click"].mean())
    assert found["mean"]["constant"] == pytest.approx(rows["click"][rows["item"] == "loan"].mean())
    assert ({*found["rows"]}, seeds["rows"]["direct"].tolist()) == ({1500}, [500] * 3)
    assert "all 1,500 rows, cross-fitted in 3 folds" in table.to_text()
    assert oplbench.export("real", lake / "out", algorithm="direct", lake=lake).origin[
        "cross_fitted"
    ]

    with pytest.raises(UserError, match="trained on this very log"):
        oplbench.judge(rows, policy=lake / "out", **ROLES)
    # What has learnt nothing needs no allowance for the folds.
    whole = oplbench.judge(rows.assign(to="loan"), given_action="to", **ROLES).frame.iloc[2]
    assert (
        found["ci_low"]["constant"]
        < found["ci_low"]["always loan"]
        == pytest.approx(whole["ci_low"])
    )

    first_fold = rows.index.isin(pd.read_parquet(lake / "evaluators")["row"][0][:500])
    changed = keys | {"datasets": [entry(rows.assign(click=rows["click"] ^ first_fold), folds=3)]}
    run_here(changed, tmp_path / "other")
    a, b = (
        oplbench.Lake(x).trials("real").query("algorithm == 'direct'")
        for x in (lake, tmp_path / "other")
    )
    assert (a["score"].to_numpy() == b["score"].to_numpy()).tolist() == [True, False, False]


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"seeds": 2}, "give `seeds: 3`"),
        ({"seeds": 3, "search": {"tune": "once"}}, "would tune on"),
    ],
)
def test_what_cross_fitting_cannot_take(lake, keys, reason):
    with pytest.raises(UserError, match=reason):
        oplbench.plan(once(entry(bank(60), folds=3), **keys), lake=lake)


@pytest.mark.slow
def test_auto_keeps_to_the_constant_unless_personalising_pays(lake):
    logs = [entry(bank(4000, personal=x)) | {"name": f"by {x}"} for x in (0, 0.6)]
    keys = once(*logs, algorithms=["constant", "auto"], search={"trials": 8})
    found = run_here(keys, lake).table.frame.query(
        "algorithm == 'auto' and metric == 'snips_reward'"
    )
    assert found["against_constant"].tolist() == ["same", "better"]


@pytest.mark.slow
def test_a_control_beside_labelled_data(lake, classes, tmp_path):
    keys = once(entry(bank(600), control="none"), classes, algorithms=["logger", "constant", QUICK])
    result = run_here(keys, lake)
    assert result.complete
    assert result.table.frame.groupby("dataset")["algorithm"].nunique().to_dict() == {
        "classes": 3,
        "shop": 6,
    }
    assert "always" not in oplbench.rank("real", lake=lake).to_text()
    assert oplbench.report("real", tmp_path / "report", lake=lake).exists()
    assert oplbench.plan(keys, lake=lake)["to_run"].sum() == 0


@pytest.mark.ray
def test_ray_gives_the_same(lake, tmp_path, shared_ray):
    rows = sampled(bank(900, barring=True)).assign(ours="card")
    log = entry(rows, weight="w", available="offers", control="none", folds=2)
    methods = ["logger", "boosted", QUICK, {"name": "given", "action": "ours"}]
    keys = once(log, algorithms=methods, seeds=2)
    there = oplbench.run(keys, lake=lake, address=shared_ray, progress=False)
    assert there.table.to_csv() == run_here(keys, tmp_path / "here").table.to_csv()
