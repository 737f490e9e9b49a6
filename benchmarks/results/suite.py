"""The test part of the suite, whose campaigns `benchmarks/suite.py` runs."""

from functools import cache

import pandas as pd

from ..suite import by_set, chosen, summary
from .filling import markdown


@cache
def searches(sources, run):
    sources.frame(name := f"suite-test-{run}", "score")
    return chosen(name, sources.lake)


def defaults(sources):
    today, first = (summary(searches(sources, run)) for run in ("today", "first"))
    formats = {"ratio": "{:.3f}", "worse": "{:.1%}", "regret": "{:.3f}"}
    rows = [
        [
            _title(part),
            f"{today['searches'][part]:,}",
            *(
                form.format(own[column][part])
                for column, form in formats.items()
                for own in (today, first)
            ),
        ]
        for part in today.index
    ]
    return markdown(
        ["", "Searches", "Cost ratio", "First", "Worse", "First", "Regret", "First"], rows
    )


def _title(part):
    if part.endswith("-mlp"):
        return f"`{part.removesuffix('-mlp')}`"
    is_logger = part in ("weak", "sharp", "misleading", "deficient")
    return part.capitalize() + " logger" * is_logger


def footing(sources):
    found = searches(sources, "footing")
    means, gaps = found.groupby("algorithm")["ratio"].mean(), by_set(found)
    rows = [
        [
            f"`{x}`",
            *map("{:.3f}".format, [means[f"ips-{x}"], means[f"poem-{x}"], gaps[f"gap, {x}"].max()]),
        ]
        for x in ("mlp", "linear")
    ]
    return markdown(["Model", "`ips` and the plugin", "`poem`", "Largest gap"], rows)


def auto_by_set(sources):
    table = by_set(pd.concat([searches(sources, run) for run in ("footing", "auto")]))
    best = table["auto"] - table["auto less best"]
    rows = [[name, f"{table['auto'][name]:.3f}", f"{best[name]:.3f}"] for name in table.index]
    return markdown(["Set", "`auto`", "Best of six"], rows)


FIGURES = {
    "defaults": defaults,
    "footing": footing,
    "auto-by-set": auto_by_set,
    "worse": lambda sources: f"{searches(sources, 'today')['worse'].mean():.0%}",
    "auto": lambda sources: f"{searches(sources, 'auto')['ratio'].mean():.2f}",
    "auto-is-never-worse": lambda sources: not searches(sources, "auto")["worse"].any(),
}
