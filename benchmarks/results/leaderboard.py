"""The leaderboard, by the weak and the sharp logger of each data set."""

from functools import cache

import oplbench
from oplbench.common.privileges import PRIVILEGES

from .filling import markdown, signed

TEMPERATURES = {"Weak": [1, 8], "Sharp": [0.25, 2]}


@cache
def improvements(sources, logger=None):
    sources.frame("leaderboard", "expected_cost")
    where = {"temperature": TEMPERATURES[logger]} if logger else None
    frame = oplbench.rank("leaderboard", lake=sources.lake, where=where).frame
    return frame.dropna(subset="improvement").set_index("algorithm")


def table(sources):
    costs = sources.frame("leaderboard", "expected_cost")
    ranked = improvements(sources)["improvement"].sort_values(ascending=False).index
    uses = costs.groupby("algorithm", sort=False)["uses"].first().str.split()
    apart = [name for name in uses.index if {"labels", "cost-structure"} & {*uses[name]}]

    def improvement(name, logger):
        if name not in (own := improvements(sources, logger)).index or "labels" in uses[name]:
            return ""
        value, low, high = (
            signed(x, 2) for x in own.loc[name, ["improvement", "ci_low", "ci_high"]]
        )
        return f"{value} [{low}, {high}]"

    def on_dataset(rows):
        both = rows.sort_values("temperature", ascending=False).itertuples()
        return " / ".join(
            f"{x.mean:.{2 + (x.dataset[-6:] == 'digits')}f}" + "!" * bool(x.note) for x in both
        )

    rows = [
        [
            " ".join([f"`{name}`", *(PRIVILEGES[use].mark for use in uses[name])]),
            *(improvement(name, logger) for logger in TEMPERATURES),
            *(
                on_dataset(own)
                for _, own in costs[costs["algorithm"] == name].groupby("dataset", sort=False)
            ),
        ]
        for name in [*ranked.difference(apart, sort=False), *apart]
    ]
    return markdown(
        ["Method", *TEMPERATURES, *map(str.capitalize, costs["dataset"].unique())], rows
    )


def leaders(logger):
    """Of the methods that see only the log."""

    def figure(sources):
        costs = sources.frame("leaderboard", "expected_cost")
        plain = costs.loc[costs["uses"] == "", "algorithm"].unique()
        own = improvements(sources, logger)["improvement"].filter(plain).nlargest(3)
        return "`{}`, `{}` and `{}`".format(*own.index)

    return figure


def worse_than_logger(sources):
    rows = sources.frame("leaderboard", "cost_ratio").query("uses == '' and algorithm != 'logger'")
    worse = rows[rows["mean"] > 1.05].groupby("algorithm").size().sort_values(ascending=False)
    return ", ".join(f"`{name}` on {count}" for name, count in worse.items()) or "none"


def constant_is_unbeaten(sources):
    rows = sources.frame("leaderboard", "expected_cost")
    problem = ["dataset", "temperature"]
    best = rows[rows["uses"] == ""].groupby(problem)["mean"].min()
    constant = rows[rows["algorithm"] == "constant"].set_index(problem)["mean"]
    logger_at = {x: name.lower() for name, own in TEMPERATURES.items() for x in own}
    unbeaten = best.index[best >= constant[best.index]]
    named = [f"{dataset.capitalize()} ({logger_at[x]} logger)" for dataset, x in unbeaten]
    return ", ".join(named) or "none"


FIGURES = {
    "commit": lambda sources: sources.commit("leaderboard"),
    "table": table,
    "weak": leaders("Weak"),
    "sharp": leaders("Sharp"),
    "worse": worse_than_logger,
    "constant": constant_is_unbeaten,
}
