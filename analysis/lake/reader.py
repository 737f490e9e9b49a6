"""The lake as DataFrames."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from oplbench.analysis.lake.files import LakeFiles
from oplbench.analysis.lake.schema import CONDITIONS, SCHEMAS
from oplbench.common.errors import unknown, within


class Lake:
    """A folder of results. Opening one reads nothing and creates nothing."""

    def __init__(self, location: "str | os.PathLike[str] | Lake" = "lake") -> None:
        self._files: LakeFiles = (
            location._files if isinstance(location, Lake) else LakeFiles(location)
        )

    @property
    def path(self) -> Path:
        return self._files.root

    def __repr__(self) -> str:
        return f"Lake({str(self.path)!r})"

    def campaigns(self) -> pd.DataFrame:
        """The latest definition of each campaign."""
        rows: pd.DataFrame = self._files.read("campaigns").to_pandas()
        return rows.drop_duplicates("name", keep="last").reset_index(drop=True)

    def trials(self, campaign: str | None = None) -> pd.DataFrame:
        """Every finished trial, or those of one campaign under that campaign's names."""
        if campaign is None:
            return stored_trials(self._files)
        columns = [name for name in SCHEMAS["trials"].names if name not in _FROM_CAMPAIGN]
        trials = CampaignView(self, campaign).trials(columns)
        return trials[["number", *SCHEMAS["trials"].names]]

    def curves(self, campaign: str | None = None) -> pd.DataFrame:
        """One row for each trial and epoch. What a method recorded becomes `train_*` columns."""
        if campaign is None:
            trials = stored_trials(self._files, ["pack"])[["key", "pack"]]
        else:
            trials = CampaignView(self, campaign).trials(["pack"])
            trials = trials[["key", "pack", *_FROM_CAMPAIGN, "number"]]
        curves = self._files.read("curves", among={"key": trials["key"].tolist()}).to_pandas()
        curves = curves.drop_duplicates(["key", "pack", "epoch"]).drop(columns="written_at")
        records = pd.DataFrame(map(dict, curves.pop("records")), index=curves.index)
        return trials.merge(curves.join(records.add_prefix("train_")), on=["key", "pack"])


LakeLike = str | os.PathLike[str] | Lake
_FROM_CAMPAIGN = ("dataset", "algorithm", "seed", *(f"logging_{name}" for name in CONDITIONS))


def stored_trials(
    files: LakeFiles,
    columns: Sequence[str] | None = None,
    among: Mapping[str, Sequence[str]] | None = None,
) -> pd.DataFrame:
    """One row for each key. Where two runs wrote the same trial, the first success counts."""
    needed = None if columns is None else list(dict.fromkeys(["key", "status", *columns]))
    rows: pd.DataFrame = files.read("trials", needed, among).to_pandas()
    successes_first = rows.sort_values("status", key=lambda status: status != "ok", kind="stable")
    return successes_first.drop_duplicates("key").sort_index().reset_index(drop=True)


def stored_asks(files: LakeFiles, studies: Sequence[str]) -> pd.DataFrame:
    """The settings that these studies have asked for. Where two runs asked, the first counts."""
    columns = ["study", "number", "key", "settings"]
    rows: pd.DataFrame = files.read("studies", columns, {"study": studies}).to_pandas()
    return rows.drop_duplicates(["study", "number"])


class CampaignView:
    """What a campaign last planned, joined with what has finished."""

    def __init__(self, lake: Lake, name: str) -> None:
        self._files = lake._files
        records = self._files.read("campaigns", among={"name": [name]})
        if not records.num_rows:
            with within(lake.path):
                raise unknown("campaign", name, lake.campaigns()["name"])
        (self.record,) = records.slice(records.num_rows - 1).to_pylist()
        cells: list[dict[str, Any]] = self.record["cells"]
        self.cells = pd.DataFrame(cells).drop(columns="studies").rename_axis("cell")
        self.studies = pd.DataFrame(
            [{"cell": i, **study} for i, cell in enumerate(cells) for study in cell["studies"]],
            columns=["cell", "study", "seed", "trials"],
        ).astype({"cell": int, "study": str, "seed": int, "trials": int})

    @property
    def labels(self) -> pd.DataFrame:
        """What tells the cells apart: data set, the swept conditions, algorithm."""
        return cell_labels(self.cells)

    def trials(self, columns: Sequence[str]) -> pd.DataFrame:
        """The finished trials, by cell, seed and the order in which they were asked for."""
        asks = stored_asks(self._files, self.studies["study"].tolist()).drop(columns="settings")
        asks = self.studies.merge(asks, on="study")
        asks = asks[asks["number"] < asks["trials"]]
        stored = stored_trials(self._files, columns, {"key": asks["key"].tolist()})
        trials = asks.merge(stored, on="key").join(self.cells, on="cell")
        return trials.sort_values(["cell", "seed", "number"], ignore_index=True)


def cell_labels(cells: pd.DataFrame) -> pd.DataFrame:
    by_dataset = cells.groupby("dataset")
    swept = {
        f"logging_{name}": name
        for name in CONDITIONS
        if by_dataset[f"logging_{name}"].nunique().max() > 1
    }
    return cells[["dataset", *swept, "algorithm"]].rename(columns=swept)
