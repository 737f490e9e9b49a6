"""What `auto` chose reaches the CSV, the report and the exported policy."""

import json
from collections import Counter

import pytest

import oplbench
from made_up_logs import ROLES, shop
from oplbench.analysis.choices import in_words
from oplbench.analysis.chosen import Results
from oplbench.analysis.lake.reader import CampaignView
from oplbench.analysis.reports.accounts import chosen_settings
from oplbench.analysis.scope import Scope
from oplbench.analysis.selection import rule_named
from support import run_here, small

AUTO = {"name": "auto", "epochs": 2, "hidden": [8], "warm_start": 1}


def test_only_the_logger_itself_is_called_the_logger():
    assert in_words("logger", None) == "the logger"
    assert in_words("my-logger-fit", None) == "my-logger-fit"


@pytest.mark.parametrize(("trials", "warned"), [(4, True), (5, False)])
def test_a_budget_that_leaves_a_candidate_untried_is_warned_of(
    classes, lake, caplog, monkeypatch, trials, warned
):
    monkeypatch.setattr("oplbench.harness.api.running.core_seconds", lambda *_: [0.0])
    oplbench.plan(small(classes, algorithms=[AUTO], search={"trials": trials}), lake=lake)
    assert ("auto needs 5 trials" in caplog.text) == warned


@pytest.mark.slow
def test_every_csv_says_what_was_chosen(classes, lake, tmp_path):
    log = {"name": "shop", "adapter": "log-table", "data": shop(1500), **ROLES}
    algorithms = [AUTO, {"name": "supervised", "epochs": 1}]
    keys = small(classes, datasets=[classes, log], algorithms=algorithms, search={"trials": 5})
    table = run_here(keys, lake).table
    trials = oplbench.Lake(lake).trials("small").query("algorithm == 'auto'")
    best = trials.loc[trials.groupby(["dataset", "seed"])["score"].idxmin()]
    truth = {
        (x.dataset, x.seed): in_words(x.method, json.loads(x.settings).get("model"))
        for x in best.itertuples()
    }
    view = CampaignView(oplbench.Lake(lake), "small")
    settings = chosen_settings(Scope(view), Results(view, rule_named(view, "default"), ["epoch"]))
    assert all(choice in str(settings) for choice in truth.values())
    for rows in (oplbench.table("small", lake=lake, per_seed=True).frame, settings.frame):
        own = rows[rows["algorithm"] == "auto"]
        assert {(x.dataset, x.seed): x.chose for x in own.itertuples()} == truth
        assert {*rows["chose"].drop(own.index)} == {""}
    for row in table.frame.query("algorithm == 'auto'").itertuples():
        counts = Counter(x for (dataset, _), x in truth.items() if dataset == row.dataset)
        assert {*row.chose.split(", ")} == {f"{x} in {n}" for x, n in counts.items()}
    # The columns that a table of both kinds always had keep their places.
    assert [*table.frame][-8:-6] == ["effective_rows", "beats_logger"]
    assert str(table).count("Skylines were steered") == 1
    policy = oplbench.export("small", tmp_path / "p", dataset="shop", algorithm="auto", lake=lake)
    assert policy.origin["chose"] == truth["shop", policy.origin["seed"]]
