"""From a campaign's trials to one result for each cell and seed."""

import pandas as pd

from oplbench.analysis.lake.reader import CampaignView
from oplbench.analysis.lake.schema import METRICS

_LOGGER_METRICS = [f"logger_{metric}" for metric in METRICS]


def seed_results(campaign: CampaignView) -> pd.DataFrame:
    """The metrics of each seed's best-scoring trial, with counts of its trials and failures.

    A seed appears only once its whole budget is spent, so that no method is shown underfunded.
    Ties go to the earlier trial. A seed whose trials all failed gets the logger's metrics and
    is marked `fell_back`. The seed on which `tune: once` searched is among the rows.
    """
    trials = campaign.trials(["score", "mean_weight", *METRICS, *_LOGGER_METRICS])
    trials["failed"] = trials["status"] != "ok"
    seeds = trials.groupby(["cell", "seed"])
    trials["failures"] = seeds["failed"].transform("sum")
    spent = seeds["key"].transform("size") == trials["trials"]
    ranked = trials[spent].sort_values(["cell", "seed", "failed", "score", "number"])
    best = ranked.drop_duplicates(["cell", "seed"]).rename(columns={"failed": "fell_back"})
    for metric, of_logger in zip(METRICS, _LOGGER_METRICS, strict=True):
        best[metric] = best[metric].mask(best["fell_back"], best[of_logger])
    return best[["cell", "seed", "key", "trials", "failures", "fell_back", "mean_weight", *METRICS]]
