"""On real logs, each method's difference from the logger or the control."""

import textwrap

from oplbench.analysis import captions, footing
from oplbench.analysis.estimators import estimated_metrics
from oplbench.analysis.figures.canvas import MOST_PANELS, Request, sheet
from oplbench.analysis.figures.style import PaperFigure
from oplbench.analysis.ope import captions as ope_captions
from oplbench.analysis.ope.evaluation import Evaluation
from oplbench.common.errors import NothingToShow


def differences(request: Request) -> PaperFigure:
    scope, metrics = request.scope, [request.table_metric()] if request.metric else []
    if not {*metrics} <= {*estimated_metrics(scope.view)}:
        raise NothingToShow("differences from the logger are of an estimate, such as snips_cost")
    if not request.rule.steered:
        raise NothingToShow("on a real log only the default rule's choices meet the test rows")
    evaluation = Evaluation(scope, metrics, both=False)
    rows = evaluation.summaries(bold=False)
    rows = rows.assign(name=scope.variants()[rows["cell"]].to_numpy())
    drawn = rows[rows["difference_low"] < rows["difference_high"]]
    if drawn.empty:
        raise NothingToShow("no method other than the logger has a result")
    panels = list(drawn.groupby("source", sort=False))
    remarks = [f"The first {MOST_PANELS} of {len(panels)} logs."] * (len(panels) > MOST_PANELS)
    panels, looks = panels[:MOST_PANELS], request.looks_of(drawn["name"])
    heights = [0.65 + 0.24 * len(own) for _, own in panels]
    figure = sheet(request, "column", 0.1 + sum(heights))
    figure.sides_without_numbers = {"y"}
    grid = figure.add_gridspec(len(panels), height_ratios=heights)
    for index, (dataset, own) in enumerate(panels):
        axes = figure.add_subplot(grid[index])
        for place, row in enumerate(own.to_dict("records")):
            look, ends = looks[row["name"]], [row["difference_low"], row["difference_high"]]
            axes.plot(ends, [place, place], color=look.colour, solid_capstyle="butt")
            axes.plot(row["difference"], place, **look.line())
        names = [textwrap.fill(scope.label("algorithm", name).title, 26) for name in own["name"]]
        axes.axvline(0, color="0.5", linewidth=0.6, zorder=1)
        axes.set_yticks(range(len(names)), names)
        axes.set_ylim(len(names) - 0.4, -0.6)
        axes.set_title(textwrap.fill(scope.name(str(dataset)), 36))
        title = scope.label("metric", own["metric"].iloc[0]).title
        axes.set_xlabel(f"{title}, less {evaluation.logs[str(dataset)].reference}'s")
    figure.caption = " ".join(
        [
            *ope_captions.sources(evaluation),
            ope_captions.verdicts(evaluation),
            *remarks,
            *captions.search(scope, [request.rule]),
            *footing.brief_notes(scope, scope.cells.index),
            *(note.removeprefix("! ") for note in ope_captions.notes(evaluation, rows)),
        ]
    )
    return figure
