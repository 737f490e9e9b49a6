"""Vowpal Wabbit's contextual-bandit logs."""

from array import array
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from oplbench.common.errors import UserError, within
from oplbench.common.validation import Whole
from oplbench.datasets.adapter import EditionAware, register_adapter
from oplbench.datasets.files.limits import MAX_LABELS
from oplbench.datasets.files.options import Encoded, SpellingOptions
from oplbench.datasets.logged import LoggedData
from oplbench.datasets.preprocessing.assembly import assemble
from oplbench.datasets.preprocessing.splits import Splitting
from oplbench.datasets.readers.log_table import control_among
from oplbench.datasets.readers.vw_encoder import FeatureRows, VwEncoder
from oplbench.datasets.readers.vw_file import (
    OWN_CANDIDATES,
    Label,
    event_lines,
    read_features,
    read_label,
)
from oplbench.datasets.tabular.paths import Paths, files


@register_adapter
class VowpalWabbit(EditionAware, Splitting, Encoded):
    """Your own log in Vowpal Wabbit's text format for --cb."""

    name = "vw"

    path: Paths
    actions: Annotated[Whole, Field(ge=2, le=MAX_LABELS)] | None = None
    """The number given to --cb. By default, the highest action in the log."""

    def load(self) -> LoggedData:
        if self.split == "group":
            raise UserError("these logs name no groups; set `split` to random or time")
        rows = FeatureRows(precise=self._has_later_defaults)
        action, cost, propensity = array("h"), array("d"), array("d")
        seen = _ActionSet(self.actions)
        paths = list(files(self.path))
        for path in paths:
            for number, line in event_lines(path, self.encoding):
                try:
                    rows.add(read_features(line))
                    label = read_label(line)
                    seen.add(label)
                except UserError as error:
                    raise UserError(f"{path}, line {number}: {error}") from None
                action.append(label.action)
                cost.append(label.cost)
                propensity.append(label.propensity)
        with within(f"{paths[0]}{' and the other files' * (len(paths) > 1)}"):
            if not action:
                raise UserError("holds no rows")
            names = seen.names()
            part = self.parts(len(action))
            encoder = VwEncoder.fit(rows, part == 0)
            contexts = encoder.transform(rows)
            ranges = encoder.ranges(rows, part == 0)
            del rows  # room for the logs
            data = assemble(
                contexts=contexts,
                encoder=encoder,
                part=part,
                action=np.searchsorted(names, action),
                action_names=names,
                propensity=np.asarray(propensity),
                kind="cost",
                value=np.asarray(cost),
                options=self,
                control=control_among(names, self),
            )
        return replace(data, ranges=ranges)

    def _rows_for_policies(self) -> tuple[Any, SpellingOptions]:
        return self.path, {"encoding": self.encoding}


class _ActionSet:
    """The actions of a log, which must be the same on every line.

    If they were not, a policy could be credited with an action where it was not allowed.
    """

    def __init__(self, count: int | None) -> None:
        self._count = count
        self._taken: set[int] = set()
        self._offered: frozenset[int] = frozenset()

    def add(self, label: Label) -> None:
        highest = max(label.offered, default=label.action)
        if self._count and highest > self._count:
            raise UserError(f"has action {highest}, but `actions` is {self._count}")
        self._taken.add(label.action)
        self._offered = self._offered or label.offered
        if label.offered and label.offered != self._offered:
            raise UserError(f"lists other actions than before: a log {OWN_CANDIDATES}")
        if self._offered and (barred := self._taken - self._offered):
            raise UserError(
                f"action {min(barred)} is taken on one line, but left out of the actions that "
                f"another lists: a log {OWN_CANDIDATES}"
            )

    def names(self) -> list[int]:
        if len(self._offered) == 1:
            raise UserError(f"allows only action {min(self._offered)}, so nothing can be chosen")
        if self._offered:
            return sorted(self._offered)
        count = self._count or max(self._taken)
        if count < 2:
            raise UserError("has only action 1; set `actions` to the number given to --cb")
        return list(range(1, count + 1))
