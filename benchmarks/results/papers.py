"""The two papers' tables, figures and claims."""

import re
from collections import Counter
from functools import cache, partial

import matplotlib as mpl

import oplbench

from . import claims
from .filling import markdown

PAPER_METHODS = ["nn-noreg", "nn-hard", "nn-soft", "ips-lbfgs", "poem-lbfgs", "ips", "poem"]
FORCED_STEPS = ["nn-hard-1", "nn-hard-2", "nn-hard-5", "nn-hard-10", "nn-soft-1", "nn-soft-10"]
VERDICTS = ["held", "contradicted", "inconclusive"]


def printed(campaign, **options):
    """The table alone. The page explains its marks."""

    def figure(sources):
        table = sources.table(campaign, bold="ties", **options).to_markdown().partition("\n\n")[0]
        return re.sub(r"-{4,}", "---", re.sub(r" {2,}", " ", table)).replace("algorithm", "Method")

    return figure


def picture(campaign, kind, description, **options):
    def figure(sources):
        sources.table(campaign)
        name = f"{campaign}-{kind}.svg"
        # Without a date and random ids, the same lake gives the same file.
        with mpl.rc_context({"svg.hashsalt": name}):
            drawn = oplbench.plot(campaign, kind, lake=sources.lake, **options)
            drawn.savefig(sources.images / name, metadata={"Date": None})
        return f"![{description}](images/{name})\n"

    return figure


def campaigns_for(name, sources):
    """The campaign or its reduction, and any version of it on an encoder's features."""
    own = name if sources.has(name) else f"{name}-small"
    return [own, *filter(sources.has, [f"{name}-encoded"])]


@cache
def judged(sources):
    """For each claim, the rows of its comparisons."""
    found = {}
    for claim, checks in claims.CLAIMS.items():
        for check in checks:
            for campaign in campaigns_for(check.campaign, sources):
                sources.frame(campaign, "score")
                found.setdefault(claim, []).extend(claims.rows(check, sources.lake, campaign))
    return found


def verdicts(sources):
    rows = []
    for claim, own in judged(sources).items():
        counts = Counter(row[-1].partition(":")[0] for row in own)
        rows.append([claim, *(counts[verdict] or "" for verdict in VERDICTS)])
    return markdown(["Claim", *map(str.capitalize, VERDICTS)], rows)


def comparisons(sources):
    rows = [
        [claim * (at == 0), *row]
        for claim, own in judged(sources).items()
        for at, row in enumerate(own)
    ]
    return markdown(["Claim", "Difference", "On", "Mean [95% interval]", "Verdict"], rows, 5)


def cost(method, dataset, sources):
    return f"{sources.means('vrcrm-table', 'expected_cost', dataset)[method]:.2f}"


def constant_is_unbeaten_on_yeast(sources):
    costs = (sources.means("vrcrm-table", x, "yeast") for x in ("expected_cost", "greedy_cost"))
    return all(own[PAPER_METHODS].min() > own["constant"] for own in costs)


def centring_gains_more(sources):
    costs = (sources.means("vrcrm-table", "expected_cost", x) for x in ("scene", "yeast"))
    return all(
        x["nn-noreg-uncentred"] - x["nn-noreg"] > x["nn-noreg"] - x["nn-hard"] for x in costs
    )


def greedy_logger_is_unbeaten(campaign, sources):
    rows = sources.frame(campaign, "accuracy")
    best = rows.loc[rows.groupby(["temperature", "reward_rate"])["mean"].idxmax()]
    return bool((best["algorithm"] == "logger").all())


def imitation_explains_the_gain_on_cifar(sources):
    rows = sources.frame("s2bl-table-encoded", "accuracy")
    means = rows.pivot_table("mean", ["temperature", "reward_rate"], "algorithm")
    gains = means.drop(columns=["logger", "clone"]).sub(means["logger"], axis=0).stack()
    winners = {(temperature, method) for temperature, _, method in gains.index[gains > 0]}
    over_clone = means.loc[1, "wce-s2bl"] - means.loc[1, "clone"]
    return winners == {(1, "wce-s2bl")} and bool((over_clone < 0.01).all())


def commit(sources):
    names = {check.campaign for checks in claims.CLAIMS.values() for check in checks}
    return sources.commit(*(x for name in sorted(names) for x in campaigns_for(name, sources)))


FIGURES = {
    "commit": commit,
    "verdicts": verdicts,
    "comparisons": comparisons,
    "vrcrm": printed("vrcrm-table", layout="vrcrm"),
    "fashion": printed("s2bl-table-small", layout="s2bl"),
    "fashion-linear": printed("s2bl-table-small", layout="s2bl-linear"),
    "cifar": printed("s2bl-table-encoded", layout="s2bl"),
    "steps": picture(
        "vrcrm-steps",
        "curves",
        "Expected cost by epoch, for each number of steps",
        where={"algorithm": ["logger", "nn-noreg", *FORCED_STEPS]},
    ),
    "temperature": picture(
        "vrcrm-temperature", "sweep", "Cost ratio against the temperature", metric="cost_ratio"
    ),
    **{
        f"{method}-on-{dataset}": partial(cost, method, dataset)
        for method in ("nn-hard", "constant", "logger")
        for dataset in ("scene", "yeast")
    },
    "constant-is-unbeaten-on-yeast": constant_is_unbeaten_on_yeast,
    "centring-gains-more": centring_gains_more,
    "imitation-explains-the-gain-on-cifar": imitation_explains_the_gain_on_cifar,
    "logger-is-unbeaten-on-fashion": partial(greedy_logger_is_unbeaten, "s2bl-table-small"),
}
