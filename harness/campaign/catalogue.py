"""What a campaign can name."""

import os
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from oplbench.algorithms.base import ALGORITHMS
from oplbench.datasets.adapter import ADAPTERS
from oplbench.harness.campaign import source
from oplbench.harness.campaign.plugins import loaded


def catalogue(*, plugins: Sequence[str | os.PathLike[str]] = ()) -> pd.DataFrame:
    """The algorithms, data sets and bundled campaigns: kind, name, summary, citation, settings."""
    with loaded([Path(plugin) for plugin in plugins]):
        algorithms, adapters = ALGORITHMS.all(), ADAPTERS.all()
    rows: list[tuple[str, str, str, str, dict[str, str]]] = []
    for name, method in algorithms.items():
        settings = {key: str(setting) for key, setting in method.settings().items()}
        rows.append(("algorithm", name, _first_line(method.__doc__), method.citation, settings))
    for name, adapter in adapters.items():
        options = {
            key: "required" if field.is_required() else "optional"
            for key, field in adapter.model_fields.items()
        }
        rows.append(("dataset", name, _first_line(adapter.__doc__), adapter.citation, options))
    for name, path in source.bundled().items():
        rows.append(("campaign", name, _first_line(path.read_text("utf-8")).lstrip("# "), "", {}))
    return pd.DataFrame(rows, columns=["kind", "name", "summary", "citation", "settings"])


def _first_line(text: str | None) -> str:
    return (text or "").strip().partition("\n")[0]
