import io
from math import nan

import pandas as pd
import pytest

import oplbench
from oplbench import UserError
from oplbench.analysis.lake.files import LakeFiles
from oplbench.analysis.progress import failures
from oplbench.analysis.statistics import summarise

LOGGING = {"model": "linear", "fraction": 0.05, "temperature": 1.0, "replay": 4, "reward_rate": 1.0}


def write(lake, *cells, seeds=3):
    """A lake in which each cell lists, by seed, two trials as (score, cost), or None if unrun."""
    files, described = LakeFiles(lake), []
    for number, cell in enumerate(cells):
        studies = []
        for seed, trials in enumerate(cell.pop("seeds", [])):
            study = f"{number}.{seed}"
            studies.append({"study": study, "seed": seed, "trials": 2})
            for i, trial in enumerate(trials):
                key = f"{study}.{i}"
                files.append("studies", [{"study": study, "number": i, "key": key}])
                if trial:
                    score, cost = trial
                    outcome = {"status": "ok", "score": score, "expected_cost": cost}
                    if score is None:
                        outcome = {"status": "failed", "error": "Boom: it broke\ntraceback"}
                    files.append("trials", [{"key": key, "logger_expected_cost": 9, **outcome}])
        logging = {f"logging_{k}": cell.pop(k, value) for k, value in LOGGING.items()}
        defaults = {"dataset": "data", "space": "multi-label", "uses": [], "studies": studies}
        described.append({**defaults, **logging, **cell})
    record = {"name": "c", "seeds": seeds, "trials": 2, "tune": "per-seed", "target": "expected"}
    files.append("campaigns", [{**record, "cells": described}])
    return oplbench.table("c", lake=lake, metrics="expected_cost")


def one_two_three(algorithm="good", **more):
    # The lower score wins whatever its cost, and a tie goes to the earlier trial.
    seeds = [[(0.1, 1), (0.2, 0)], [(0.5, 0), (0.4, 2)], [(0.3, 3), (0.3, 0)]]
    return {"algorithm": algorithm, "seeds": seeds, **more}


def test_summary_on_paper():
    assert summarise([1, 2, 3]) == pytest.approx((2, 1, 0.57735, -0.48414, 4.48414, 3), abs=1e-5)
    assert summarise([5]) == pytest.approx((5, nan, nan, nan, nan, 1), nan_ok=True)


def test_csv_is_long_and_names_only_the_swept_conditions(lake):
    table = write(
        lake, one_two_three(), one_two_three(temperature=2), one_two_three(dataset="e", replay=1)
    )
    frame = pd.read_csv(io.StringIO(table.to_csv()))
    assert (
        ",".join(frame)
        == "dataset,temperature,algorithm,metric,mean,std,sem,ci_low,ci_high,n,uses,note"
    )
    assert frame.iloc[1, :6].tolist() == ["data", 2, "good", "expected_cost", 2, 1]
    per_seed = oplbench.table("c", lake=lake, metrics=["expected_cost"], per_seed=True)
    assert per_seed.frame[["seed", "value"]][:3].to_numpy().tolist() == [[0, 1], [1, 2], [2, 3]]
    assert "good          1          2.000  0.1.1" in per_seed.to_text()
    assert table.complete


def test_missing_failed_and_skipped_cells_are_visible(lake):
    failed, unrun = (None, None), [None, None]
    table = write(
        lake,
        one_two_three("skyline", uses=["labels"]),
        {"algorithm": "shaky", "seeds": [[failed, (1, 1)], [failed, failed], [(1, 2), (2, 0)]]},
        {"algorithm": "begun", "seeds": [[(1, 4), (2, 0)], [(0, 0), None], unrun]},
        {"algorithm": "waiting", "seeds": [unrun] * 3},
        {"algorithm": "unfit", "skipped": "it needs classes"},
    )
    assert not table.complete
    assert table.frame["uses"].tolist() == ["labels", "", "", "", ""]
    assert table.to_text() == (
        "dataset  algorithm    expected_cost  seeds\n"
        "-------  ---------  ---------------  -----\n"
        "data     skyline †    2.000 ± 0.577      3\n"
        "data     shaky      ! 4.000 ± 2.517      3\n"
        "data     begun                4.000      1\n"
        "data     waiting            missing      0\n"
        "data     unfit              skipped      0\n"
        "\n"
        "Mean ± standard error over seeds, on one fixed test set.\n"
        "Search: 2 trials for each seed, chosen without labels by the expected policy's "
        "validation score.\n"
        "† Skyline: trained on labels.\n"
        "! data, shaky: 3 of 6 trials failed; 1 of 3 seeds had no other and count as the logger.\n"
        "! data, begun: 2 of 3 seeds have not finished.\n"
        "! data, waiting: 3 of 3 seeds have not finished.\n"
        "! data, unfit: skipped: it needs classes.\n"
    )
    counts = oplbench.status("c", lake=lake)[["trials", "done", "failed"]].to_numpy().tolist()
    assert counts == [[6, 6, 0], [6, 6, 3], [6, 3, 0], [6, 0, 0], [0, 0, 0]]
    assert failures("c", lake=lake).to_numpy().tolist() == [
        ["data", "shaky", "Boom: it broke", 3, "1.0.0"]
    ]


def test_a_campaign_with_no_result_yet_still_has_a_table(lake):
    table = write(lake, {"algorithm": "waiting", "seeds": [[None, None]] * 3})
    assert table.frame["n"].tolist() == [0]
    assert "missing" in table.to_markdown()


def test_names_stay_text(lake):
    table = write(lake, one_two_three("my_algo 50% & <b>|*x*"), one_two_three('=cmd("a,b")'))
    assert table.to_markdown().splitlines()[:3] == [
        "| dataset | algorithm                   | expected_cost | seeds |",
        "| ------- | --------------------------- | ------------: | ----: |",
        r"| data    | my_algo 50% \& \<b\>\|\*x\* | 2.000 ± 0.577 |     3 |",
    ]
    names = pd.read_csv(io.StringIO(table.to_csv()))["algorithm"].tolist()
    assert names == ["my_algo 50% & <b>|*x*", '\'=cmd("a,b")']


def test_accuracy_is_shown_only_where_there_are_classes(lake):
    write(lake, one_two_three(), one_two_three(dataset="digits", space="categorical"))
    table = oplbench.table("c", lake=lake, metrics="accuracy")
    assert table.frame["dataset"].tolist() == ["digits"]
    assert "n/a" in table.to_text()


@pytest.mark.parametrize(
    ("name", "metric", "message"),
    [
        ("zzz", None, "unknown campaign 'zzz'; choose from c"),
        ("c", "greedy", "unknown metric 'greedy'; did you mean 'greedy_cost'"),
        ("c", "accuracy", "accuracy needs classes"),
    ],
)
def test_a_wrong_name(lake, name, metric, message):
    write(lake, one_two_three())
    with pytest.raises(UserError, match=message):
        oplbench.table(name, lake=lake, metrics=metric)
