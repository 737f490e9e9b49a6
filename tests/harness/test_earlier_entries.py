"""Entries and plugins that were written for the first defaults, under those and under today's."""

import pytest

from oplbench.algorithms import Flag, GradientAlgorithm, Int
from oplbench.algorithms.base import ALGORITHMS, _validate
from oplbench.algorithms.methods.baselines import Supervised
from oplbench.algorithms.methods.ips import Ips
from oplbench.algorithms.methods.poem import Poem
from oplbench.algorithms.settings.declarations import Range
from oplbench.algorithms.settings.search_space import search_space
from oplbench.algorithms.training.first_defaults import as_of
from oplbench.common.errors import UserError
from oplbench.datasets import Categorical, LogKind
from support import run_here, small

CLASSES = LogKind(space=Categorical(3), n_features=2, sparse=False, reward_rate=1)
EITHER = {"choices": [True, False]}
OWN_WARM_START = """
from oplbench.algorithms import GradientAlgorithm, Int, register

@register
class Own(GradientAlgorithm):
    name = "own"
    warm_start = Int(3)

    def loss(self, logits, batch):
        return (batch.cost * batch.weight(logits)).mean(0)
"""


def space(edition, method, **given):
    return search_space(as_of(edition, method), given, CLASSES)


@pytest.mark.parametrize(
    ("name", "given", "setting", "domain"),
    [
        ("ips", {"standardize": EITHER}, "lr", Range(3e-3, 0.5, True, False)),
        ("ips", {"standardize": EITHER, "model": "mlp"}, "standardize", (True, False)),
        ("snips", {"lr": {"high": 0.01}}, "lr", Range(3e-3, 0.01, True, False)),
        ("ips", {"baseline": {"choices": ["mean", "max"]}}, "baseline", ("mean", "max")),
        (
            "supervised",
            {"weight_decay": {"low": 0, "high": 1}},
            "weight_decay",
            Range(0, 1, False, False),
        ),
        (
            "supervised",
            {"optimizer": {"choices": ["adam", "sgd"]}, "lr": 0.1},
            "optimizer",
            ("adam", "sgd"),
        ),
    ],
)
def test_todays_defaults_refuse_no_entry_that_the_first_took(name, given, setting, domain):
    today = space(2, ALGORITHMS[name], **given)
    assert today.searched[setting] == domain
    assert today.in_force["warm_start"] == (0 if name == "supervised" else 3)


def test_what_neither_edition_takes_is_refused_in_todays_terms():
    with pytest.raises(UserError, match=r"lr: low \(0.02\) should be less than high"):
        space(2, Ips, lr={"high": 1e-4})


def test_a_declaration_that_a_plugin_derives_follows_the_edition():
    class OfIps(Ips):
        optimizer = Ips.optimizer.when(model="mlp", default="sgd")
        clip = Ips.clip.when(model="mlp", default=10)

    class OfPoem(Poem):
        baseline = Poem.baseline.when(model="mlp", default="mean").only_when(sparse=False)

    def values(edition, model):
        ips, poem = (space(edition, x, model=model).defaults for x in (OfIps, OfPoem))
        return ips["optimizer"], ips["clip"], poem["baseline"]

    assert values(1, "linear") == ("adagrad", None, "max")
    assert values(2, "linear") == ("adam", 1000, "between")
    assert values(1, "mlp") == values(2, "mlp") == ("sgd", 10, "mean")


@pytest.mark.parametrize("base", [GradientAlgorithm, Supervised])
def test_a_plugins_plain_attributes_leave_its_trials_as_they_were(base):
    class Attributes(base):
        warm_start, unit_norm, greedy = True, 3, "yes"

    _validate(Attributes)
    for given in ({}, {"standardize": True}):
        assert space(1, Attributes, **given).defaults == space(1, base, **given).defaults


def test_a_plugins_own_settings_stay_its_own():
    class Settings(Supervised):
        warm_start, greedy = Int(7), Flag(True)

    for edition in (1, 2):
        found = space(edition, Settings).defaults
        assert (found["warm_start"], found["greedy"]) == (7, True)


def test_a_plugin_keeps_the_defaults_that_its_code_relies_on():
    class Copies(GradientAlgorithm):
        def setup(self):
            self.start = self.logs.each[0].logger_weights

    class Converts(Copies):
        def before_epoch(self):
            self.policy.first.set_for_raw_features(*self.start)

    class Uncentres(GradientAlgorithm):
        def setup(self):
            self.shift = self.logs.per_member(self.logs.baselines)

    class Depends(GradientAlgorithm):
        shift = Int(1).only_when(baseline="mean")

    found = [space(2, x).defaults for x in (Copies, Converts, Uncentres, Depends)]
    assert [x["standardize"] for x in found] == [False, True, True, True]
    assert [x["baseline"] for x in found] == ["between", "between", "mean", "mean"]


@pytest.mark.slow
def test_the_table_says_that_such_a_setting_costs_it_the_shared_one(classes, lake, tmp_path):
    (tmp_path / "own.py").write_text(OWN_WARM_START)
    algorithms = [{"name": name, "epochs": 1} for name in ("ips", "own")]
    keys = small(classes, algorithms=algorithms, plugins=tmp_path / "own.py", search={"trials": 1})
    assert "warm_start is 3 (ips) against 0 (own)" in str(run_here(keys, lake).table)
