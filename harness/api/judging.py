"""Judging a policy that the user already has, without a campaign file or a lake."""

import os
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from oplbench.analysis.tables.base import Table
from oplbench.analysis.tables.results import table
from oplbench.common.errors import UserError
from oplbench.datasets.tabular.paths import names_files
from oplbench.harness.api.running import run


def judge(
    log: Any,
    *,
    given_action: str | None = None,
    given_probability: str | None = None,
    policy: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Table:
    """A policy's SNIPS and IPS estimates on all rows of a log, with the verdict.

    `log` is a path or a DataFrame, and `options` are those of `log-table`. The policy is a column
    of its actions, a column of its probability of each logged action, or an exported folder.
    """
    sources = {"action": given_action, "probability": given_probability, "policy": policy}
    if len(given := {key: value for key, value in sources.items() if value is not None}) != 1:
        raise UserError("give one of --given-action, --given-probability and --policy")
    entry: Mapping[str, Any] = {
        "name": Path(log).name if isinstance(log, str | os.PathLike) else "rows",
        "adapter": "log-table",
        "path" if names_files(log) else "data": log,
        **{key: value for key, value in options.items() if value is not None},
    }
    methods = ["logger", {"name": "given", **given}]
    campaign = {"name": "judged", "datasets": [entry], "algorithms": methods}
    word = "cost" if "cost" in entry else "reward"
    metrics = [f"snips_{word}", f"ips_{word}", *[f"greedy_snips_{word}"] * (policy is not None)]
    with TemporaryDirectory() as folder:
        lake, seeds = Path(folder, "lake"), entry.get("folds", 1)
        run({**campaign, "seeds": seeds}, lake=lake, ray=False, progress=False)
        return table("judged", lake=lake, metrics=metrics)._settled()
