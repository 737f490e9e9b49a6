"""Which trials train together. It follows from the plan alone, never from the live cluster."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TypeVar

from oplbench.algorithms.packed.policies import count_weights
from oplbench.algorithms.packed.trainer import shared_settings, trains_alone
from oplbench.common.hashing import canonical_json
from oplbench.harness.campaign.cells import Cell, Trial
from oplbench.harness.search.proposals import Settings

T = TypeVar("T")
Pack = tuple[Trial, ...]

MAX_MEMBERS = 128
_WEIGHTS_IN_MEMORY = 1 << 23
_WEIGHTS_IN_CACHE = 400_000
"""Past this, the optimiser's state leaves a core's cache, and more seeds gain nothing."""


def seeds_per_pack(cell: Cell, trials_per_seed: int) -> int:
    members = _members_within(_WEIGHTS_IN_CACHE, cell, cell.space.defaults)
    return max(1, members // trials_per_seed)


def form_packs(trials: Iterable[Trial]) -> list[Pack]:
    """Group one family's trials by shape, with equally many for each seed of a pack.

    Taking whole packs away leaves the others as they were, so a resumed run forms the packs
    that an uninterrupted one would have.
    """
    by_seed: dict[tuple[str, int], list[Trial]] = defaultdict(list)
    for trial in trials:
        by_seed[_shape(trial), trial.seed].append(trial)
    by_count: dict[tuple[str, int], list[Sequence[Trial]]] = defaultdict(list)
    for (shape, _), own in sorted(by_seed.items()):
        for run in _chunks(own, _limit(own[0])):
            by_count[shape, len(run)].append(run)
    return [
        tuple(trial for run in group for trial in run)
        for (_, count), runs in by_count.items()
        for group in _chunks(runs, _limit(runs[0][0]) // count)
    ]


def _shape(trial: Trial) -> str:
    resources = trial.cell.resources
    shared = shared_settings(trial.cell.method, trial.settings)
    return canonical_json([resources.cpu, resources.gpu, trial.cell.uses, shared])


def _limit(trial: Trial) -> int:
    return _members_within(_WEIGHTS_IN_MEMORY, trial.cell, trial.settings)


def _members_within(budget: int, cell: Cell, settings: Settings) -> int:
    if trains_alone(cell.method, settings):
        return 1
    return max(1, min(MAX_MEMBERS, budget // count_weights(cell.problem.kind, settings)))


def _chunks(items: Sequence[T], size: int) -> list[Sequence[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
