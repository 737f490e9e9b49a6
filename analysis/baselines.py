"""Whether results beat the two policies that need no learning: the logger and the best constant."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from oplbench.analysis.chosen import Results
from oplbench.analysis.lake.reader import CampaignView
from oplbench.analysis.lake.schema import CLASS_METRICS, LOGGER, METRICS, by_rule
from oplbench.analysis.lake.schema import CONSTANT as CONSTANT
from oplbench.analysis.metrics import metrics_of, on_test_rows
from oplbench.analysis.statistics import Array, summarise

_ROUNDING = 1e-6
"""A policy that is the baseline may differ from it by this share."""


class Match(NamedTuple):
    """Results against a baseline's: `[cells, seeds]`, and NaN where there is no comparison."""

    values: Array
    baseline: Array
    sign: int

    @property
    def by_seed(self) -> Array:
        """+1 where the result is better, −1 where it is worse, and 0 where they are level."""
        return self._outcome(self.values, self.baseline)

    @property
    def on_average(self) -> Array:
        """The same of each cell's mean, on the seeds that both have."""
        lacking = np.isnan(self.values) | np.isnan(self.baseline)
        values, baseline = (np.where(lacking, np.nan, x) for x in (self.values, self.baseline))
        return self._outcome(summarise(values).mean, summarise(baseline).mean)

    def _outcome(self, values: Array, baseline: Array) -> Array:
        level = np.isclose(values, baseline, rtol=_ROUNDING, atol=0)
        with np.errstate(invalid="ignore"):
            return np.where(level, 0, self.sign * np.sign(baseline - values))


def against_logger(results: Results, metric: str) -> Match:
    """Like with like: a greedy cost meets that of the logger's most probable action."""
    if not _is_contested(results.view, metric):
        return _no_match(results)
    return _match(results, metric, results.by_seed(by_rule(LOGGER, metric)))


def against_constant(results: Results, metric: str) -> Match:
    """A constant action is certain, so its expected cost and its greedy cost are one number."""
    if not _is_contested(results.view, metric):
        return _no_match(results)
    return _match(results, metric, constant_values(results, metric))


def constant_values(results: Results, metric: str) -> Array:
    """From the cost that the campaign recorded, and failing that from its row of `constant`."""
    view, of_row = results.view, _of_constant_row(results, metric)
    if metric not in METRICS:
        return of_row
    values = view.cells["constant_cost"].to_numpy(float)[:, None]
    if metric in CLASS_METRICS:
        values = 1 - values
    if metric == "cost_ratio":
        costs = Results(view, results.rule, ["expected_cost"])
        with np.errstate(invalid="ignore", divide="ignore"):
            values = values / costs.by_seed("logger_expected_cost")
    return np.where(np.isnan(values), of_row, values)


def cells_of(view: CampaignView, *methods: str) -> Array:
    """For each cell, whether its method is one of these, under whatever name."""
    trials = view.trials(["method"])
    tried = view.cells.index.isin(trials.loc[trials["method"].isin(methods), "cell"])
    own: Array = tried & ~view.chooses
    return own


def _of_constant_row(results: Results, metric: str) -> Array:
    view = results.view
    usable = cells_of(view, CONSTANT)[:, None] & ~results.fell_back
    values = pd.DataFrame(np.where(usable, results.values(metric), np.nan))
    problem = view.labels.drop(columns=["algorithm", *view.swept.axes])
    groups = values.groupby([own for _, own in problem.items()], dropna=False)
    return groups.transform("first").to_numpy()


def _is_contested(view: CampaignView, metric: str) -> bool:
    return metric in on_test_rows(view) and metrics_of(view)[metric].sign != 0


def _match(results: Results, metric: str, baseline: Array) -> Match:
    is_baseline = cells_of(results.view, LOGGER, CONSTANT)[:, None]
    values = np.where(is_baseline, np.nan, results.values(metric))
    return Match(values, baseline, metrics_of(results.view)[metric].sign)


def _no_match(results: Results) -> Match:
    nothing = np.full(results.finished.shape, np.nan)
    return Match(nothing, nothing, 0)
