"""Each cell's policies on a real log, and their estimates on the rows that may judge them."""

import hashlib
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from oplbench.analysis.baselines import cells_of
from oplbench.analysis.chosen import Results
from oplbench.analysis.estimators import estimated_metrics
from oplbench.analysis.lake.reader import CampaignView
from oplbench.analysis.lake.schema import CONSTANT, CONTROL, GIVEN, LOGGER
from oplbench.analysis.ope.stored import Mixture, SeedPolicy, StoredLog, on_rows
from oplbench.analysis.statistics import Array
from oplbench.common.estimators.base import Estimate, TargetPolicy, on_policy
from oplbench.common.estimators.support import UNKNOWN

_CAUTION_OF_CROSS_FITTING = 4
"""Each fold's policy has learnt from the other folds' rows, so their errors are correlated."""


class PolicyValue(NamedTuple):
    """One policy under one metric."""

    estimate: Estimate
    policy: TargetPolicy
    on: StoredLog
    is_logger: bool = False
    is_stored: bool = True
    """False for a plugin's estimate that no run has made yet."""
    caution: int = 1
    """Its intervals err so many times as seldom as they say."""


class MethodValue(NamedTuple):
    """A cell's policy follows one of its seeds' at random, so its value is their mean."""

    mixture: PolicyValue
    by_seed: list[float]


def evaluated_logs(view: CampaignView) -> list[str]:
    """The real logs on which something has run."""
    fitted = view.cells["evaluator"].isin(view.files.keys_in("evaluators"))
    return list(view.sources[fitted].unique())


class LogValues:
    """A policy that has learnt from the log meets only the test rows. A given one meets all."""

    def __init__(self, results: Results, name: str) -> None:
        self.results, self.name, view = results, name, results.view
        self._metrics = estimated_metrics(view)
        self.own_cells = view.sources == name
        self.roles = view.cells["role"][self.own_cells & ~results.skipped].fillna("")
        about: dict[str, Any] = next(
            (x for x in view.record["logs"] or [] if x["dataset"] == name), {}
        )
        self.control_name: str | None = about.get("control")
        evaluators, known = (
            view.cells["evaluator"][self.own_cells],
            view.files.keys_in("evaluators"),
        )
        support = about.get("support", UNKNOWN)
        logs = {x: StoredLog(view.files, x, support) for x in evaluators.unique() if x in known}
        self._stored_of = {
            cell: logs[key]
            for cell, key in zip(evaluators.index.tolist(), evaluators, strict=True)
            if key in logs
        }
        running = [log for cell, log in self._stored_of.items() if cell in self.roles]
        self.stored = min(running or logs.values(), key=lambda log: len(log.rows))
        """With the rows that all of its cells share."""
        self.widest = max(logs.values(), key=lambda log: len(log.rows))
        self._mixture = lru_cache(8)(self._mixed)

    def first_with_role(self, role: str) -> int | None:
        return next(iter(self.roles.index[self.roles == role]), None)

    @cached_property
    def control(self) -> int | None:
        return self.first_with_role(CONTROL)

    @cached_property
    def constant(self) -> int | None:
        return self.first_with_role(CONSTANT)

    @cached_property
    def is_logger(self) -> Array:
        return cells_of(self.results.view, LOGGER)

    def learns(self, cell: int) -> bool:
        return self.roles.get(cell) in ("", CONSTANT) and not self.is_logger[cell]

    @property
    def has_learners(self) -> bool:
        return any(map(self.learns, self.roles.index))

    def rows_of(self, cell: int) -> range:
        """Those on which it is shown."""
        is_given = self.roles.get(cell) == GIVEN
        return (self._stored_of.get(cell, self.stored) if is_given else self.stored).rows

    def shared_rows(self, first: int, second: int) -> range:
        """The most on which both can be judged."""
        both = [self._stored_of.get(cell, self.stored).rows for cell in (first, second)]
        wanted = max(self.rows_of(first), self.rows_of(second), key=len)
        return min(*both, wanted, key=len)

    def method(self, cell: int, metric: str) -> MethodValue | None:
        if not (mixture := self.mixture(cell, metric, self.rows_of(cell))):
            return None
        by_seed = [value.estimate.value for _, value in self.by_seed(cell, metric)]
        return MethodValue(mixture, by_seed)

    def mixture(self, cell: int | None, metric: str, rows: range) -> PolicyValue | None:
        """None until every row has a policy. The cell None is the logger."""
        if cell is None:
            return self.evaluate(None, metric, self.widest.part(rows))
        if not (found := self._mixture(cell, self._metrics[metric].greedy)):
            return None
        policy = found.policy and on_rows(found.policy, rows)
        value = self.evaluate(policy, metric, (log := self._stored_of[cell]).part(rows))
        is_pooled = len(log.folds) > 1 and rows == log.rows and self.learns(cell)
        return value._replace(caution=_CAUTION_OF_CROSS_FITTING) if is_pooled else value

    def by_seed(self, cell: int, metric: str) -> Iterator[tuple[SeedPolicy, PolicyValue]]:
        for each in self._seeds(cell, self._metrics[metric].greedy):
            policy, on = self._shown(cell, each)
            yield each, self.evaluate(policy, metric, on)

    def evaluate(self, policy: TargetPolicy | None, metric: str, on: StoredLog) -> PolicyValue:
        if policy is None:
            return PolicyValue(on_policy(on.sample), on.logger, on, is_logger=True)
        if estimate := on.estimate(self._metrics[metric].estimator, policy):
            return PolicyValue(estimate, policy, on)
        return PolicyValue(Estimate(np.nan, np.zeros(len(on.rows))), policy, on, is_stored=False)

    def signature(self, cell: int, *, greedy: bool) -> str | None:
        """The same for policies that agree on every shared row. None until the cell has one."""
        if not (found := self._mixture(cell, greedy)):
            return None
        if found.policy is None:
            return LOGGER
        shared = on_rows(found.policy, self.stored.rows).weight * self.stored.sample.propensity
        return hashlib.sha256(shared.round(6).tobytes()).hexdigest()

    def all_policies(self) -> Iterator[tuple[TargetPolicy, StoredLog]]:
        """All that a table can show, each with its rows."""
        for cell, log in self._stored_of.items():
            for greedy in (False, True):
                for each in self._seeds(cell, greedy):
                    policy, on = self._shown(cell, each)
                    if policy:
                        yield policy, on
                if (found := self._mixture(cell, greedy)) and (mixed := found.policy):
                    folds = log.folds if cell in (self.control, self.constant) else []
                    for rows in dict.fromkeys([log.rows, self.stored.rows, *folds]):
                        yield on_rows(mixed, rows), log.part(rows)

    def _shown(self, cell: int, each: SeedPolicy) -> tuple[TargetPolicy | None, StoredLog]:
        rows = min(each.rows, self.rows_of(cell), key=len)
        policy = each.policy and on_rows(each.policy, range(len(rows)))
        return policy, self._stored_of[cell].part(rows)

    def _seeds(self, cell: int, greedy: bool) -> Iterator[SeedPolicy]:
        if cell in self._stored_of:
            yield from self._stored_of[cell].seeds(self.results, cell, greedy=greedy)

    def _mixed(self, cell: int, greedy: bool) -> Mixture | None:
        mixture = Mixture(self._stored_of.get(cell, self.stored).logger)
        for each in self._seeds(cell, greedy):
            mixture.add(each)
        return mixture if mixture.is_whole else None
