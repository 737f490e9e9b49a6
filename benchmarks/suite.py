"""Runs a part of the suite under today's defaults and the first ones, and prints what they give.

python benchmarks/suite.py development|test [--lake FOLDER] [--seeds N] [--only RUN ...]
"""

import argparse

import pandas as pd

import oplbench
from oplbench.algorithms import GradientAlgorithm, register

FOUR = ["ips", "snips", "poem", "direct"]
THREE = ["ips", "poem", "plain-ips"]
PLACE = ["set", "logger", "rows", "seed"]
CLEARLY_WORSE = 1.05


class PlainIps(GradientAlgorithm):
    name = "plain-ips"

    def loss(self, logits, batch):
        return (batch.cost * batch.weight(logits, clip=1000)).mean(0)


def on(model, methods):
    return [{"name": f"{name}-{model}", "algorithm": name, "model": model} for name in methods]


RUNS = {
    "today": {"algorithms": on("mlp", FOUR)},
    "first": {"algorithms": on("mlp", FOUR), "defaults": 1},
    "auto": {"algorithms": ["auto"], "search.trials": 24},
    "footing": {"algorithms": on("mlp", THREE) + on("linear", THREE)},
}


def chosen(name, lake):
    """For each search, the cost ratio of its own choice, and of the labels' among its trials."""
    trials = oplbench.Lake(lake).trials(name).rename(columns={"logging_rows": "rows"})
    trials[["set", "logger"]] = trials["dataset"].str.rsplit("-", n=1, expand=True)
    searches = trials.groupby([*PLACE, "algorithm"])

    def by(prefix):
        return trials.loc[searches[f"{prefix}score"].idxmin(), f"{prefix}cost_ratio"].to_numpy()

    found = searches["expected_accuracy"].count().gt(0).rename("classes").reset_index()
    found = found.assign(ratio=by(""), regret=by("") - by("by_oracle_"))
    if "by_centred_score" in trials:
        found["centred_regret"] = by("by_centred_") - by("by_oracle_")
    return found.assign(worse=found["ratio"] > CLEARLY_WORSE)


def summary(found):
    parts = {
        "all": found,
        "classes": found[found["classes"]],
        "label sets": found[~found["classes"]],
        **dict(list(found.groupby("logger"))),
        **{f"{rows} rows": own for rows, own in found.groupby("rows")},
        **dict(list(found.groupby("algorithm"))),
    }
    columns = found.columns.intersection(["ratio", "worse", "regret", "centred_regret"])
    rows = {name: {"searches": len(own), **own[columns].mean()} for name, own in parts.items()}
    return pd.DataFrame.from_dict(rows, orient="index")


def by_set(found):
    table = found.pivot_table("ratio", "set", "algorithm")
    for model in ("mlp", "linear"):
        own = table[[f"{name}-{model}" for name in THREE]]
        table[f"gap, {model}"] = own.max(axis=1) - own.min(axis=1)
    if "auto" in table:
        table["auto less best"] = table["auto"] - table.filter(regex="-").min(axis=1)
    return table


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["development", "test"])
    parser.add_argument("--lake", default="lake")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=RUNS, default=list(RUNS), metavar="RUN")
    given, found = parser.parse_args(), {}
    register(PlainIps)
    for run in given.only:
        name = f"suite-{given.part}-{run}"
        changes = {"name": name, "seeds": given.seeds, **RUNS[run]}
        campaign = oplbench.Campaign.load(f"suite-{given.part}", changes)
        if not oplbench.run(campaign, lake=given.lake, ray=False).complete:
            raise SystemExit(f"{name} is not complete")
        found[run] = chosen(name, given.lake)
        print(f"\n{run}\n{summary(found[run]).round(3).to_string()}")
    if "footing" in found:
        both = pd.concat([found[run] for run in ("footing", "auto") if run in found])
        print(f"\n{by_set(both).round(3).to_string()}")


if __name__ == "__main__":
    main()
