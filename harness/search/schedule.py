"""All of a campaign's studies, advancing in waves."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import ceil, inf
from typing import Any

import numpy as np

from oplbench.analysis.lake.files import LakeFiles
from oplbench.analysis.lake.reader import stored_asks, stored_trials
from oplbench.analysis.lake.schema import TUNING_SEED
from oplbench.common.hashing import canonical_json
from oplbench.harness.campaign.cells import Cell, Trial
from oplbench.harness.campaign.schema import Campaign
from oplbench.harness.search.packing import Pack, form_packs, seeds_per_pack
from oplbench.harness.search.study import Study, studies_of


@dataclass(eq=False)
class _Lane:
    """One family's studies on a block of seeds. They take each wave together.

    Only studies of one lane can ask for the same trial, so none is trained twice, and which
    pack it joins never depends on what finished first.
    """

    studies: list[Study]
    successors: list["_Lane"] = field(default_factory=list)
    wave: int = 0
    awaited: set[str] = field(default_factory=set)


class Schedule:
    """Hands out packs, and takes their scores. It reads the lake once, and never writes."""

    def __init__(self, campaign: Campaign, cells: Sequence[Cell], files: LakeFiles) -> None:
        self.studies = {cell: studies_of(cell, campaign.seeds, campaign.search) for cell in cells}
        self._distinct = _share_equal_studies(self.studies)
        data = list({cell.problem.data.key for cell in cells})
        stored = stored_trials(files, ["score"], {"data": data})
        self._scores = dict(zip(stored["key"], stored["score"].fillna(inf), strict=True))
        for key, number, _, settings in stored_asks(files, list(self._distinct)).to_numpy():
            if number < (study := self._distinct[key]).size:
                study.asked[number] = study.cell.trial(json.loads(settings), study.seed)
        self._lane_of: dict[str, _Lane] = {}
        self._new_asks: list[dict[str, Any]] = []

    def start(self) -> list[Pack]:
        """The packs that wait for no other."""
        families: dict[str, list[Study]] = defaultdict(list)
        for study in sorted(self._distinct.values(), key=lambda study: study.recipe):
            families[study.cell.family].append(study)
        lanes = [lane for studies in families.values() for lane in _lanes(studies)]
        return [pack for lane in lanes for pack in self._advance(lane)]

    def tell(self, rows: Sequence[Mapping[str, Any]]) -> list[Pack]:
        """Take a pack's rows. Returns the next wave's packs if that was the last of its wave."""
        for row in rows:
            self._scores[row["key"]] = row.get("score", inf)
            lane = self._lane_of.pop(row["key"])
            lane.awaited.remove(row["key"])
        return [] if lane.awaited else self._advance(lane)

    def take_new_asks(self) -> list[dict[str, Any]]:
        """Rows for the lake's studies, to be stored before their trials run."""
        asks, self._new_asks = self._new_asks, []
        return asks

    def finished(self, study: Study) -> int:
        return sum(trial.key in self._scores for trial in study.asked.values())

    def remaining(self) -> int:
        """At most this many trials are still to train; a repeated setting trains once."""
        return sum(study.size - self.finished(study) for study in self._distinct.values())

    def _advance(self, lane: _Lane) -> list[Pack]:
        while any(study.numbers(lane.wave) for study in lane.studies):
            missing: dict[str, Trial] = {}
            for trial in self._ask(lane):
                if trial.key not in self._scores:
                    missing.setdefault(trial.key, trial)
            lane.wave += 1
            if missing:
                lane.awaited = set(missing)
                self._lane_of |= dict.fromkeys(missing, lane)
                return form_packs(missing.values())
        return [pack for successor in lane.successors for pack in self._advance(successor)]

    def _ask(self, lane: _Lane) -> Iterator[Trial]:
        for study in lane.studies:
            for number in study.ask(lane.wave, self._scores):
                trial = study.asked[number]
                ask = {"study": study.key, "number": number, "key": trial.key}
                self._new_asks.append(ask | {"settings": canonical_json(trial.settings)})
            yield from (study.asked[number] for number in study.numbers(lane.wave))


def _share_equal_studies(by_cell: dict[Cell, list[Study]]) -> dict[str, Study]:
    """Make cells that differ only in name refer to the same studies."""
    distinct: dict[str, Study] = {}
    for cell in sorted(by_cell, key=lambda cell: (cell.resources.cpu, cell.resources.gpu)):
        by_cell[cell] = [distinct.setdefault(study.key, study) for study in by_cell[cell]]
    return distinct


def _lanes(studies: Sequence[Study]) -> list[_Lane]:
    """A family's first lanes: its blocks of seeds, or the tuning seed that they wait for."""
    by_seed: dict[int, list[Study]] = defaultdict(list)
    for study in studies:
        by_seed[study.seed].append(study)
    tuners = by_seed.pop(TUNING_SEED, None)
    most = min(seeds_per_pack(study.cell, len(study.numbers(0))) for study in by_seed[0])
    blocks = np.array_split(sorted(by_seed), ceil(len(by_seed) / most))
    lanes = [_Lane([study for seed in block for study in by_seed[seed]]) for block in blocks]
    return [_Lane(tuners, successors=lanes)] if tuners else lanes
