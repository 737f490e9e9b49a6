"""Campaigns on logs without labels, from `run` to the report."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import oplbench
from made_up_logs import load, shop
from oplbench import Lake, UserError
from oplbench.algorithms.base import ALGORITHMS
from oplbench.algorithms.methods.direct import Direct
from oplbench.analysis.lake.reader import CampaignView
from oplbench.analysis.ope.evaluation import Evaluation
from oplbench.analysis.ope.verdicts import PolicyValue
from oplbench.analysis.scope import Scope
from oplbench.common.estimators.built_in import BUILT_IN
from oplbench.harness.api import record
from oplbench.harness.cli.app import app
from oplbench.harness.execution.failures import JobFailure
from oplbench.harness.execution.pack_job import PackJob
from real_logs import CITIES, QUICK, entry, of_logged, on_log, once, saved_shop
from support import results, run_here, snapshot, write_campaign


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """A campaign's keys, and its lake, which tests only read."""
    folder = tmp_path_factory.mktemp("real")
    keys = on_log(saved_shop(folder, 3000))
    run_here(keys, folder / "lake")
    return keys, folder / "lake"


@pytest.fixture
def packs(monkeypatch):
    jobs, run = [], PackJob.run
    monkeypatch.setattr(PackJob, "run", lambda job: jobs.append(job) or run(job))
    return jobs


def by_method(lake, **options):
    return sampled(oplbench.table("real", lake=lake, **options)).set_index("algorithm")


def sampled(table):
    return table.frame.query("not metric.str.startswith('greedy')").reset_index(drop=True)


def test_the_table_speaks_of_rewards_and_gives_verdicts(finished):
    _, lake = finished
    rows, test = by_method(lake), shop(3000).iloc[load(shop(3000)).test.context]
    shown = oplbench.table("real", lake=lake).frame["metric"]
    assert shown.tolist() == ["snips_reward", "greedy_snips_reward"] * 3
    assert rows["mean"]["logger"] == pytest.approx(test["click"].mean())
    assert rows["verdict"].to_dict() == {"logger": "", "ips": "better", "direct": "better"}
    assert rows["ci_low"]["direct"] < 0.6 < rows["ci_high"]["direct"]
    assert (rows["best"]["direct"], rows["best"]["logger"]) == (True, False)
    costs = by_method(lake, metrics="snips_cost")
    assert costs["ci_low"].equals(-rows["ci_high"])
    assert costs["verdict"].equals(rows["verdict"])
    assert not (lake / "loggers").exists()


def test_the_estimates_are_those_of_the_exported_policy(finished, tmp_path):
    _, lake = finished
    policy = oplbench.export("real", tmp_path, algorithm="ips", lake=lake)
    stored = pd.read_parquet(lake / "evaluators").iloc[0]
    test = shop(3000).iloc[stored["row"]]
    weight, click = of_logged(policy.probabilities(test), test) / test["p"], test["click"]
    greedy = (policy.predict(test)["action"] == test["item"]) / test["p"]
    terms = pd.read_parquet(lake / "terms").set_index("key").loc[policy.origin["trial"]]
    modelled, error = 1 - terms["modelled_cost"], click - (1 - stored["modelled_cost"])
    expected = {
        "ips_reward": (weight * click).mean(),
        "snips_reward": np.average(click, weights=weight),
        "direct_reward": modelled.mean(),
        "dr_reward": (modelled + weight * error).mean(),
        "greedy_snips_reward": np.average(click, weights=greedy),
    }
    seeds = oplbench.table("real", lake=lake, metrics=list(expected), per_seed=True).frame
    own = seeds[seeds["trial"] == policy.origin["trial"]].set_index("metric")["value"]
    assert own.to_dict() == pytest.approx(expected, rel=1e-5)
    # The evaluator has learnt which items are clicked.
    assert np.square(error).mean() < 0.95 * click.var()
    assert modelled.mean() == pytest.approx(expected["dr_reward"], abs=0.06)


def test_more_seeds_of_the_same_policy_do_not_narrow_the_interval(tmp_path):
    classifier = {"name": "weighted-classifier", "nu_quantile": 0.5}
    keys = once(entry(shop(600)), algorithms=[classifier])
    one, four = (run_here(keys | {"seeds": n}, tmp_path / "lake").table.frame for n in (1, 4))
    ends = ["ci_low", "ci_high", "difference_low", "difference_high"]
    assert four[ends].to_numpy() == pytest.approx(one[ends].to_numpy())
    assert (four["n"][0], four["std"][0]) == (4, pytest.approx(0))


def test_a_verdict_counts_all_methods_whichever_are_shown(finished):
    _, lake = finished
    alone, together = by_method(lake, where={"algorithm": "ips"}), by_method(lake)
    assert alone["difference_low"]["ips"] == together["difference_low"]["ips"]
    (pair,) = sampled(oplbench.compare("real", "ips", "logger", lake=lake)).itertuples()
    assert pair.mean == pytest.approx(together["difference"]["ips"])
    assert together["difference_low"]["ips"] < pair.ci_low < pair.mean


def test_test_rewards_reach_neither_the_search_nor_the_policies(tmp_path):
    rows, lakes = shop(400), [tmp_path / "a", tmp_path / "b"]
    test = rows.index.isin(load(rows).test.context)
    for lake, own in zip(lakes, [rows, rows.assign(click=rows["click"] ^ test)], strict=True):
        run_here(on_log(entry(own), algorithms=[QUICK]), lake)
        oplbench.export("real", lake / "policy", lake=lake)
    a, b = (Lake(lake).trials("real")[["settings", "score", "epoch"]] for lake in lakes)
    assert a.equals(b)
    assert len({(lake / "policy/policy.safetensors").read_bytes() for lake in lakes}) == 1
    assert len({pd.read_parquet(lake / "evaluators")["network"][0] for lake in lakes}) == 1
    assert by_method(lakes[0])["mean"].iloc[0] == pytest.approx(
        1 - by_method(lakes[1])["mean"].iloc[0]
    )


@pytest.mark.parametrize("tune", ["per-seed", "once"])
def test_each_chosen_policy_is_kept_without_training_twice(tmp_path, lake, packs, tune):
    keys = on_log(entry(shop(300)), search={"trials": 4, "wave": 2, "tune": tune})
    result = run_here(keys, lake)
    assert result.complete
    assert sum(len(job.trials) for job in packs) == result.trained
    chosen = by_method(lake, per_seed=True).reset_index().set_index("trial")["algorithm"]
    assert sorted(pd.read_parquet(lake / "terms")["key"]) == sorted(chosen.index)
    saved = [path.name.partition("-")[0] for path in (lake / "policies").iterdir()]
    assert sorted(saved) == sorted(chosen.index[chosen != "logger"])
    before = snapshot(lake)
    assert (run_here(keys, lake).trained, snapshot(lake)) == (0, before)


def test_an_interrupted_run_resumes_to_the_same_table(tmp_path, lake, monkeypatch, packs):
    keys = on_log(entry(shop(300)), algorithms=[QUICK], seeds=4, search={"trials": 3, "wave": 2})
    calm = run_here(keys, tmp_path / "calm").table.to_csv()
    run, left = PackJob.run, iter(range(1))

    def interrupted(job):
        if next(left, None) is None:
            raise KeyboardInterrupt
        return run(job)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(PackJob, "run", interrupted)
        run_here(keys, lake)
    assert "missing" in oplbench.table("real", lake=lake).to_text()
    assert run_here(keys, lake).table.to_csv() == calm
    assert any(job.wanted for job in packs)
    assert len(pd.read_parquet(lake / "trials")) == 12


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["evaluators", "terms", "policies"])
def test_after_quarantine_all_comes_back(tmp_path, lake, folder):
    keys = once(saved_shop(tmp_path), algorithms=[QUICK])
    whole = run_here(keys, lake).table.to_csv()
    oplbench.export("real", tmp_path / "before", lake=lake)
    (victim,) = (lake / folder).iterdir()
    content = bytearray(victim.read_bytes())
    content[len(content) // 2] ^= 1
    victim.write_bytes(content)
    if folder == "policies":
        with pytest.raises(UserError, match=r"checksum in its name.*lake verify"):
            oplbench.export("real", tmp_path / "after", lake=lake)
    assert Lake(lake).verify(quarantine=True).dropna(subset="problem")["file"].tolist() == [
        str(victim)
    ]
    meanwhile = oplbench.table("real", lake=lake)
    assert ("lack only the chosen policy" in meanwhile.to_text()) == (folder != "policies")
    assert meanwhile.complete == (folder == "policies")
    Lake(lake).compact()
    again = run_here(keys, lake)
    assert (again.trained, again.table.to_csv()) == (0, whole)
    (tmp_path / "shop.csv").unlink()
    oplbench.export("real", tmp_path / "after", lake=lake)
    for name in ("policy.json", "policy.safetensors"):
        assert (tmp_path / "before" / name).read_bytes() == (tmp_path / "after" / name).read_bytes()


def test_a_pack_that_is_split_when_trained_again_still_gives_its_policies(lake, monkeypatch):
    keys = on_log(entry(shop(300)), algorithms=[QUICK], search={"trials": 2})
    run_here(keys, lake)
    shutil.rmtree(lake / "terms")
    run, short = PackJob.run, JobFailure("out-of-memory", "why")
    monkeypatch.setattr(PackJob, "run", lambda job: short if job.trials[1:] else run(job))
    assert run_here(keys, lake).complete
    assert len(pd.read_parquet(lake / "trials")) == 4


def test_a_failed_method_counts_as_the_logger(lake, monkeypatch):
    monkeypatch.setattr(Direct, "setup", lambda self: 1 / 0)
    result = run_here(once(entry(shop(300))), lake)
    logger, failed = sampled(result.table).itertuples()
    assert (result.complete, failed.mean, failed.best) == (False, logger.mean, False)
    assert "count as the logger" in failed.note
    with pytest.raises(UserError, match=r"no policy to export: 1 of 1 trials failed"):
        oplbench.export("real", lake / "out", algorithm="direct", lake=lake)


def test_methods_that_need_more_than_a_log_are_skipped(lake):
    methods = [
        "supervised",
        "vrcrm-exact",
        {"name": "dr", "cost_model": "additive"},
        {"name": "sampled", "algorithm": "vrcrm-exact", "estimator": "sample", "epochs": 1},
    ]
    result = run_here(once(entry(shop(200)), algorithms=methods), lake)
    labels, logger, sampling, structure = sampled(result.table).itertuples()
    assert (result.complete, sampling.n) == (True, 1)
    assert "needs labels" in labels.note
    assert "whole distribution" in logger.note
    assert "black box" in structure.note
    compared = oplbench.compare("real", "sampled", "dr", lake=lake).to_text()
    assert "missing" not in compared.replace("a price for the missing weight", "")


def test_keys_for_labelled_data(lake, caplog):
    for key, value in (("logging", {"replay": 2}), ("holdout", 0.2)):
        with pytest.raises(UserError, match=f"data set 'shop': {key}: "):
            run_here(once(entry(shop(200), **{key: value})), lake)
    plain = run_here(once(entry(shop(200))), lake)
    idle = run_here(once(entry(shop(200)), logging={"replay": [1, 2]}, curves="test"), lake)
    assert (idle.trained, idle.table.to_csv()) == (0, plain.table.to_csv())
    assert caplog.text.count("has no effect") == 2


def test_costs_in_any_units_give_the_same_policy(tmp_path):
    rows = shop(2000)
    rows["click"] = rows["click"].mask(rows.index % 3 == 0)
    loss = entry(rows.assign(click=500 - 2000 * rows["click"]), reward=None, cost="click")
    table = run_here(once(entry(rows), loss | {"name": "loss"}), tmp_path).table
    _, clicks, _, losses = sampled(table).itertuples()
    assert (clicks.metric, losses.metric, losses.verdict) == (
        "snips_reward",
        "snips_cost",
        "better",
    )
    assert (losses.mean, losses.ci_high) == pytest.approx(
        (500 - 2000 * clicks.mean, 500 - 2000 * clicks.ci_low)
    )
    assert clicks.rows == load(rows).test.known.sum() < 300
    assert clicks.unknown_rows == 400 - clicks.rows
    assert f"Left out: {400 - clicks.rows} test rows with an unknown reward (shop)" in str(table)


def test_groups_and_estimated_propensities_are_told(lake):
    rows = shop(150).drop(columns="p").rename_axis("user").reset_index()
    own = entry(pd.concat([rows] * 4), group="user", propensity=None, estimate_propensities=True)
    table = run_here(once(own), lake).table
    assert "120 test rows in 30 groups" in table.to_text()
    assert len(re.findall("propensities [a-z]+ estimated", table.to_text())) == 1
    assert table.frame["note"].str.contains("the propensities were estimated").all()
    mean = table.frame["mean"][0]
    assert table.frame["sem"][0] == pytest.approx((mean * (1 - mean) / 29) ** 0.5)


def test_a_policy_that_matches_no_row_gets_no_verdict(tmp_path, lake):
    (tmp_path / "never.py").write_text(
        "import numpy as np\nfrom oplbench.algorithms import Algorithm, register\n"
        "@register\nclass Never(Algorithm):\n    name = 'never'\n    def fit(self, log):\n"
        "        return lambda x: np.eye(4)[[3] * len(x)]\n"
    )
    own = entry(shop(300), actions=["café", "hat", "red shoe", "zebra"])
    run_here(once(own, algorithms=["logger", "never"], plugins=[tmp_path / "never.py"]), lake)
    rows = by_method(lake, metrics=["ips_reward", "snips_reward", "dr_reward"])
    assert set(rows["verdict"]["never"]) == {"cannot tell"}
    assert "on no test row" in oplbench.table("real", lake=lake).to_text()
    pair = oplbench.compare("real", "logger", "never", lake=lake)
    assert "! never: the policy takes the logged action on no test row" in pair.to_text()
    assert pair.frame["note"].str.contains("never: the policy takes").all()


def test_the_warnings_of_inspect_go_with_every_result(lake, tmp_path, caplog):
    rows = shop(300)
    keys = once(entry(rows.assign(**{"<paid>": 9.5 * rows["click"]})))
    (leak,) = (x.message for x in oplbench.inspect(keys)["shop"].warnings if x.check == "leak")
    table = run_here(keys, lake).table
    assert f"shop: {leak}" in caplog.text
    assert {*oplbench.Lake(lake).trials()["data"]} == {oplbench.inspect(keys)["shop"].data}
    pair = oplbench.compare("real", "direct", "logger", lake=lake)
    for each in (table, pair, oplbench.table("real", lake=lake, metrics="score")):
        assert f"! shop: {leak}" in each.to_text()
        assert "<paid>" not in each.to_html()
    for each in (table, pair):
        assert each.frame["note"].str.contains("'<paid>' alone predicts").all()
    assert (
        leak
        in oplbench.export("real", tmp_path / "out", algorithm="direct", lake=lake).origin[
            "warnings"
        ]
    )


def test_the_caption_and_the_export_identify_the_data_and_the_day(finished, tmp_path):
    _, lake = finished
    origin = oplbench.export("real", tmp_path, algorithm="ips", lake=lake).origin
    trials = Lake(lake).trials().set_index("key")["written_at"]
    assert origin["data"] == load(shop(3000)).key
    assert pd.Timestamp(origin["trained"]) == trials[origin["trial"]].floor("s")
    said = f"shop has the key {origin['data'][:12]} and was run on {trials.min():%Y-%m-%d}"
    assert said in oplbench.table("real", lake=lake).to_text()


@pytest.mark.parametrize(("scale", "shown"), [(0.999, None), (0.9895, "1.01"), (1.0105, "0.99")])
def test_a_stray_mean_weight_never_reads_as_1(finished, scale, shown):
    """As from rounded propensities, where the policy is the logger."""
    (log,) = Evaluation(Scope(CampaignView(Lake(finished[1]), "real"))).logs.values()
    terms = log.stored.logger._replace(weight=log.stored.logger.weight / scale)
    warning = log.warning(
        PolicyValue(BUILT_IN["ips"].estimate(log.stored.sample, terms), terms, log.stored)
    )
    assert re.findall(r"mean weight is (\S+)", warning) == [shown] * bool(shown)


def test_each_table_of_a_stack_is_sorted_by_its_own_metric(finished):
    alone, stacked = (
        oplbench.table("real", lake=finished[1], metrics=metrics, sort=True).to_text()
        for metrics in (["dr_reward"], ["dr_reward", "epoch"])
    )
    assert stacked.startswith(alone)


def test_no_table_is_copied_into_the_spec():
    entries = [{"name": "own", "adapter": "mine", "rows": shop(5)}, entry(shop(5))]
    spec = record._spec(oplbench.Campaign(**once(*entries)))
    assert "unit_price" not in spec
    with pytest.raises(UserError, match="the rows of 'own' came from Python"):
        record.restore({"spec": spec, "folder": ".", "defaults": None})


def test_replay(finished, lake):
    key = Lake(finished[1]).trials("real")["key"].iloc[-1]
    assert oplbench.replay(key, lake=finished[1])["identical"].all()
    run_here(once(entry(shop(200))), lake)
    assert "Paris" not in Lake(lake).campaigns()["spec"][0]
    with pytest.raises(UserError, match="came from Python, and the lake has no copy"):
        oplbench.replay(Lake(lake).trials()["key"][0], lake=lake)


@pytest.mark.parametrize(
    ("call", "options", "reason"),
    [
        (oplbench.table, {"metrics": "accuracy"}, "needs labels"),
        (oplbench.table, {"rules": "oracle"}, "only the policies that the default rule chose"),
        (oplbench.table, {"error": "sem"}, "they share the test rows"),
        (oplbench.table, {"columns": "algorithm"}, "takes no other layout"),
        (oplbench.rank, {}, "a real log lacks"),
        (oplbench.plot, {"kind": "budget"}, "a real log lacks"),
    ],
)
def test_what_cannot_be_shown_says_why(finished, call, options, reason):
    with pytest.raises(UserError, match=reason):
        call("real", lake=finished[1], **options)


def test_the_figure_draws_the_tables_differences(finished):
    (axes,) = oplbench.plot("real", "differences", lake=finished[1]).axes
    rows = by_method(finished[1]).drop("logger")
    drawn = [list(line.get_xdata()) for line in axes.lines[:-1:2]]
    assert drawn == rows[["difference_low", "difference_high"]].to_numpy().tolist()


@pytest.mark.slow
def test_real_and_converted_data_in_one_campaign(finished, classes, lake, tmp_path):
    keys, alone = finished
    shutil.copytree(alone, lake)
    mixed = keys | {"datasets": [*keys["datasets"], classes], "logging": {"replay": [1, 2]}}
    frame = run_here(mixed, lake).table.frame
    assert frame.groupby("dataset")["metric"].agg(set).to_dict() == {
        "classes": {"expected_cost", "greedy_cost"},
        "shop": {"snips_reward", "greedy_snips_reward"},
    }
    means = frame.query("metric == 'snips_reward'")["mean"]
    assert means.tolist() == by_method(alone)["mean"].tolist()
    assert len(oplbench.compare("real", "ips", "direct", lake=lake).frame) == 6
    assert len(oplbench.compare("real", {"replay": 1}, {"replay": 2}, lake=lake).frame) == 6
    assert "for want of labels: shop" in oplbench.rank("real", lake=lake).to_text()
    assert oplbench.plan(mixed, lake=lake)["done"].equals(
        oplbench.status("real", lake=lake)["done"]
    )
    with pytest.raises(UserError, match="needs labels, which the filters leave out"):
        oplbench.table("real", lake=lake, metrics="accuracy", where={"dataset": "shop"})


@pytest.mark.slow
@pytest.mark.parametrize("mixed", [False, True])
def test_a_report(tmp_path, lake, classes, mixed):
    hostile = entry(shop(300)) | {"name": "=<b>shop"}
    run_here(on_log(hostile, *[classes] * mixed), lake)
    page = oplbench.report("real", tmp_path / "out", lake=lake).read_text()
    assert "=&lt;b&gt;shop" in page
    assert "<b>shop" not in page
    every = pd.read_csv(tmp_path / "out/estimators.csv")
    assert (every["metric"].nunique(), set(every["dataset"])) == (10, {"'=<b>shop"})
    assert (tmp_path / "out/figures/differences.pdf").exists()
    assert (tmp_path / "out/ranking.csv").exists() == mixed


def test_inspect(tmp_path, classes):
    keys = once(saved_shop(tmp_path), classes, logging={"reward_rate": [1, 0.5]})
    found = oplbench.inspect(keys)
    assert {name: (own.rows, own.known_share) for name, own in found.items()} == {
        "shop": (600, 1),
        "classes, reward_rate 1": (480, 1),
        "classes, reward_rate 0.5": (480, 0.5),
    }
    printed = CliRunner().invoke(app, ["inspect", str(write_campaign(tmp_path, keys))]).output
    assert f"shop\n----\n{found['shop']}\n" in printed
    assert f"data key            {found['classes, reward_rate 1'].data}\n" in printed


@pytest.mark.parametrize(
    "log",
    [
        "bts/men",
        *(
            pytest.param(log, marks=pytest.mark.slow)
            for log in ("bts/all", "bts/women", "random/all", "random/men", "random/women")
        ),
    ],
)
def test_the_open_bandit_sample_cannot_tell(real, lake, log):
    run_here(once({"name": "sample", "adapter": "obd", "path": real(f"obd/{log}")}), lake)
    rows = by_method(lake, metrics=["ips_reward", "snips_reward", "dr_reward"])
    assert set(rows["verdict"]["direct"]) == {"cannot tell"}
    assert " 0.00" in oplbench.table("real", lake=lake).to_text().splitlines()[2]


@pytest.mark.slow
def test_every_method_learns_from_revenue(lake):
    rows, rng = shop(4000), np.random.default_rng(0)
    rows["click"] = 100 * rows["click"] * rng.uniform(0.5, 1.5, 4000) - 20
    rows.loc[rng.random(4000) < 0.3, "click"] = np.nan
    names = [name for name, method in ALGORITHMS.all().items() if method.aim != "logger"]
    # The one trial of auto would be the logger, and no constant action beats it here.
    names = [x for x in names if x != "auto" and ALGORITHMS[x].aim != "constant"]
    result = run_here(once(entry(rows), algorithms=names), lake)
    ran = sampled(result.table).query("n > 0").set_index("algorithm")
    assert result.complete
    assert len(ran) > 15
    assert ran["difference"][ran["difference"] <= 0].to_dict() == {}


@pytest.mark.ray
def test_ray_gives_the_same(finished, lake, shared_ray):
    keys, here = finished
    result = oplbench.run(keys, lake=lake, address=shared_ray, progress=False)
    assert result.table.to_csv() == oplbench.table("real", lake=here).to_csv()
    assert results(lake).equals(results(here))
    shutil.rmtree(lake / "terms")
    again = oplbench.run(keys, lake=lake, address=shared_ray, progress=False)
    assert again.table.to_csv() == result.table.to_csv()


def test_a_linear_policy_learns_from_rare_clicks_by_default(lake):
    rows = shop(6000)
    rows["click"] *= np.random.default_rng(1).random(len(rows)) < 0.1
    ips = {"name": "ips", "epochs": 5}
    run_here(
        once(
            entry(rows),
            algorithms=[ips, {**ips, "name": "paper", "algorithm": "ips", "optimizer": "adagrad"}],
        ),
        lake,
    )
    new = shop(300, seed=2)
    liked = new.assign(item=new["city"].map(CITIES))

    def share_liked(name):
        policy = oplbench.export("real", f"{lake}-{name}", algorithm=name, lake=lake)
        return of_logged(policy.probabilities(new), liked).mean()

    assert share_liked("paper") < 0.5 < 0.7 < share_liked("ips")
