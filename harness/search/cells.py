"""A campaign resolved into cells, and the keys that identify their trials."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from math import ceil, prod
from typing import Any

from oplbench.algorithms.base import ALGORITHMS, Algorithm, Privilege
from oplbench.algorithms.models.registry import Model
from oplbench.algorithms.settings.search_space import SearchSpace
from oplbench.algorithms.training.trainers import trainer_of
from oplbench.analysis.lake.schema import DEFAULT
from oplbench.common.editions import FIRST_DEFAULTS
from oplbench.common.errors import UserError, unknown, within
from oplbench.common.hashing import digest
from oplbench.common.plugins import discovery
from oplbench.common.plugins.own_code import is_built_in
from oplbench.common.plugins.registry import gives_way
from oplbench.common.references import reference
from oplbench.common.text import value_text
from oplbench.datasets.adapter import ADAPTERS, Adapter
from oplbench.harness.campaign.options import Configured, configured
from oplbench.harness.campaign.schema import Campaign, DatasetEntry, Resources
from oplbench.harness.search.learners import Learner, Search, Searches, swept_in
from oplbench.harness.search.versions import Version
from oplbench.harness.tasks.base import Entry, Task
from oplbench.harness.tasks.given import columns_in
from oplbench.harness.tasks.logger_entries import logging_policies
from oplbench.harness.tasks.making import tasks_on
from oplbench.harness.tasks.measures import measures_of

MAX_TRIALS = 1_000_000


@dataclass(frozen=True)
class Trial:
    key: str
    seed: int
    settings: Mapping[str, Any]
    cell: "Cell"


@dataclass(frozen=True, eq=False)
class Cell:
    dataset: str
    algorithm: str
    """Display names, which no key depends on."""
    task: Task
    method: type[Algorithm]
    models: Mapping[str, Model]
    """Those that its search may train, by name."""
    version: str
    """As in its trials' keys: `code`, or an earlier name of the same code that the lake has."""
    code: Version
    space: SearchSpace
    swept: Mapping[str, Any]
    """Its value of each setting that its entry sweeps."""
    options: Mapping[str, Any]
    """Likewise of its data set and its logging policy, as `dataset.NAME` and `policy.NAME`."""
    resources: Resources
    logger_resources: Resources
    gpu_share: float
    """As declared. Packs are sized by it, also on a machine that has no GPU."""
    uses: tuple[Privilege, ...]
    skipped: str | None
    works: tuple[Mapping[str, str], Mapping[str, str]]
    """The references of its method and of its data."""
    edition: int
    """Of the defaults."""
    choices: tuple[Learner, ...] = ()
    """Those among which its search chooses, if it trains no method of its own."""
    part_of: str | None = None
    """Of one such choice, the version of the search that makes it."""
    closes_ranks: bool = False
    """Whether its packs drop members that are out of patience, which changes their rounding."""
    role: str | None = None
    """On a real log, what it is to the table, if not a learner."""

    @cached_property
    def candidates(self) -> list["Cell"]:
        """The cells that its trials train in: itself, or one for each of its choices."""
        common: dict[str, Any] = {"choices": (), "part_of": self.version}
        return [replace(self, **x._asdict(), **common) for x in self.choices] or [self]

    def candidate_for(self, key: str, settings: Mapping[str, Any], seed: int) -> "Cell":
        if not self.choices:
            return self
        fitting = [x for x in self.candidates if x.trial(settings, seed).key == key]
        # A pack may also hold trials of another search, whose ranges are other ones.
        return max(fitting, key=lambda candidate: candidate.may_try(settings))

    @cached_property
    def can_be_shortened(self) -> bool:
        """Whether all its trials run the same number of epochs, and its method allows fewer."""
        fewer = range(1, trainer_of(self.method).epochs(self.space.defaults))
        return "epochs" not in self.space.searched and any(map(self._allows_epochs, fewer))

    def for_share(self, settings: Mapping[str, Any], share: Fraction | int) -> Mapping[str, Any]:
        """The same settings for this share of its epochs, or the fewest that its method allows."""
        if not self.can_be_shortened:
            return settings
        most = self.space.defaults["epochs"]
        counts = range(ceil(share * most), most)
        return {**settings, "epochs": next(filter(self._allows_epochs, counts), most)}

    def may_try(self, settings: Mapping[str, Any]) -> bool:
        """Whether its search may ask for these, at any rung."""
        return self.for_share(settings, 1) in self.space

    def _allows_epochs(self, epochs: int) -> bool:
        try:
            self.method.settings()["epochs"].parse(epochs)
        except UserError:
            return False
        return True

    @cached_property
    def family(self) -> str:
        """Equal for cells that can share trials: the same code or search, on the same logs."""
        marks = [*self.task.measures.key, *["closes ranks"] * self.closes_ranks]
        return digest(self.task.key, self.part_of or self.version, *marks)

    @property
    def plugins(self) -> list[type]:
        """The registered classes that its jobs run."""
        task, methods = self.task, [cell.method for cell in self.candidates]
        models = [model.plugin for cell in self.candidates for model in cell.models.values()]
        return [*methods, *models, *task.plugins, *task.data.plugins, *task.measures.plugins]

    def trial(self, settings: Mapping[str, Any], seed: int) -> Trial:
        code = [self.family, self.version] if self.part_of else [self.family]
        return Trial(digest(*code, settings, seed), seed, self.with_code(settings), self)

    def with_code(self, settings: Mapping[str, Any]) -> Mapping[str, Any]:
        """Settings that have been stored or searched hold only the name of their model."""
        model = self.models.get(settings.get("model", "")) if self.models else None
        return {**settings, "model": model} if model and not is_built_in(model.plugin) else settings


def resolve(campaign: Campaign) -> list[Cell]:
    """Load the data and check every name and setting. Nothing is written."""
    files = [campaign._folder / path.expanduser() for path in campaign.plugins]
    with within(campaign._origin), discovery.loaded(files):
        with within("algorithms"):
            methods = [ALGORITHMS[entry.algorithm] for entry in campaign.algorithms]
            searches = Searches(campaign.defaults, methods)
        measures_of(campaign)  # a wrong name is told before any data are loaded
        adapters = [_adapters(campaign, entry) for entry in campaign.datasets]
        _check_size(campaign, methods, adapters)
        cells = []
        for dataset, readers in zip(campaign.datasets, adapters, strict=True):
            resources = campaign.resources.overridden_by(dataset.resources)
            for options, adapter, task in _tasks(campaign, dataset, readers):
                listed = [
                    Entry(entry.name, method, entry.options, entry.resources, task)
                    for entry, method in zip(campaign.algorithms, methods, strict=True)
                ]
                for own in task.entries(listed, campaign, adapter):
                    own_resources = resources.overridden_by(own.resources)
                    with within(f"algorithm {own.name!r}"):
                        for search in searches.on(own.task, own.method, own.options):
                            cell = Cell(
                                dataset=dataset.label,
                                algorithm=own.name,
                                task=_as_scored(own.task, search, campaign),
                                **search.learner._asdict(),
                                swept=search.swept,
                                options=options,
                                resources=own_resources,
                                logger_resources=resources,
                                gpu_share=own_resources.gpu,
                                works=(reference(own.method), reference(type(adapter))),
                                edition=campaign.defaults,
                                choices=search.choices,
                                closes_ranks=campaign.search.prune and _has_patience(search),
                                role=own.role,
                            )
                            cells.append(cell)
        for entry, method in zip(campaign.algorithms, methods, strict=True):
            with within(f"algorithm {entry.name!r}"):
                own_cells = [cell for cell in cells if cell.algorithm == entry.name]
                tried = [(x.method, x.space) for cell in own_cells for x in cell.candidates]
                searches.check_all_apply(method, entry.options, tried)
        return cells


def _has_patience(search: Search) -> bool:
    return any(
        settings.get("patience") and not trainer_of(learner.method).trains_alone(settings)
        for learner in search.choices or [search.learner]
        for settings in learner.space.each_option()
    )


def _as_scored(task: Task, search: Search, campaign: Campaign) -> Task:
    is_later = campaign.defaults != FIRST_DEFAULTS
    if search.choices:
        measures = replace(task.measures, favours_logger=True, favours_constant=task.kind.real_log)
        return replace(task, measures=measures)
    if task.kind.real_log and is_later and campaign.search.rule == DEFAULT:
        return replace(task, measures=replace(task.measures, favours_constant=True))
    if "labels" in search.learner.uses and is_later:
        # A skyline has the labels anyway.
        return replace(task, measures=replace(task.measures, by_labels=True))
    return task


def _check_size(
    campaign: Campaign,
    methods: Sequence[type[Algorithm]],
    adapters: Sequence[Sequence[Configured[Adapter]]],
) -> None:
    conditions = sum(
        len(own)
        * len(logging_policies(campaign, entry))
        * prod(map(len, campaign.logging.overridden_by(entry.logging).sweeps()))
        for entry, own in zip(campaign.datasets, adapters, strict=True)
    )
    entries = 0
    for entry, method in zip(campaign.algorithms, methods, strict=True):
        with within(f"algorithm {entry.name!r}"):
            entries += prod(map(len, swept_in(method, entry.options).values()))
    seeds, trials = len(campaign._seed_list), campaign.search.trials
    per_cell = seeds + trials if campaign.search.tune == "once" else seeds * trials
    if (total := conditions * entries * per_cell) > MAX_TRIALS:
        raise UserError(f"asks for {total:,} trials, but the limit is {MAX_TRIALS:,}; split it")


def _adapters(campaign: Campaign, entry: DatasetEntry) -> list[Configured[Adapter]]:
    with within("datasets"):
        adapter = ADAPTERS[entry.adapter]
        namesake = ADAPTERS.all().get(entry.name)
        if entry.name != entry.adapter and namesake and not gives_way(namesake):
            raise UserError(f"{entry.name!r} is the name of a built-in; give yours another")
    with within(f"data set {entry.name!r}"):
        for key in entry.options:
            if key not in adapter.model_fields:
                raise unknown("key", key, [*adapter.model_fields, *DatasetEntry.model_fields])
        return configured(adapter, entry.options, campaign._folder)


def _tasks(
    campaign: Campaign, entry: DatasetEntry, adapters: Sequence[Configured[Adapter]]
) -> list[tuple[dict[str, Any], Adapter, Task]]:
    """Each with its swept options, and the adapter that read its data."""
    found, given = [], columns_in(campaign)
    for swept, adapter in adapters:
        place = "".join(f", {name} {value_text(value)}" for name, value in swept.items())
        with within(f"data set {entry.name!r}{place}"):
            with discovery.running(type(adapter)):
                data = adapter._under_defaults(campaign.defaults)._also_reading(given).load()
            options = {f"dataset.{name}": value for name, value in swept.items()}
            found += [({**options, **x.swept}, adapter, x) for x in tasks_on(campaign, entry, data)]
    return found
