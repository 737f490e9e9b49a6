"""Each method's estimate on a real log, its difference from the reference, and the verdict.

The reference is the log's control if it has one, and otherwise the logger.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from oplbench.analysis.lake.schema import ACTION, CONTROL, GIVEN, LOGGER
from oplbench.analysis.ope.intervals import Interval
from oplbench.analysis.ope.values import LogValues, PolicyValue
from oplbench.analysis.statistics import summarise
from oplbench.common.estimators.built_in import BUILT_IN
from oplbench.common.estimators.formulas import effective_sample_size

BETTER, WORSE, UNDECIDED, SAME = "better", "worse", "cannot tell", "same"
_AGAINST_PROPENSITIES = {
    "too-frequent",
    "lopsided",
    "of-one-action",
    "reveals-action",
    "follows-action",
}
"""The checks of `inspect` that a log fails only if its propensities do not fit its rows."""
NOT_STORED = "the lake lacks this estimate, which `run` adds"
_FEW_ROWS = 30
_ROUNDED_PROPENSITIES = 0.01

Row = dict[str, Any]


class Comparison(NamedTuple):
    gap: Interval = Interval(np.nan, np.nan, np.nan, np.nan)
    """In the metric's units."""
    verdict: str = ""
    detectable: float = np.nan
    rows_needed: float = np.nan
    """These two only where the rows cannot tell. The rows are those of a whole log."""


class RealLog(LogValues):
    """The statistics of one log. They are the same whatever a table shows of them."""

    @property
    def reference(self) -> str:
        return "the logger" if self.control is None else "the control"

    @cached_property
    def contradicted(self) -> bool:
        """Whether the log itself shows that its propensities are wrong, for these features."""
        failed = self.results.view.warnings_of(self.name).values()
        return not (self.stored.propensities_estimated or _AGAINST_PROPENSITIES.isdisjoint(failed))

    def gives_verdicts(self, metric: str) -> bool:
        return not (self.contradicted or self._metrics[metric].estimator.bias)

    @cached_property
    def comparisons(self) -> int:
        """The different policies of the whole campaign, so that no filter changes a verdict."""
        found: set[object] = {
            self.signature(cell, greedy=greedy) or (cell, greedy)
            for cell in self.roles.index.tolist()
            for greedy in (False, True)
        }
        own = LOGGER if self.control is None else self.signature(self.control, greedy=True)
        return max(1, len(found - {own}))

    @cached_property
    def trained(self) -> list[str]:
        """The dates on which the first and the last of its trials finished, in UTC."""
        trials = self.results.view.trials(["written_at"])
        times = trials.loc[self.own_cells.to_numpy()[trials["cell"]], "written_at"]
        return sorted({f"{x:%Y-%m-%d}" for x in (times.min(), times.max()) if len(times)})

    def summaries(self, cells: Sequence[int], metric: str, *, bold: bool) -> dict[int, Row]:
        methods = {cell: found for cell in cells if (found := self.method(cell, metric))}
        best = self._unbeaten([*methods], metric) if bold else set()
        return {
            cell: {
                **self.row(cell, method.mixture, metric, self.comparisons),
                "std": float(summarise(method.by_seed).std),
                "n": len(method.by_seed),
                "best": cell in best,
            }
            for cell, method in methods.items()
        }

    def seeds(self, cell: int, metric: str) -> Iterator[Row]:
        for each, value in self.by_seed(cell, metric):
            row = self.row(cell, value, metric, self.comparisons_of_seeds)
            yield {"seed": each.seed, "trial": each.trial, **row}

    @property
    def comparisons_of_seeds(self) -> int:
        return self.comparisons * int(self.results.view.record["seeds"])

    def compare(
        self, first: PolicyValue | None, second: PolicyValue | None, metric: str, comparisons: int
    ) -> Comparison:
        """Both are on the same rows. The verdict is on `first`."""
        if not (first and second):
            return Comparison()
        comparisons *= max(first.caution, second.caution)
        pair, intervals = (first.estimate, second.estimate, comparisons), first.on.intervals
        if not (first.is_stored and second.is_stored) or any(map(_lacks_a_model, (first, second))):
            return Comparison()
        if np.allclose(first.policy.weight, second.policy.weight, rtol=1e-6, atol=0):
            return Comparison(Interval(0, 0, 0, 0), SAME * self.gives_verdicts(metric))
        gap = self._in_units(intervals.of_difference(*pair), metric)
        if not self.gives_verdicts(metric):
            return Comparison(gap)
        more, less = (BETTER, WORSE) if self._metrics[metric].kind == "reward" else (WORSE, BETTER)
        if gap.low > 0 or gap.high < 0:
            return Comparison(gap, more if gap.low > 0 else less)
        detectable, more_rows = intervals.power(*pair)
        return Comparison(gap, UNDECIDED, detectable, float(f"{more_rows * first.on.log_rows:.2g}"))

    def between(self, first: int, second: int, metric: str, comparisons: int) -> Comparison:
        rows = self.shared_rows(first, second)
        a, b = (self.mixture(cell, metric, rows) for cell in (first, second))
        return self.compare(a, b, metric, comparisons)

    def row(self, cell: int, value: PolicyValue, metric: str, comparisons: int) -> Row:
        sample = value.on.sample
        own = self._in_units(value.on.intervals.of(value.estimate, value.caution), metric)
        row: Row = dict(zip(("mean", "sem", "ci_low", "ci_high"), own, strict=True))
        effective = float(effective_sample_size(sample.row_weight * value.policy.weight))
        row |= {"rows": len(sample), "effective_rows": effective, "warning": self.warning(value)}
        row |= {
            "unknown_rows": self.stored.unknown_rows
            if value.on.rows == self.stored.rows
            else value.on.unknown_rows
        }
        reference = self.mixture(self.control, metric, value.on.rows)
        found = self.compare(value, reference, metric, comparisons)
        is_reference = self.is_logger[cell] if self.control is None else cell == self.control
        if is_reference and not found.gap.low < found.gap.high:
            found = Comparison(Interval(0, 0, 0, 0))
        over = self._over_constant(cell, value, metric, comparisons)
        return {
            **row,
            **_columns("difference", found.gap),
            **_columns("over_constant", over.gap),
            "verdict": found.verdict,
            "against_constant": over.verdict,
            "detectable": found.detectable,
            "rows_needed": found.rows_needed,
            "over_constant_detectable": over.detectable,
            "over_constant_rows_needed": over.rows_needed,
        }

    def _over_constant(
        self, cell: int, value: PolicyValue, metric: str, comparisons: int
    ) -> Comparison:
        if self.constant is None or self.roles.get(cell) not in ("", GIVEN):
            return Comparison()
        if len(value.on.rows) > len(self.stored.rows):
            return self.between(cell, self.constant, metric, comparisons)
        constant = self.mixture(self.constant, metric, value.on.rows)
        return self.compare(value, constant, metric, comparisons)

    def action_taken_by(self, cell: int | None) -> int | None:
        """The row of the one action that a cell's policy takes, if there is such a row."""
        own = None if cell is None else self.signature(cell, greedy=True)
        actions = self.roles.index[self.roles.isin([ACTION, CONTROL])].tolist()
        return next((x for x in actions if own and self.signature(x, greedy=True) == own), None)

    def warning(self, value: PolicyValue) -> str:
        policy, sample = value.policy, value.on.sample
        if value.is_logger:
            return ""
        if not value.is_stored:
            return NOT_STORED
        if _lacks_a_model(value):
            return "this estimate needs the probability of every action, which one column lacks"
        if not policy.weight.any():
            return "the policy takes the logged action on no test row"
        plain = BUILT_IN["ips"].estimate(sample, policy)
        weight = sample.row_weight * policy.weight
        if value.on.intervals.unexplained(plain) > _ROUNDED_PROPENSITIES:
            return (
                f"its mean weight is {weight.mean():.3g} and not 1, so it takes actions "
                "that the log hardly shows, or the propensities are wrong; its intervals are "
                "widened"
            )
        few = round(float(effective_sample_size(weight))) < _FEW_ROWS  # as the table prints it
        return f"the estimate rests on fewer than {_FEW_ROWS} effective rows" * few

    def _unbeaten(self, cells: Sequence[int], metric: str) -> set[int]:
        """Not "as good as the best", since the best estimate may be merely the noisiest."""
        rivals = {
            cell: value
            for cell in cells
            if (value := self.mixture(cell, metric, self.stored.rows))
            and np.isfinite(value.estimate.value)
            and not self.results.fell_back[cell].all()
        }
        pairs = list(combinations(rivals, 2))
        if not pairs or not self.gives_verdicts(metric):
            return set()
        beaten = set()
        for a, b in pairs:
            verdict = self.compare(rivals[a], rivals[b], metric, len(pairs)).verdict
            beaten |= {BETTER: {b}, WORSE: {a}}.get(verdict, set())
        return rivals.keys() - beaten

    def _in_units(self, found: Interval, metric: str) -> Interval:
        """A cost is minus a reward."""
        if self._metrics[metric].kind == self.stored.kind:
            return found
        return Interval(0 - found.value, found.standard_error, 0 - found.high, 0 - found.low)


def _lacks_a_model(value: PolicyValue) -> bool:
    """As the doubly robust estimate does, of a policy given by one probability a row."""
    return bool(np.isnan(value.estimate.influence).any() and np.isnan(value.policy.modelled).any())


def _columns(name: str, gap: Interval) -> Row:
    return {name: gap.value, f"{name}_low": gap.low, f"{name}_high": gap.high}
