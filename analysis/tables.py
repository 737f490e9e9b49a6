"""A campaign's results as a table with error bars."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from oplbench.analysis.formats import as_csv, as_markdown, as_text, escape_markdown, show
from oplbench.analysis.lake.reader import CampaignView, Lake, LakeLike
from oplbench.analysis.lake.schema import CLASS_METRICS, METRICS, TUNING_SEED
from oplbench.analysis.selection import seed_results
from oplbench.analysis.statistics import Summary, summarise
from oplbench.common.errors import UserError, unknown

_DEFAULT_METRICS = ("expected_cost", "greedy_cost")
_LEAST_MEAN_WEIGHT = 0.01
_MARKS = {
    "labels": ("†", "Skyline: trained on labels."),
    "logger": ("‡", "Uses the logger's whole distribution."),
    "cost-structure": ("§", "Uses the structure of the cost."),
}


@dataclass(frozen=True)
class _Row:
    """One cell of the campaign."""

    labels: dict[str, Any]
    uses: list[str]
    metrics: list[str]
    seeds: list[dict[Any, Any]]
    skipped: bool
    flagged: bool
    """Whether a result stands in for one that failed."""
    note: str

    def summary(self, metric: str) -> Summary:
        return summarise([seed[metric] for seed in self.seeds])

    def shown_labels(self) -> list[str]:
        *where, algorithm = map(show, self.labels.values())
        return [*where, " ".join([algorithm, *(_MARKS[use][0] for use in self.uses)])]


class Table:
    """A campaign's results. `print` it, or take them as a DataFrame or in another format."""

    def __init__(self, view: CampaignView, metrics: Sequence[str], per_seed: bool) -> None:
        self._record, self._metrics, self._per_seed = view.record, metrics, per_seed
        self._label_names = list(view.labels.columns)
        seeds: list[list[dict[Any, Any]]] = [[] for _ in view.cells.index]
        for result in seed_results(view).to_dict("records"):
            seeds[result["cell"]].append(result)
        cells = zip(view.labels.to_dict("records"), view.record["cells"], seeds, strict=True)
        self._rows = [self._row(*cell) for cell in cells]

    def _row(self, labels: dict[Any, Any], cell: dict[str, Any], seeds: list[Any]) -> _Row:
        planned, notes = self._record["seeds"], []
        searches = [seed for seed in seeds if seed["seed"] == TUNING_SEED]
        seeds = [seed for seed in seeds if seed["seed"] != TUNING_SEED]
        untuned = any(search["fell_back"] for search in searches)
        if untuned:
            notes.append("every trial of the search failed, so the defaults were trained")
        if cell["skipped"]:
            notes.append(f"skipped: {cell['skipped']}")
        elif len(seeds) < planned:
            notes.append(f"{planned - len(seeds)} of {planned} seeds have not finished")
        if failures := sum(seed["failures"] for seed in searches + seeds):
            trials = sum(seed["trials"] for seed in searches + seeds)
            notes.append(f"{failures} of {trials} trials failed")
        if lost := sum(seed["fell_back"] for seed in seeds):
            notes.append(f"{lost} of {planned} seeds had no other and count as the logger")
        if strayed := sum(seed["mean_weight"] < _LEAST_MEAN_WEIGHT for seed in seeds):
            notes.append(
                f"in {strayed} of {planned} seeds the chosen policy has left the log "
                f"(mean weight under {_LEAST_MEAN_WEIGHT}), so its score said little"
            )
        classes = cell["space"] == "categorical"
        metrics = [metric for metric in self._metrics if classes or metric not in CLASS_METRICS]
        skipped, flagged = bool(cell["skipped"]), untuned or bool(lost)
        return _Row(labels, cell["uses"], metrics, seeds, skipped, flagged, "; ".join(notes))

    @property
    def complete(self) -> bool:
        """Whether every cell is skipped, or has a result of its own for every seed."""
        return all(
            row.skipped or (len(row.seeds) == self._record["seeds"] and not row.flagged)
            for row in self._rows
        )

    @property
    def frame(self) -> pd.DataFrame:
        """The long form: one row for each cell and metric, or for each seed of those."""
        records: list[list[object]] = []
        for row in self._rows:
            for metric in row.metrics:
                start, uses = [*row.labels.values(), metric], " ".join(row.uses)
                if self._per_seed:
                    records += [
                        [*start, seed["seed"], seed[metric], seed["key"], uses, _seed_note(seed)]
                        for seed in row.seeds
                    ]
                else:
                    records.append([*start, *row.summary(metric), uses, row.note])
        values = ("seed", "value", "trial") if self._per_seed else Summary._fields
        return pd.DataFrame(
            records, columns=[*self._label_names, "metric", *values, "uses", "note"]
        )

    def to_csv(self) -> str:
        return as_csv(self.frame)

    def to_text(self) -> str:
        grid = self._grid()
        return "\n".join([as_text(grid, self._numeric_columns()), "", *self._caption()]) + "\n"

    def to_markdown(self) -> str:
        grid, caption = self._grid(), map(escape_markdown, self._caption())
        return "\n\n".join([as_markdown(grid, self._numeric_columns()), *caption]) + "\n"

    __str__ = __repr__ = to_text
    _repr_markdown_ = to_markdown

    def _numeric_columns(self) -> range:
        return range(len(self._label_names), len(self._label_names) + len(self._metrics) + 1)

    def _grid(self) -> list[list[str]]:
        if self._per_seed:
            header = [*self._label_names, "seed", *self._metrics, "trial"]
            body = [
                [
                    *row.shown_labels(),
                    str(seed["seed"]),
                    *(f"{seed[m]:.3f}" if m in row.metrics else "n/a" for m in self._metrics),
                    seed["key"][:12] + (" (failed)" if seed["fell_back"] else ""),
                ]
                for row in self._rows
                for seed in row.seeds
            ]
            return [header, *body]
        body = [
            [*row.shown_labels(), *(_entry(row, m) for m in self._metrics), str(len(row.seeds))]
            for row in self._rows
        ]
        return [[*self._label_names, *self._metrics, "seeds"], *body]

    def _caption(self) -> list[str]:
        record = self._record
        scope = "for each seed" if record["tune"] == "per-seed" else "on a separate seed"
        budget = f"{record['trials']} trials" if record["trials"] > 1 else "1 trial"
        lines = [
            "Each seed's result on one fixed test set."
            if self._per_seed
            else "Mean ± standard error over seeds, on one fixed test set.",
            f"Search: {budget} {scope}, chosen without labels by the "
            f"{record['target']} policy's validation score.",
        ]
        used = {use for row in self._rows for use in row.uses}
        lines += [" ".join(mark) for use, mark in _MARKS.items() if use in used]
        return lines + [
            f"! {', '.join(map(show, row.labels.values()))}: {row.note}."
            for row in self._rows
            if row.note
        ]


def table(
    campaign: str,
    *,
    lake: LakeLike = "lake",
    metrics: str | Sequence[str] | None = None,
    per_seed: bool = False,
) -> Table:
    """The results of a finished or half-finished campaign."""
    view = CampaignView(Lake(lake), campaign)
    chosen = [metrics] if isinstance(metrics, str) else metrics or _DEFAULT_METRICS
    for metric in chosen:
        if metric not in METRICS:
            raise unknown("metric", metric, METRICS)
        if metric in CLASS_METRICS and "categorical" not in set(view.cells["space"]):
            raise UserError(f"{metric} needs classes, but {campaign!r} has only multi-label data")
    return Table(view, list(dict.fromkeys(chosen)), per_seed)


def _entry(row: _Row, metric: str) -> str:
    if row.skipped:
        return "skipped"
    if metric not in row.metrics:
        return "n/a"
    if not row.seeds:
        return "missing"
    summary = row.summary(metric)
    flag = "! " if row.flagged else ""
    return f"{flag}{summary.mean:.3f}" + (f" ± {summary.sem:.3f}" if summary.n > 1 else "")


def _seed_note(seed: dict[Any, Any]) -> str:
    return "every trial failed; this is the logger's result" if seed["fell_back"] else ""
