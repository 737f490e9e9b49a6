"""Campaign files: what they mean, and what a mistake in one says."""

import re
from types import SimpleNamespace

import numpy as np
import pytest

import oplbench
from oplbench import Campaign, UserError
from oplbench.harness.api import timing
from oplbench.harness.campaign.source import MAX_BYTES, parse_assignments
from oplbench.harness.search.cells import resolve
from support import small, write_campaign

CLEAN = """\
name: café
datasets:
  - {name: toy, adapter: libsvm, train: train.svm, test: test.svm}
algorithms:
  - name: ips
    lr: 1e-3
    standardize: true
"""


def load(folder, content, overrides=()):
    path = folder / "campaign.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return Campaign.load(path, parse_assignments(list(overrides)))


@pytest.mark.usefixtures("toy")
@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("1e-3", "0.001").replace("true", "yes"),
        CLEAN.replace("1e-3", "'1.0E-3'").replace("true", "On"),
        "---\n" + CLEAN.replace("name: ips", "algorithm: ips  # linear") + "\n\n",
    ],
)
def test_a_file_as_people_type_it_with_paths_from_its_own_folder(tmp_path, content):
    campaign = load(tmp_path, content)
    (cell,) = resolve(campaign)
    assert (campaign.name, cell.algorithm) == ("café", "ips")
    assert [*cell.space.searched] == ["baseline_share"]
    assert (cell.space.defaults["lr"], cell.space.defaults["standardize"]) == (0.001, True)


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("", "campaign"),
        ("name: 2026", "2026"),
        ("name: 👩\u200d🔬", "👩\u200d🔬"),
        ("name: 2026-12-25", "2026-12-25"),
    ],
)
def test_the_name_is_text_and_defaults_to_the_files(tmp_path, line, name):
    assert load(tmp_path, f"{line}\ndatasets: digits\nalgorithms: ips").name == name


def test_overrides_apply_per_data_set_and_per_algorithm(toy, classes):
    keys = small(
        toy,
        datasets=[toy, {**classes, "logging": {"replay": [1, 2]}, "resources": {"cpu": 2}}],
        logging={"temperature": 3},
        algorithms=["logger", {"name": "ips", "resources": {"gpu": 0.5}}],
        resources={"gpu": 0.25},
    )
    found = [
        (c.dataset, x.temperature, x.replay, c.algorithm, c.resources.cpu, c.resources.gpu)
        for c in resolve(Campaign(**keys))
        for x in [c.task.condition]
    ]
    assert found == [
        (dataset, 3, replay, algorithm, cpu, gpu)
        for dataset, replay, cpu in [("toy", 4, 1), ("classes", 1, 2), ("classes", 2, 2)]
        for algorithm, gpu in [("logger", 0.25), ("ips", 0.5)]
    ]


def test_set_reaches_keys_and_named_entries(tmp_path):
    changes = [
        "algorithms=[logger, poem, {name: v0.5, algorithm: vrcrm}]",
        "algorithms.poem.lr=1e-2",
        "algorithms.v0.5.resources.gpu=0.5",
        "logging.temperature=[1, 2]",
        "seeds=3",
    ]
    campaign = load(tmp_path, CLEAN, changes)
    _, poem, vrcrm = campaign.algorithms
    assert (poem.options, vrcrm.resources.gpu) == ({"lr": 0.01}, 0.5)
    assert (campaign.logging.temperature, campaign.seeds) == ([1, 2], 3)


def test_a_holdout_does_not_go_under_the_whole_sets_name():
    (cell,) = resolve(
        Campaign(name="x", datasets={"name": "digits", "holdout": 0.5}, algorithms="ips")
    )
    assert (cell.dataset, len(cell.task.data.test_labels)) == ("digits-holdout", 674)


def test_a_method_that_declines_is_skipped_with_its_reason(toy, lake):
    campaign = Campaign(**small(toy, algorithms=[{"name": "wce-s2bl", "form": "per-action"}]))
    result = oplbench.run(campaign, lake=lake)
    assert (result.complete, result.trained, result.ray_log) == (True, 0, None)
    assert "skipped: form: per-action needs actions that recur" in result.table.to_text()


@pytest.mark.parametrize(
    ("entry", "reason"),
    [
        ({"name": "banditnet", "baseline": "mean"}, "translates the costs itself"),
        ({"name": "bayesian-crm", "model": "mlp"}, "for linear policies"),
    ],
)
def test_settings_that_would_give_nonsense_are_declined(toy, entry, reason):
    (cell,) = resolve(Campaign(**small(toy, algorithms=[entry])))
    assert reason in cell.skipped


@pytest.mark.parametrize("standardize", [False, True])
def test_bayesian_crm_can_start_at_the_weights_of_a_linear_logger(toy, classes, lake, standardize):
    frozen = {"name": "bayesian-crm", "prior": "logger", "lr": 1e-12, "lam": 0, "epochs": 1}
    frozen["standardize"] = standardize
    logging = {"model": ["linear", "mlp"], "temperature": 0.5}
    keys = small(
        toy, datasets=[toy, classes], logging=logging, algorithms=[frozen], search={"trials": 1}
    )
    oplbench.run(keys, lake=lake, ray=False)
    frame = oplbench.table("small", lake=lake, metrics="cost_ratio").frame.set_index("model")
    assert frame.loc["linear", "mean"].tolist() == pytest.approx([1, 1], abs=1e-5)
    assert set(frame["uses"]) == {"logger"}
    assert frame.loc["mlp", "note"].str.contains("needs a linear logger").all()


@pytest.mark.parametrize(("support", "linear"), [(1, True), (0.5, False)])
def test_a_logger_with_barred_actions_is_not_linear(toy, support, linear):
    data = {"name": "own", "adapter": "synthetic", "support": support}
    (cell,) = resolve(Campaign(**small(toy, datasets=[data], algorithms=["ips"])))
    assert cell.task.kind.linear_logger == linear


@pytest.mark.parametrize(("given", "values"), [(0.5, [0.5]), ([0, 0.5], [0, 0.5])])
def test_a_setting_need_apply_on_only_one_data_set(toy, classes, lake, given, values):
    keys = small(toy, algorithms=[{"name": "dr", "cost_pessimism": given}])
    cells = resolve(Campaign(**keys | {"datasets": [toy, classes]}))
    assert [cell.space.defaults.get("cost_pessimism") for cell in cells] == [None, *values]
    with pytest.raises(UserError, match="algorithm 'dr': cost_pessimism: applies only with"):
        resolve(Campaign(**keys))


def test_plan_does_not_time_a_fit_as_an_epoch(toy, lake):
    keys = small(toy, algorithms=[{"name": "additive-direct", "epochs": 2}])
    assert oplbench.plan(keys, lake=lake)["core_hours"].isna().all()


def test_numpy_values_and_a_plain_mapping_work_from_python(toy, lake):
    logging = {"temperature": np.logspace(0, 1, 2)}
    keys = small(toy, logging=logging, algorithms=[{"name": "ips", "epochs": np.int64(1)}])
    assert oplbench.run(keys, lake=lake, ray=False).trained == 16


def test_greedy_tuning_among_too_many_label_sets_is_warned_of(tmp_path, lake, caplog):
    (tmp_path / "many.svm").write_text("".join(f"{i % 12},12 1:{i}\n" for i in range(40)))
    entry = {"adapter": "libsvm", "train": tmp_path / "many.svm", "test": tmp_path / "many.svm"}
    for target, warned in (("expected", False), ("greedy", True)):
        oplbench.run(
            small(entry, algorithms="logger", search={"target": target}), lake=lake, ray=False
        )
        assert ("matches few logged rows" in caplog.text) == warned


def ips(**settings):
    return {"algorithms": [{"name": "ips", **settings}]}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 3}, "unknown key 'seed'; did you mean 'seeds'?"),
        ({"Seeds": 3}, "did you mean 'seeds'?"),
        ({"search": {"trails": 3}}, "search: unknown key 'trails'; did you mean 'trials'?"),
        ({"algorithms": ["vrcmr"]}, "algorithms: unknown algorithm 'vrcmr'; did you mean 'vrcrm'?"),
        ({"algorithms": ["zzz"]}, "choose from additive-direct, always, auto, banditnet"),
        ({"datasets": ["yeats"]}, "unknown data set or adapter 'yeats'; did you mean 'yeast'?"),
        ({"datasets": [{"name": "digits", "loging": {}}]}, "did you mean 'logging'?"),
        ({"datasets": ["libsvm"]}, "data set 'libsvm': train: is required"),
        ({"algorithms": [{"name": "nn", "algoritm": "ips"}]}, "did you mean 'algorithm'?"),
        ({"datasets": [{"name": "yeast", "adapter": "digits"}]}, "is the name of a built-in"),
        (ips(resource={}), "did you mean 'resources'?"),
        ({"datasets": []}, "datasets: should not be empty"),
        ({"datasets": [{"train": "x"}]}, "datasets (item 1): needs a `name` or an `adapter`"),
        ({"algorithms": ["ips", "ips"]}, "algorithms: 'ips' is listed twice"),
        ({"algorithms": [{"ips": {"lr": 1}}]}, "needs a `name` or an `algorithm`"),
        ({"name": "a\nb"}, "name: should be one line"),
        ({"seeds": 0}, "seeds: should be greater than or equal to 1, not 0"),
        ({"seeds": True}, "seeds: should be a number, not true"),
        ({"seeds": 2.5}, "seeds: should be a valid integer"),
        ({"seeds": 100_000, "search": {"trials": 100}}, "the limit is 1,000,000"),
        ({"search": 4}, "search: should be a mapping of keys, not 4"),
        ({"search": {"tune": "all"}}, "search.tune: should be 'per-seed' or 'once', not 'all'"),
        (
            {"logging": {"fraction": 5}},
            "logging.fraction: should be less than or equal to 1, not 5",
        ),
        ({"logging": {"fraction": "0,5"}}, "logging.fraction: should be a valid number, not '0,5'"),
        ({"logging": {"replay": [1, 0]}}, "logging.replay (item 2): should be greater"),
        ({"logging": {"replay": [2, 2]}}, "logging.replay: lists a value twice"),
        ({"logging": {"replay": True}}, "logging.replay: should be a number, not true"),
        ({"logging": {"reward_rate": 0.001}}, "raise reward_rate"),
        ({"logging": {"model": "cnn"}}, "logging.model: cnn needs images"),
        ({"resources": {"gpu": 1.5}}, "resources.gpu: should be less than or equal to 1"),
        ({"resources": {"cpu": 9999}}, "resources.cpu: a pack asks for 9999 cores"),
        ({"plugins": ["absent.py"]}, "absent.py: no such file"),
        (ips(epoch=3), "algorithm 'ips': unknown setting 'epoch'; did you mean 'epochs'?"),
        (ips(lr=-1), "algorithm 'ips': lr: should be greater than 0, not -1"),
        (ips(lr="nan"), "lr: should be a finite number"),
        (ips(lr=[0.1, "x"]), "lr: item 2: should be a valid number, not 'x'"),
        (ips(model="MLP"), "model: unknown model 'MLP'; did you mean 'mlp'?"),
        (ips(hidden=[8]), "hidden: applies only with model: mlp"),
        (ips(hidden=[[8], [9]]), "hidden: applies only with model: mlp"),
        (ips(model="mlp", hidden=[8, 0]), "hidden: (item 2): should be greater"),
        (ips(model="mlp", hidden=[60_000] * 3), "the limit is"),
        (ips(baseline="median"), "baseline: should be between, mean, max or a number"),
    ],
)
def test_a_mistake_names_the_file_and_the_field_and_leaves_no_lake(
    toy, lake, tmp_path, change, message
):
    path = write_campaign(tmp_path, small(toy) | change)
    with pytest.raises(UserError, match=f"^{re.escape(str(path))}: .*{re.escape(message)}.*$"):
        oplbench.run(path, lake=lake)
    assert not lake.exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "should be a YAML mapping"),
        ("name: a\nname: b\n", 'line 2: found duplicate key "name"'),
        ("algorithms:\n\t- ips\n", r"line 2: found character '\\t'"),
        ("datasets: [digits\nseeds: 1\n", "line 2: .* from line 1"),
        ("name: !!python/object/apply:os.getcwd []", "line 1: could not determine a constructor"),
        ("name: café".encode("latin-1"), "not YAML in UTF-8"),
        ("name: " + "[" * 5000, "nested too deeply"),
        ("name:\xa0a\nseeds: 1".encode(), "line 1: holds a no-break space"),
        ("name: !!bool perhaps", "check its !!tags"),
        ('name: "\\UFFFFFFFF"', "check its !!tags"),
        ("%YAML 1.3\n---\nname: a", "is not YAML 1.2"),
        ("#" * (MAX_BYTES + 1), "the limit for a campaign"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_file_that_is_not_a_campaign(tmp_path, content, message):
    with pytest.raises(UserError, match=f"campaign.yaml: .*{message}"):
        load(tmp_path, content)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("seeds", "--set seeds: should read key=value"),
        ("algorithms.isp.lr=1", "unknown entry 'isp'; did you mean 'ips'"),
        ("algorithms.ips=poem", "name a key of the entry"),
        ("algorithms.ips.lr.low=1", "holds a single value"),
    ],
)
def test_a_bad_set(tmp_path, change, message):
    with pytest.raises(UserError, match=message):
        load(tmp_path, CLEAN, [change])


def test_an_unknown_campaign():
    with pytest.raises(UserError, match="did you mean 'quickstart'"):
        Campaign.load("quikstart")


CLOCKED = """
from oplbench.algorithms import GradientAlgorithm, register
from oplbench.harness.api import timing

@register
class Clocked(GradientAlgorithm):
    name = "clocked"

    def setup(self):
        timing.time.now += 0.5

    def epoch(self):
        # Its policy never moves, so its first epoch is its best.
        timing.time.now += len(self.logs.each[0]) / self.slowness
"""


@pytest.mark.parametrize(
    ("given", "slowness", "epochs", "set_up"),
    [
        ({}, 1e4, 25, 0.5),
        ({"patience": 3}, 1e4, 4, 0.5),
        # These are too slow to rehearse, and 10 is the geometric mean of 4 and 25.
        ({}, 1, 25, 0),
        ({"patience": 3}, 1, 10, 0),
    ],
)
def test_plan_counts_the_set_up_and_the_epochs_that_will_run(
    toy, lake, tmp_path, monkeypatch, given, slowness, epochs, set_up
):
    clock = SimpleNamespace(now=0.0, perf_counter=lambda: clock.now)
    monkeypatch.setattr(timing, "time", clock)
    (tmp_path / "clocked.py").write_text(CLOCKED.replace("self.slowness", str(slowness)))
    entry = {"name": "clocked", "epochs": 25, "warm_start": 0, **given}
    keys = small(toy, algorithms=[entry], plugins=[str(tmp_path / "clocked.py")])
    keys |= {"logging": {"fraction": 0.2, "rows": 800}, "seeds": 1, "search": {"trials": 1}}
    (hours,) = oplbench.plan(keys, lake=lake)["core_hours"]
    assert 3600 * hours == pytest.approx(set_up + epochs * 600 / slowness, rel=0.02)
    assert not lake.exists()


@pytest.mark.slow
def test_plan_estimates_from_the_lake_and_otherwise_from_a_few_steps(toy, lake):
    logging = {"fraction": 0.2, "replay": [2, 8]}
    keys = small(toy, logging=logging, algorithms=["logger", "constant", "ips"])
    hours = oplbench.plan(keys, lake=lake).set_index(["algorithm", "replay"])["core_hours"]
    assert hours["logger"].tolist() == [0, 0]
    assert hours["constant"].isna().all()
    assert (hours["ips"] > 0).all()
    oplbench.run(keys, lake=lake, ray=False)
    assert oplbench.plan(keys, lake=lake)["core_hours"].tolist() == [0] * 6
    doubled = oplbench.plan(keys | {"seeds": 4}, lake=lake)["core_hours"].sum()
    assert 3600 * doubled == pytest.approx(oplbench.Lake(lake).trials()["seconds"].sum())


@pytest.mark.parametrize("model", ["net.2", ["mlp", "net.2"], {"choices": ["net.2", "mlp"]}])
def test_set_reaches_a_models_option(tmp_path, model):
    entry = {"name": "ips", "model": model, "net.2.drop": {"low": 0, "high": 1}}
    path = write_campaign(tmp_path, small("digits", algorithms=[entry]))
    changes = {"algorithms.ips.net.2.width": 16, "algorithms.ips.net.2.drop.high": 0.5}
    wanted = {"model": model, "net.2.width": 16, "net.2.drop": {"low": 0, "high": 0.5}}
    assert Campaign.load(path, changes).algorithms[0].options == wanted


def test_set_puts_rows_and_replay_in_each_others_place(tmp_path):
    data = {"name": "digits", "logging": {"rows": 500}}
    path = write_campaign(tmp_path, small(data, logging={"replay": 2}))
    campaign = Campaign.load(path, {"logging.rows": 200, "datasets.digits.logging.replay": 3})
    loggings = campaign.logging, campaign.datasets[0].logging
    sizes = [(x.rows, x.replay) for logging in loggings for x in logging.conditions()]
    assert sizes == [(200, None), (None, 3)]
    with pytest.raises(UserError, match="give only one"):
        Campaign.load(path, {"logging.rows": 200, "logging.replay": 3})
