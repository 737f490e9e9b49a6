"""A report's finding, what it holds for a rerun, and `show`."""

import json
import re
import runpy
import shutil
import sys
from html import unescape
from importlib import metadata

import pytest
from typer.testing import CliRunner

import oplbench
from made_up import FAILED, costing, trial, write
from made_up_logs import shop
from oplbench import Lake, UserError
from oplbench.algorithms.base import ALGORITHMS
from oplbench.analysis.lake.reader import CampaignView
from oplbench.analysis.lake.redaction import without_secrets
from oplbench.analysis.reports import writing
from oplbench.analysis.reports.finding import finding_of
from oplbench.analysis.reports.rerun import rerun_of
from oplbench.analysis.scope import Scope
from oplbench.harness.cli.app import app
from real_logs import entry, once
from support import ROOT, results, run_here, small

METHOD = """\
from oplbench.algorithms import Ips, register
from scaling import SCALE


@register
class Mine(Ips):
    name = "mine"

    def loss(self, logits, batch):  # </pre><script>
        return SCALE * super().loss(logits, batch)
"""


def finding(lake, name="c", **options):
    return finding_of(Scope(CampaignView(Lake(lake), name), **options))


def rerun(lake, name="c", plugin_source=True):
    return rerun_of(CampaignView(Lake(lake), name).record, plugin_source=plugin_source)


def command(*words):
    return CliRunner().invoke(app, [*map(str, words)], catch_exceptions=False).stdout


@pytest.mark.slow
def test_the_finding_names_the_leader_and_its_equals_but_no_skyline(lake):
    skyline = costing("sky", 0.1, 0.2, 0.1, uses=["labels"])
    write(lake, skyline, costing("a", 1, 2, 3), costing("b", 3, 1, 3), costing("z", 7, 8, 9.1))
    assert finding(lake, rename={"a": "Ours"}) == [
        "On data, Ours has the lowest mean expected cost: 2 with a standard error of 0.58 over 3 "
        "seeds, against the logger's 9. It is not significantly better than b."
    ]
    (without_b,) = finding(lake, where={"algorithm": "a,z"})
    assert without_b.endswith("It is significantly better than z.")


def test_the_finding_does_not_flatter(lake):
    cells = [costing(x, cost, None, constant_cost=3) for x, cost in (("a", 10), ("b", 11))]
    write(lake, *cells, {"algorithm": "broken", "seeds": [[FAILED], [None]]})
    assert finding(lake) == [
        "Some seeds have not finished, so this finding may change.",
        "On data, a has the lowest mean expected cost: 10 over 1 seed, against the logger's 9. "
        "There are too few seeds to test a difference. None of the methods compared beats the "
        "logger on average. None of the methods compared beats the best constant action on "
        "average.",
    ]


@pytest.mark.slow
def test_the_finding_sums_up_many_problems(lake):
    cells = [costing("a", 4.5, 4.5, dataset=f"d{i}") for i in range(4)]
    cells += [costing("a", 11, 13, dataset="d4")]
    cells += [costing("b", 7.2, 7.2, dataset=f"d{i}") for i in range(4)]
    write(lake, *cells, costing("b", 12, 10, dataset="d4"))
    wins, ranking = finding(lake)
    assert wins == (
        "Of 5 problems, the lowest mean expected cost is that of a on 4, b on 1. On 4 of them the "
        "leader is significantly better than every rival tested. On 1 of them none of the methods "
        "compared beats the logger on average."
    )
    assert "improvement is that of a, at 0.50 (95% interval 0.50 to 0.50)" in ranking


@pytest.mark.parametrize("rival", [(2, 6, 0.1), (1, None, None)])
def test_the_finding_says_when_another_mean_is_lower_for_want_of_seeds(lake, rival):
    write(lake, costing("a", 1, 5, None), costing("b", *rival), costing("z", 7, 8, 9))
    basis = "(of the methods tested, on the seeds that they share)"
    assert f"a has the lowest mean expected cost {basis}: 3 " in finding(lake)[1]


@pytest.mark.slow
def test_the_finding_gives_no_win_for_a_tie_or_over_a_method_set_apart(lake):
    methods = {"auto": (9, []), "logger": (9, []), "additive": (1, ["cost-structure"])}
    cells = [
        costing(name, cost, cost, dataset=f"d{i}", uses=uses)
        for i in range(5)
        for name, (cost, uses) in methods.items()
    ]
    write(lake, *cells)
    wins, ranking, apart = finding(lake)
    among = "among the methods that do not use the cost's structure"
    assert f"{among} is that of auto on 5, logger on 5." in wins
    assert among in ranking
    assert apart.endswith("that use the cost's structure is that of additive on 5.")
    assert among in finding(lake, where={"dataset": "d0"})[0]


@pytest.mark.slow
def test_the_finding_on_a_real_log_is_the_tables_verdict(lake):
    undecided = ROOT / "tests/data/format-1-real/lake"
    (name,) = Lake(undecided).campaigns()["name"]
    assert finding(undecided, name) == [
        "On shop, no method is shown to be better than the logger. "
        "The smallest gain that it could detect is about 0.34."
    ]
    table = run_here(once(entry(shop(3000))), lake).table.frame
    row = table.query("algorithm == 'direct' and metric == 'snips_reward'").iloc[0]
    text, advice = finding(lake, "real")
    assert row["verdict"] == "better"
    assert advice.endswith("add `constant` to the methods.")
    assert text.startswith("On shop, the test rows show direct to be better than the logger.")
    figures = [*map(float, re.findall(r"\d\.\d+", text))]
    expected = row[["difference", "difference_low", "difference_high"]].tolist()
    assert figures == pytest.approx(expected, abs=0.001)


@pytest.mark.slow
def test_a_search_that_kept_the_logger_is_a_finding(lake):
    run_here(once(entry(shop(300)), algorithms=["logger", "auto"]), lake)
    (text,) = finding(lake, "real")
    assert text.startswith("On shop, no method is shown to be better than the logger.")


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("s3://KEY:a/b+c@bucket/x", "s3://REDACTED@bucket/x"),
        ("https://h/x?a=1&X-Amz-Signature=f00&b=2", "https://h/x?a=1&X-Amz-Signature=REDACTED&b=2"),
        ('{"db_password":"a \\"b","n":"c"}', '{"db_password":"REDACTED","n":"c"}'),
        ("os.environ['HF_TOKEN'] = 'hf_1'", "os.environ['HF_TOKEN'] = 'REDACTED'"),
        ('API_KEY: str = "k"', 'API_KEY: str = "REDACTED"'),
        ('f(input("password: "), "x", pad_token="<p>", key="k")', None),
        ('"http://host:80/a@b", f"s3://{user}:{secret}@b"', None),
    ],
)
def test_what_counts_as_a_secret(text, shown):
    assert without_secrets(text) == (shown or text)


def test_a_rerun_has_no_secret_and_no_file_outside_the_report(lake):
    data = {"name": "d", "url": "https://me:pw@host/d.csv", "rows": "(given in Python)"}
    files = [{"path": "/../../plugins/a.py", "role": "listed", "text": "pass\n"}]
    spec = json.dumps({"datasets": [data], "plugins": ["/home/me/a.py"]})
    versions = json.dumps({"python": "3.11.1", "oplbench": "0.1", "torch": "2.1+cpu"})
    write(lake, costing("a", 1), spec=spec, plugin_files=files, versions=versions, commit="abc")
    found = rerun(lake)
    assert dict(found.files) == {
        "rerun/campaign.yaml": "datasets:\n"
        "- {name: d, url: https://REDACTED@host/d.csv, rows: (given in Python)}\n"
        "plugins: [plugins/a.py]\ndefaults: 1\n",
        "rerun/requirements.txt": "# For Python 3.11.1, with oplbench 0.1 at commit abc.\n"
        "torch==2.1\n",
        "rerun/plugins/a.py": "pass\n",
    }
    assert "The rows of d were given in Python" in found.notes[1]
    withheld = rerun(lake, plugin_source=False)
    assert withheld.files == found.files[:2]
    assert "The source of plugins/a.py is not included." in withheld.notes
    write(lake, costing("a", 1), spec=spec)
    assert "The lake has no copy of the plugins' files" in " ".join(rerun(lake).notes)


@pytest.mark.slow
def test_a_reviewer_gets_the_same_trials_from_the_report(toy, lake, tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "kinds_for", lambda scope: [])
    (code := tmp_path / "private").mkdir()
    (code / "mine.py").write_text(METHOD)
    (code / "scaling.py").write_text("SCALE = 2.0\n")
    (code / "unrelated.py").write_text("")
    mine = {"name": "mine", "epochs": 2}
    run_here(small(toy, algorithms=[mine], plugins=[code / "mine.py"], seeds=1), lake)
    shutil.rmtree(code)
    page = oplbench.report("small", out := tmp_path / "out", lake=lake).read_text()
    places = [page.index(x) for x in ("On toy, mine has", 'id="warnings"', "<table", "class Mine")]
    assert places == sorted(places)
    assert METHOD in unescape(page)
    assert not any(text in page for text in ("<script", "private", str(lake)))
    assert sorted(x.name for x in out.glob("rerun/plugins/*")) == ["mine.py", "scaling.py"]
    oplbench.run(out / "rerun/campaign.yaml", lake=tmp_path / "theirs", ray=False, progress=False)
    assert results(tmp_path / "theirs").equals(results(lake))
    page = oplbench.report("small", out, lake=lake, plugin_source=False).read_text()
    assert ("class Mine" in page, list(out.glob("rerun/plugins/*"))) == (False, [])


@pytest.mark.slow
def test_a_script_leaves_its_class_and_its_modules(toy, lake, tmp_path, monkeypatch):
    source = METHOD.replace("scaling", "scales")
    (tmp_path / "scales.py").write_text("SCALE = 2.0\n")
    (tmp_path / "imported.py").write_text(source.replace('"mine"', '"imported"'))
    (tmp_path / "script.py").write_text(f"import imported\n{source}\nrun()\n")
    monkeypatch.syspath_prepend(tmp_path)
    keys = small(toy, algorithms=[{"name": x, "epochs": 1} for x in ("mine", "imported")], seeds=1)
    with ALGORITHMS.scope():
        run = {"run": lambda: run_here(keys, lake)}
        runpy.run_path(str(tmp_path / "script.py"), run, "__main__")
    del sys.modules["imported"], sys.modules["scales"]
    files = dict(rerun(lake, "small").files)
    assert "plugins: [plugins/imported.py]" in files["rerun/campaign.yaml"]
    assert files["rerun/plugins/scales.py"] == "SCALE = 2.0\n"
    assert files["rerun/excerpts/Mine.py"] == source[source.index("@register") :]


def test_show_has_a_cells_chosen_settings_curves_and_failures(lake):
    first = [trial(5, 7), trial(1, 2, curve=[3, 1])]
    second = [trial(2, 4, curve=[2]), FAILED]
    write(lake, costing("other", 1, 1), {"algorithm": "a", "seeds": [first, second]})
    lines = [
        " ".join(line.split()) for line in command("show", "c", "a", "--lake", lake).split("\n")
    ]
    assert [line for line in lines if line[:1].isdigit() or line.startswith("failed")] == [
        "1 of 4 trials failed.",
        "0 c1.0.1 1 1 2 1 10",
        "1 c1.1.0 1 2 4 2 1",
        "1 2 2.5",
        "2 1 1",
        "failed 1 1 c1.1.1 Boom: it broke",
    ]
    assert "seed trial epoch score expected_cost greedy_cost lr" in lines
    assert "other" not in " ".join(lines)


@pytest.mark.slow
def test_show_of_one_seed_and_of_cells_without_results(lake):
    waiting, skipped = costing("waiting", None, None), {"algorithm": "s", "skipped": "no need"}
    broken = {"algorithm": "broken", "seeds": [[FAILED], [trial(1, 1, curve=[*range(30)])]]}
    write(lake, waiting, skipped, broken)
    shown = command("show", "c", "--lake", lake)
    assert all(x in shown for x in ("2 of 2 seeds have not finished", "Skipped: no need", "Boom"))
    assert "Boom" in command("show", "c", "broken", "--seed", 0, "--lake", lake)
    one = command("show", "c", "broken", "--seed", 1, "--lake", lake)
    assert "Boom" not in one
    assert all(f"{epoch:5}  {epoch - 1:5}" in one for epoch in range(1, 31))
    with pytest.raises(UserError, match="unknown seed '7'"):
        command("show", "c", "--seed", 7, "--lake", lake)


def test_the_version():
    assert command("--version").split()[:2] == ["oplbench", metadata.version("oplbench")]
