"""The estimates of the shown cells of real logs, in long form."""

from collections.abc import Collection, Sequence
from copy import copy

import numpy as np
import pandas as pd

from oplbench.analysis.chosen import Results
from oplbench.analysis.lake.swept_settings import OVER_CONSTANT
from oplbench.analysis.ope.values import evaluated_logs
from oplbench.analysis.ope.verdicts import RealLog, Row
from oplbench.analysis.scope import Scope
from oplbench.analysis.selection import rule_named
from oplbench.common.estimators.base import on_policy

_NO_RESULT = {"n": 0, "best": False, "verdict": "", "against_constant": "", "warning": ""}
_FIGURES = (
    *("sem", "ci_low", "ci_high", "difference", "difference_low", "difference_high"),
    *("rows", "unknown_rows", "effective_rows", "detectable", "rows_needed"),
    *OVER_CONSTANT,
)


class Evaluation:
    """Of a scope that holds only real logs.

    Without `metrics`, each log gets these `estimators` in its user's own word, reward or cost,
    of the policy that the search aimed at, and with `both` then of the other, greedy or sampled.
    """

    def __init__(
        self,
        scope: Scope,
        metrics: Sequence[str] = (),
        estimators: Collection[str] = ("snips",),
        *,
        both: bool = True,
    ) -> None:
        self.scope, view = scope, scope.view
        view.trials(["method", "written_at"])
        self.results = Results(view, rule_named(view, "default"), [])
        names = view.sources[scope.cells.index].unique()
        self.logs = {x: RealLog(self.results, x) for x in names if x in evaluated_logs(view)}
        """Those on which something has run."""
        prefixes = ["greedy_", ""] if view.record["target"] == "greedy" else ["", "greedy_"]
        usual = [prefix + x for prefix in prefixes[: 1 + both] for x in estimators]
        words = {name: log.stored.kind for name, log in self.logs.items()}
        self.metrics_of = {
            name: metrics or [f"{x}_{words.get(name, 'cost')}" for x in usual] for name in names
        }
        self.metrics = list(dict.fromkeys(x for own in self.metrics_of.values() for x in own))

    def with_first(self, methods: Sequence[str]) -> "Evaluation":
        reordered = copy(self)
        reordered.scope = self.scope.with_first("algorithm", methods)
        return reordered

    @property
    def decimals(self) -> int:
        """Enough for two digits of the uncertainty of each logger's mean outcome."""
        owns = [log.stored.intervals.of(on_policy(log.stored.sample)) for log in self.logs.values()]
        half = min(((own.high - own.low) / 2 for own in owns), default=0.01)
        return int(np.clip(1 - np.floor(np.log10(half)), 2, 12))

    def summaries(self, *, bold: bool = True) -> pd.DataFrame:
        """A row for each shown cell and metric."""
        rows = []
        for name, own in self.scope.cells.groupby(self.scope.view.sources, sort=False):
            log, cells = self.logs.get(str(name)), own.index.tolist()
            for metric in self.metrics_of[name]:
                found = log.summaries(cells, metric, bold=bold) if log else {}
                rows += [{"cell": x, "metric": metric, **found.get(x, _NO_RESULT)} for x in cells]
        return self._placed(rows, ["mean", "std", *_NO_RESULT])

    def seeds(self) -> pd.DataFrame:
        """A row for each shown cell, metric and finished seed."""
        cells = self.scope.cells.index
        rows = [
            {"cell": cell, "metric": metric, **row}
            for cell, name in zip(cells.tolist(), self.scope.view.sources[cells], strict=True)
            if name in self.logs
            for metric in self.metrics_of[name]
            for row in self.logs[name].seeds(cell, metric)
        ]
        frame = self._placed(
            rows, ["seed", "mean", "trial", "verdict", "against_constant", "warning"]
        )
        return frame.assign(best=False, n=1)

    def _placed(self, rows: Sequence[Row], more: Sequence[str]) -> pd.DataFrame:
        frame = pd.DataFrame(rows, columns=["cell", "metric", *more, *_FIGURES])
        cells = self.scope.cells.assign(source=self.scope.view.sources)
        return cells.reset_index().merge(frame.astype({"cell": int}), on="cell")
