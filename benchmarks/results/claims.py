"""The two papers' claims, each judged by paired differences."""

from math import inf
from typing import Any, NamedTuple

import oplbench
from oplbench.common.text import show

MARGIN = 0.05
"""Of the logger's expected cost: under a third of the gain that VRCRM's paper reports for its
regulariser on Scene and Yeast."""


class Check(NamedTuple):
    campaign: str
    first: Any
    second: Any
    metric: str
    claimed: str
    """Where first − second should lie: below 0, above 0, within the margin, or not below it."""
    where: dict[str, Any] | None = None


SYMBOLS = {"temperature": "τ", "reward_rate": "ρ"}
NETWORKS = {"algorithm": ["nn-noreg", "nn-hard"]}
PAST_8 = {"temperature": [1 / 32, 1 / 256]}
CLAIMS = {
    "Regularising beats NN-NoReg": [
        Check("vrcrm-table", "nn-hard", "nn-noreg", "expected_cost", "below"),
        Check("vrcrm-table", "nn-hard", "nn-noreg", "greedy_cost", "below"),
    ],
    "Soft equals hard": [
        Check("vrcrm-table", "nn-soft", "nn-hard", "cost_ratio", "within"),
        Check("vrcrm-steps", "nn-soft-1", "nn-hard-1", "cost_ratio", "within"),
        Check("vrcrm-steps", "nn-soft-10", "nn-hard-10", "cost_ratio", "within"),
    ],
    "More divergence steps help": [
        Check("vrcrm-steps", "nn-hard-10", "nn-hard-1", "expected_cost", "below"),
        Check("vrcrm-steps", "nn-hard-up-to-10", "nn-hard-up-to-1", "expected_cost", "below"),
    ],
    "Separate training beats co-training": [
        Check("vrcrm-table", "nn-hard", "nn-joint", "expected_cost", "below")
    ],
    "More replay helps": [
        Check("vrcrm-replay", {"replay": 64}, {"replay": 2}, "expected_cost", "below", NETWORKS)
    ],
    "MAP worsens past 16 replays": [
        Check("vrcrm-replay", {"replay": 64}, {"replay": 16}, "greedy_cost", "above", NETWORKS)
    ],
    "Sharp loggers end the gains": [
        Check("vrcrm-temperature", "nn-hard", "logger", "cost_ratio", "not below", PAST_8)
    ],
    "Better loggers are harder to beat": [
        Check(
            "vrcrm-fraction", {"fraction": 1}, {"fraction": 0.05}, "cost_ratio", "above", NETWORKS
        )
    ],
    "Reward-free rows help": [
        Check("s2bl-table", "wce-s2bl", "wce-s2blk", "accuracy", "above"),
        Check("s2bl-table", "kl-s2bl", "kl-s2blk", "accuracy", "above"),
    ],
    "WCE beats KL": [Check("s2bl-table", "wce-s2bl", "kl-s2bl", "accuracy", "above")],
    "WCE beats BanditNet": [Check("s2bl-table", "wce-s2bl", "banditnet", "accuracy", "above")],
}
REGIONS = {
    "below": (-inf, 0),
    "above": (0, inf),
    "within": (-MARGIN, MARGIN),
    "not below": (-MARGIN, inf),
}


def verdict(low, high, claimed):
    start, end = REGIONS[claimed]
    if max(abs(low), abs(high)) < 1e-5:
        return "inconclusive: same policies"
    if start < low and high < end:
        return "held"
    return "contradicted" if high < start or end < low else "inconclusive"


def side_name(side):
    return side if isinstance(side, str) else " ".join(f"{k} {v}" for k, v in side.items())


def rows(check, lake, campaign):
    found = oplbench.compare(
        campaign,
        check.first,
        check.second,
        lake=lake,
        metrics=check.metric,
        where=check.where,
    )
    frame = found.frame
    axes = list(frame.loc[:, :"metric"])[:-1]
    for row in frame.to_dict("records"):
        place = [
            row[a] if isinstance(row[a], str) else f"{SYMBOLS.get(a, a)} {show(row[a])}"
            for a in axes
        ]
        yield [
            f"{side_name(check.first)} − {side_name(check.second)}, {check.metric}",
            ", ".join(place),
            f"{row['mean']:z.3f} [{row['ci_low']:z.3f}, {row['ci_high']:z.3f}]",
            verdict(row["ci_low"], row["ci_high"], check.claimed),
        ]
