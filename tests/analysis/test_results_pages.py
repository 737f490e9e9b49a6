"""The command that writes the figures of the results pages, and its verdicts on the claims."""

import shutil
from importlib import import_module

import pytest

import oplbench
from support import ROOT


@pytest.fixture
def module(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    return lambda name: import_module(f"benchmarks.results.{name}")


@pytest.mark.parametrize(
    ("claimed", "held", "contradicted", "inconclusive"),
    [
        ("below", (-2, -1), (1, 2), (-1, 0)),
        ("above", (1, 2), (-2, -1), (-1, 2)),
        ("within", (-0.04, 0.04), (0.06, 1), (-0.01, 0.06)),
        ("not below", (-0.04, 1), (-1, -0.06), (-0.06, 0)),
    ],
)
def test_verdicts(module, claimed, held, contradicted, inconclusive):
    found = [module("claims").verdict(*x, claimed) for x in (held, contradicted, inconclusive)]
    assert found == ["held", "contradicted", "inconclusive"]


def test_two_methods_that_learnt_the_same_policies_prove_no_equivalence(module):
    assert module("claims").verdict(0, 0, "within").startswith("inconclusive")


def places(module, root):
    pattern = module("filling").PLACE
    return [
        (x, place)
        for x in module("__main__").pages(root)
        for place in pattern.finditer(x.read_text())
    ]


def test_every_place_has_its_figure_and_reads_the_same_on_every_page(module):
    numbers = {}
    for page, place in places(module, ROOT):
        name, text = place[2], place[3]
        assert name in module("__main__").FIGURES
        assert text.strip(" \n?")
        if text[0].isdigit():
            assert numbers.setdefault(name, text) == text
        # Markdown takes the rest of a line that begins with a comment for HTML.
        before = place.string[: place.start()].rpartition("\n")[2]
        assert text.startswith("\n") or before.strip(" -"), (page.name, name)


def test_the_campaigns_behind_the_pages_are_valid(module, tmp_path):
    loaded = {campaign.name: campaign for campaign in module("runs").campaigns(tmp_path)}
    assert [entry.name for entry in loaded["vrcrm-table"].datasets] == ["scene", "yeast"]
    assert loaded["s2bl-table-encoded"].datasets[0].options["images"]["adapter"] == "image-folder"


def test_a_figure_is_written_a_lacking_one_left_and_an_untrue_sentence_named(module, tmp_path):
    def lacking(sources):
        raise module("filling").Lacking("it is gone")

    page = tmp_path / "page.md"
    page.write_text("A <!--=a-->1<!--/-->, <!--=b-->2<!--/--> and <!--=c-->it\nwins<!--/-->.")
    figures = {"a": lambda sources: sources, "b": lacking, "c": lambda sources: False}
    left, untrue = module("filling").fill([page], figures, r"\7")
    assert (
        page.read_text()
        == "A <!--=a-->\\7<!--/-->, <!--=b-->2<!--/--> and <!--=c-->it\nwins<!--/-->."
    )
    assert (left, untrue) == ({"it is gone": {"b": None}}, ["page.md: it wins"])


def test_the_papers_page_is_written_from_a_lake(module, papers, tmp_path):
    shutil.copytree(ROOT / "docs/results", tmp_path / "docs/results")
    shutil.copy(ROOT / "README.md", tmp_path)
    (tmp_path / "lake").symlink_to(papers)
    left, _ = module("__main__").write(tmp_path, tmp_path)
    written = {place[2]: place[3] for _, place in places(module, tmp_path)}
    gap = oplbench.compare("vrcrm-table-small", "nn-hard", "nn-noreg", lake=papers).frame["mean"][0]
    assert (
        f"| nn-hard − nn-noreg, expected_cost | digits-holdout | {gap:z.3f} ["
        in written["papers.comparisons"]
    )
    assert all(f"| {claim} |" in written["papers.verdicts"] for claim in module("claims").CLAIMS)
    assert "leaderboard.table" in left["the lake lacks leaderboard"]
    assert (tmp_path / "README.md").read_text() == (ROOT / "README.md").read_text()
