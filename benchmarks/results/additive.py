"""`additive-direct`, and the small campaigns on label sets and on text."""

from functools import partial

import oplbench

from .filling import markdown

PARTS = {
    "logger": "The logger, greedy",
    "additive-direct": "The defaults",
    "two-networks": "`ensemble: 2`, not 8",
    "unweighted": "`noise: 100`",
    "cloned-start": "`clone_epochs: 2`",
    "dr-corrected": "`correction_epochs: 2`",
}


def by_dataset(campaign, metric, sources, titles=None, cell="{0.mean:.3f} ± {0.sem:.3f}"):
    rows = sources.frame(campaign, metric)
    text = rows.assign(cell=[*map(cell.format, rows.itertuples())])
    cells = text.groupby("algorithm", sort=False)["cell"].agg(list)
    skylines = {*rows.loc[rows["uses"] == "labels", "algorithm"]}
    names = titles or {name: f"`{name}`" + " †" * (name in skylines) for name in cells.index}
    header = [x.removesuffix("-holdout").capitalize() for x in rows["dataset"].unique()]
    return markdown(["", *header], [[title, *cells[name]] for name, title in names.items()])


def cost(dataset, sources):
    return f"{sources.means('additive-test', 'greedy_cost', dataset)['additive-direct']:.2f}"


def differences_from_defaults(sources):
    """The parts whose paired 95% interval leaves out 0."""
    found = []
    sources.frame("additive-parts", "greedy_cost")
    for name in [*PARTS][2:]:
        options = {"lake": sources.lake, "metrics": "greedy_cost"}
        for row in oplbench.compare(
            "additive-parts", name, "additive-direct", **options
        ).frame.itertuples():
            if row.ci_low > 0 or row.ci_high < 0:
                way, dataset = "worse" if row.mean > 0 else "better", row.dataset.partition("-")[0]
                found.append(f"{PARTS[name].partition(',')[0]} is {way} on {dataset.capitalize()}")
    return "; ".join(found) or "none"


def text(sources):
    greedy, expected = (
        sources.frame("text-stand-ins", x) for x in ("greedy_cost", "expected_cost")
    )
    both = greedy.assign(cell=[*map("{:.2f} / {:.2f}".format, greedy["mean"], expected["mean"])])
    first = both.drop_duplicates("algorithm").itertuples()
    header = [f"`{x.algorithm}`" + " †" * (x.uses == "labels") for x in first]
    rows = [[f"`{name}`", *own["cell"]] for name, own in both.groupby("dataset", sort=False)]
    return markdown(["", *header], rows)


FIGURES = {
    "commit": lambda sources: sources.commit("additive-test", "additive-parts"),
    "test": partial(
        by_dataset,
        "additive-test",
        "greedy_cost",
        titles={"additive-direct": "`additive-direct`"},
    ),
    "parts": partial(by_dataset, "additive-parts", "greedy_cost", titles=PARTS),
    "significant": differences_from_defaults,
    "on-scene": partial(cost, "scene"),
    "on-yeast": partial(cost, "yeast"),
    "label-sets": partial(by_dataset, "label-sets", "expected_cost", cell="{0.mean:.3f}"),
    "text": text,
    "text-commit": lambda sources: sources.commit("text-stand-ins"),
}
