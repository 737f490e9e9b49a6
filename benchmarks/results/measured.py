"""The figures that no lake holds, from the files that their benchmarks write."""

import json
from functools import partial
from statistics import median

import pandas as pd

from .filling import markdown, signed

COVERAGE = {
    "covers value": "Value",
    "covers gain": "Gain",
    "normal covers gain": "Gain, by ±1.96·s",
    "better": "`better`",
    "false better": "False `better`",
}


def ratio(row, peer, ours, digits, sources):
    contenders = json.loads(sources.file("bench.json").read_text())["rows"][row]["contenders"]
    (found,) = (each["ratios"][ours] for each in contenders if each["name"] == peer)
    return f"{median(found):.{digits}f}"


def calibration(sources):
    found = pd.read_csv(sources.file("calibration.csv"), index_col=0)
    rows = [
        [kind.capitalize(), signed(row["true gain"], 3), *(f"{100 * row[x]:.1f}" for x in COVERAGE)]
        for kind, row in found.iterrows()
    ]
    return markdown(["Kind of log", "True gain", *COVERAGE.values()], rows)


def own_logs(sources):
    runs = pd.read_csv(sources.file("own-logs.csv"))
    values, seconds = (runs.pivot_table(x, "log", "side", sort=False) for x in ("value", "seconds"))
    rows = [
        [log[0].upper() + log[1:], *map("{:.4f}".format, own)] for log, own in values.iterrows()
    ]
    rows.append(["**Mean**", *map("{:.4f}".format, values.mean())])
    rows.append(["Seconds of one core", *(f"{x:.0f}" if x else "" for x in seconds.mean())])
    return markdown(["Log", *(f"`{x}`" if x.islower() else x for x in values.columns)], rows)


def lead(peer, sources):
    """`auto`'s, with its standard error over the runs."""
    runs = pd.read_csv(sources.file("own-logs.csv")).pivot_table("value", ["log", "seed"], "side")
    gain = runs["auto"] - runs[peer]
    return f"{gain.mean():+.4f} ± {gain.sem():.4f}".replace("-", "−")


_TUNE = "campaign", "stock Tune, 2 workers"
FIGURES = {
    "linear": partial(ratio, "yeast-linear", "usual loop", "oplbench, training", 0),
    "network": partial(ratio, "yeast-mlp", "usual loop", "oplbench, training", 1),
    "campaign": partial(ratio, *_TUNE, "oplbench, 2 workers", 1),
    "pruned-campaign": partial(ratio, *_TUNE, "oplbench, 2 workers, pruning", 1),
    "calibration": calibration,
    "own-logs": own_logs,
    "over-econml": partial(lead, "EconML"),
    "over-obp": partial(lead, "OBP"),
}
