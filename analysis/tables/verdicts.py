"""The tables of real logs: estimates, differences and verdicts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from oplbench.analysis import captions, choices, footing
from oplbench.analysis.chosen import Results
from oplbench.analysis.estimators import estimated_metrics
from oplbench.analysis.lake.swept_settings import OVER_CONSTANT
from oplbench.analysis.ope import captions as ope_captions
from oplbench.analysis.ope.evaluation import Evaluation
from oplbench.analysis.ope.verdicts import NOT_STORED
from oplbench.analysis.render.files import slug
from oplbench.analysis.render.grid import Entry, Grid, Label, interval, number
from oplbench.analysis.scope import Scope
from oplbench.analysis.selection import Rule
from oplbench.analysis.tables import directions
from oplbench.analysis.tables.base import Table, checked_precision
from oplbench.analysis.tables.layouts import Options
from oplbench.analysis.tables.long_form import published
from oplbench.analysis.tables.marks import (
    Emphasis,
    digits_for_differences,
    digits_for_verdicts,
    emphasis,
)
from oplbench.analysis.tables.pivot import pivot
from oplbench.common.errors import UserError

_BOUNDS = ["sem", "ci_low", "ci_high"]
_VERDICT = [
    *("difference", "difference_low", "difference_high", "verdict"),
    *("rows", "unknown_rows", "effective_rows"),
]
_POWER = ["detectable", "rows_needed"]
_OVER_CONSTANT = ["against_constant", *OVER_CONSTANT]


def verdict_table(evaluation: Evaluation, options: Options) -> Table:
    """Each method against the logger or the control."""
    per_seed, percent = options.per_seed, options.percent
    checked_precision(options.precision or 0)
    long = evaluation.summaries(bold=options.bold != "none" and not per_seed)
    if options.sort:
        evaluation = evaluation.with_first(_best_first(evaluation, long))
        long = evaluation.scope.cells.reset_index()[["cell"]].merge(long, on="cell")
    scope, metrics, results = evaluation.scope, evaluation.metrics, evaluation.results
    seeds = evaluation.seeds() if per_seed else None
    # Until a seed has finished, a table of seeds has only the reasons to show.
    shown = long if seeds is None or seeds.empty else seeds
    shown = _without_repeats(evaluation, shown).assign(
        skipped=lambda rows: results.skipped[rows["cell"]],
        noted=lambda rows: np.array(results.notes)[rows["cell"]] != "",
    )
    scale, legend = 100 if percent else 1, ope_captions.LEGENDS[options.bold]
    marks = _emphasis(evaluation, shown, options, scale)
    shown = shown.assign(bold=marks.bold, underlined=marks.underlined)
    figures = _Figures(marks.precision, scale)
    axes = [*scope.axes, *["metric"] * (len(metrics) > 1), *["seed"] * ("seed" in shown)]
    heading = scope.label("metric", metrics[0]) if len(metrics) == 1 else _heading("estimate")

    def frame() -> pd.DataFrame:
        if seeds is None:
            return _published(evaluation, long, ["mean", "std", *_BOUNDS, "n", "best", *_VERDICT])
        values = ["seed", "value", "trial", *_BOUNDS, *_VERDICT]
        return _published(evaluation, seeds.rename(columns={"mean": "value"}), values)

    return Table(
        frame,
        lambda: _grid(scope, shown, axes, heading, figures),
        label=f"{slug(scope.view.name)}-{options.label}",
        caption=[
            *["In per cent."] * percent,
            *ope_captions.sources(evaluation, per_seed=per_seed),
            ope_captions.verdicts(evaluation, per_seed=per_seed),
            *ope_captions.power(shown),
            *_search(evaluation),
            *scope.marks(),
        ],
        notes=[
            *ope_captions.personalising(evaluation, long),
            *choices.notes(scope, results, scope.cells.index),
            *ope_captions.notes(evaluation, shown),
            *footing.notes(scope, scope.cells.index),
        ],
        complete=_is_complete(results, scope.cells.index.tolist(), shown),
        bold=legend.bold,
        underline=legend.underline,
        directions=directions.of_metrics(scope, metrics),
    )


def _search(evaluation: Evaluation) -> list[str]:
    if evaluation.logs and not any(log.has_learners for log in evaluation.logs.values()):
        return []
    return captions.search(evaluation.scope, [evaluation.results.rule])


def _without_repeats(evaluation: Evaluation, rows: pd.DataFrame) -> pd.DataFrame:
    """A policy that was never trained, and that acts one way only, is printed once."""
    estimates = rows["metric"].str.removeprefix("greedy_")
    same = rows.assign(metric=estimates).filter(["cell", "seed", "metric", "mean"]).duplicated()
    has_role = evaluation.scope.view.cells["role"].notna().to_numpy()[rows["cell"]]
    return rows[~(same & has_role)].reset_index(drop=True)


def _emphasis(evaluation: Evaluation, rows: pd.DataFrame, options: Options, scale: int) -> Emphasis:
    known, precision = estimated_metrics(evaluation.scope.view), options.precision
    if precision is None:
        low, high = (scale * rows[f"difference_{x}"].to_numpy(float) for x in ("low", "high"))
        precision = digits_for_verdicts(
            low, high, max(evaluation.decimals - 2 * options.percent, 0)
        )
    contest, means = rows.groupby(["source", "metric"]).ngroup(), rows["mean"].astype(float)
    costs = (means * [known[metric].sign for metric in rows["metric"]]).where(rows["best"])
    only_logger = evaluation.results.fell_back[rows["cell"]].all(1)
    contenders = rows.assign(
        mean=scale * means,
        contest=contest.where(means.notna()).mask(np.asarray(only_logger)),
        leader=costs == costs.groupby(contest).transform("min"),
        shortfall="",
    )
    return emphasis(contenders, options.bold, precision, exactly=options.precision is not None)


def _best_first(evaluation: Evaluation, long: pd.DataFrame) -> list[str]:
    """The methods by their mean rank on each log's first metric."""
    first, known = long.drop_duplicates("cell"), estimated_metrics(evaluation.scope.view)
    costs = first["mean"] * [known[metric].sign for metric in first["metric"]]
    ranks = costs.groupby(first["source"]).rank()
    return ranks.groupby(first["algorithm"]).mean().sort_values().index.tolist()


def difference_table(
    scope: Scope,
    pairs: pd.DataFrame,
    axes: Sequence[str],
    metrics: Sequence[str],
    named: str,
    rule: Rule,
    precision: int | None,
) -> Table:
    """`pairs` has the cells `first` and `second`, and their place on the other `axes`."""
    ope_captions.require_default([rule])
    evaluation, rows = Evaluation(scope, metrics), []
    results, places, warned = evaluation.results, scope.all_cells.to_dict("index"), []
    for pair in pairs.to_dict("records"):
        source, other = scope.view.sources[[pair["first"], pair["second"]]]
        if source != other:
            raise UserError("each variant of a real log has its own test rows, which pair nothing")
        log = evaluation.logs.get(source)
        for metric in evaluation.metrics_of[source]:
            cells = pair["first"], pair["second"]
            a, b = (log.method(cell, metric) if log else None for cell in cells)
            notes = []
            for cell, method in zip(cells, (a, b), strict=True):
                warning = log.warning(method.mixture) if log and method else ""
                warned.append({**places[cell], "metric": metric, "warning": warning})
                name = scope.describe(places[cell], ["algorithm", *scope.settings])
                notes += [f"{name}: {x}" for x in (results.notes[cell], warning) if x]
            row = {**pair, "metric": metric, "n": 0, "verdict": "", "flagged": bool(notes)}
            row["skipped"] = results.skipped[list(cells)].any()
            row["note"] = "; ".join([*ope_captions.log_remarks(evaluation, source), *notes])
            if log and a and b:
                found = log.between(*cells, metric, 1)
                row |= dict(zip(["mean", *_BOUNDS], found.gap, strict=True))
                row |= {"n": min(len(a.by_seed), len(b.by_seed)), "verdict": found.verdict}
                row |= {"detectable": found.detectable, "rows_needed": found.rows_needed}
            rows.append(row)
    values = ["mean", *_BOUNDS, "n", "verdict", "note", *_POWER]
    long = pd.DataFrame(rows, columns=[*axes, "metric", *values, "flagged", "skipped"])
    if precision is None:
        low, high = (long[end].to_numpy(float) for end in ("ci_low", "ci_high"))
        precision = digits_for_differences(low, high, evaluation.decimals)
    entries: list[Any] = list(long.itertuples())

    def grid() -> Grid:
        figures = _Figures(precision, 1)
        gaps = [
            figures.entry(x.mean, x.ci_low, x.ci_high)._replace(flagged=x.flagged)
            if x.n
            else _absent(x)
            for x in entries
        ]
        columns = {"difference": gaps, "verdict": [Entry(x.verdict) for x in entries]}
        columns |= _power_columns(long, figures)
        return _beside(scope, long, [*axes, "metric"], {_heading(k): x for k, x in columns.items()})

    involved = np.unique(pairs[["first", "second"]]).tolist()
    return Table(
        lambda: scope.view.swept.published(long[[*axes, "metric", *values]]),
        grid,
        label=f"{slug(scope.view.name)}-{slug(named)}",
        caption=[
            f"Difference, paired by row: {named}.",
            *ope_captions.sources(evaluation),
            "The verdict is on the first, with no correction for multiple comparisons.",
            *(
                line.replace("There,", "Where the rows cannot tell,")
                for line in ope_captions.power(long)
            ),
            *_search(evaluation),
        ],
        notes=[
            *ope_captions.notes(evaluation, pd.DataFrame(warned), involved),
            *([] if "algorithm" in axes else footing.notes(scope, involved)),
        ],
        complete=_is_complete(results, involved, pd.DataFrame(warned)),
        directions=directions.of_metrics(scope, long["metric"].unique()),
    )


def _is_complete(results: Results, cells: list[int], rows: pd.DataFrame) -> bool:
    return bool(results.complete[cells].all() and (rows["warning"] != NOT_STORED).all())


def _absent(row: Any) -> Entry:
    return Entry("skipped" if row.skipped else "missing")


class _Figures:
    def __init__(self, precision: int, scale: int) -> None:
        self._precision, self._scale = precision, scale

    def entry(self, value: float, low: float, high: float) -> Entry:
        if np.isnan(value):
            return Entry("n/a")
        value, low, high = (x * self._scale for x in (value, low, high))
        return Entry(number(value, self._precision), interval(low, high, self._precision))

    def plain(self, value: float) -> Entry:
        return Entry() if np.isnan(value) else Entry(number(value * self._scale, self._precision))


def _power_columns(rows: pd.DataFrame, figures: _Figures) -> dict[str, list[Entry]]:
    def count(needed: float) -> Entry:
        return Entry(
            f"{needed:,.0f}" if needed < ope_captions.MOST_ROWS else "no number" * (needed > 0)
        )

    if rows["detectable"].isna().all():
        return {}
    return {
        "detectable": [*map(figures.plain, rows["detectable"].tolist())],
        "rows_needed": [*map(count, rows["rows_needed"].tolist())],
    }


def _heading(name: str) -> Label:
    return Label(name, name.replace("_", " ").capitalize(), name)


def _grid(
    scope: Scope, places: pd.DataFrame, axes: Sequence[str], heading: Label, figures: _Figures
) -> Grid:
    def entries(row: Any) -> list[Entry]:
        if not row.n:
            return [_absent(row), Entry(), Entry(), Entry()]
        own = figures.entry(row.mean, row.ci_low, row.ci_high)
        gap = figures.entry(row.difference, row.difference_low, row.difference_high)
        flagged = bool(row.noted or row.warning)
        return [
            own._replace(bold=row.bold, underlined=row.underlined, flagged=flagged),
            Entry() if row.difference_low == row.difference_high else gap,
            Entry(row.verdict),
            Entry(f"{row.effective_rows:,.0f}"),
        ]

    headings = [heading, *map(_heading, ("difference", "verdict", "effective_rows"))]
    columns = list(zip(*map(entries, places.itertuples()), strict=True))
    more = _power_columns(places, figures)
    if places["against_constant"].any():
        more["against_constant"] = [*map(Entry, places["against_constant"])]
    headings += map(_heading, more)
    columns += map(tuple, more.values())
    if "trial" in places:
        headings.append(_heading("trial"))
        columns.append(tuple(Entry(key[:12]) for key in places["trial"]))
    return _beside(scope, places, axes, dict(zip(headings, columns, strict=True)))


def _beside(
    scope: Scope, places: pd.DataFrame, axes: Sequence[str], columns: dict[Label, Any]
) -> Grid:
    """A row for each place, and these columns."""
    grids = [pivot(scope, places, own, axes, [], heading)[0] for heading, own in columns.items()]
    rows = zip(*(grid.entries for grid in grids), strict=True)
    entries = [[entry for (entry,) in row] for row in rows]
    return replace(grids[0], columns=[(heading,) for heading in columns], entries=entries)


def _published(evaluation: Evaluation, long: pd.DataFrame, values: Sequence[str]) -> pd.DataFrame:
    scope = evaluation.scope
    notes = [
        [
            *ope_captions.log_remarks(evaluation, row["source"]),
            evaluation.results.notes[row["cell"]],
            row["warning"],
        ]
        for row in long.to_dict("records")
    ]
    shown = long.assign(
        rows=long["rows"].astype("Int64"),
        unknown_rows=long["unknown_rows"].astype("Int64"),
        uses=scope.view.cells["uses"].map(" ".join).to_numpy()[long["cell"]],
        note=["; ".join(filter(None, own)) for own in notes],
        chose=choices.of_rows(evaluation.results, long),
    )
    has_constant = any(log.constant is not None for log in evaluation.logs.values())
    last = ["uses", "note", *choices.columns(scope.view), *_POWER, *_OVER_CONSTANT * has_constant]
    return published(scope, shown, ["metric", *values, *last])
