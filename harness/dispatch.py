"""Turns the schedule's packs into jobs, and their outcomes into rows of the lake."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from oplbench.analysis.lake.files import LakeFiles
from oplbench.harness.jobs.base import Job
from oplbench.harness.jobs.logger import FittedLogger, LoggerJob
from oplbench.harness.jobs.pack import PackJob, PackOutcome
from oplbench.harness.search.packing import Pack
from oplbench.harness.search.schedule import Schedule

_DIED = (
    "the worker's process died twice under it (out of memory, killed, or a crash in native code)"
)


class Dispatcher:
    """A pack is held back until the loggers of its seeds are in the lake."""

    def __init__(self, schedule: Schedule, files: LakeFiles, on_trained: Callable[[int], None]):
        self._schedule, self._files, self._on_trained = schedule, files, on_trained
        self._loggers: dict[str, FittedLogger] = {}
        self._held: dict[str, list[Pack]] = defaultdict(list)
        self._requested: set[str] = set()
        self._died: set[str] = set()
        self.trained = 0

    def admit(self, packs: Sequence[Pack]) -> list[Job]:
        self._files.append("studies", self._schedule.take_new_asks())
        return [job for pack in packs for job in self._jobs_for(pack)]

    def on_done(self, job: LoggerJob | PackJob, outcome: object) -> Sequence[Job]:
        if isinstance(job, LoggerJob):
            return self._logger_done(job, outcome)
        if isinstance(outcome, PackOutcome):
            return self._record(outcome)
        # The node may have been at fault, so try the same pack again before blaming a member.
        if not job.deaths:
            return [replace(job, deaths=1)]
        if len(job.trials) > 1:
            return [single for trial in job.trials for single in self._jobs_for((trial,))]
        return self._record(job.failed("crashed", _DIED))

    def _record(self, outcome: PackOutcome) -> list[Job]:
        # The trials' file is what marks a pack as done, so it goes last.
        self._files.append("curves", outcome.curves)
        self._files.append("trials", outcome.trials)
        self.trained += len(outcome.trials)
        self._on_trained(len(outcome.trials))
        return self.admit(self._schedule.tell(outcome.trials))

    def _jobs_for(self, pack: Pack) -> list[Job]:
        cell = pack[0].cell
        recipes = {trial.seed: cell.problem.logger(trial.seed) for trial in pack}
        fits: list[Job] = []
        for recipe in recipes.values():
            if recipe.key not in self._requested:
                self._requested.add(recipe.key)
                if stored := recipe.load(self._files):
                    self._loggers[recipe.key] = stored
                else:
                    fits.append(LoggerJob(recipe, cell.logger_resources))
        for recipe in recipes.values():
            if recipe.key not in self._loggers:
                self._held[recipe.key].append(pack)
                return fits
        loggers = {seed: self._loggers[recipe.key] for seed, recipe in recipes.items()}
        return [PackJob(pack, loggers, cell.resources)]

    def _logger_done(self, job: LoggerJob, outcome: object) -> list[Job]:
        recipe = job.recipe
        if isinstance(outcome, FittedLogger):
            recipe.save(outcome, self._files)
            self._loggers[recipe.key] = outcome
            return self.admit(self._held.pop(recipe.key, []))
        if outcome is None and recipe.key not in self._died:
            self._died.add(recipe.key)
            return [job]
        logging.getLogger("oplbench").error(
            "The %s logger of seed %d could not be fitted, so its trials stay missing: %s",
            *(recipe.model, recipe.seed, outcome or _DIED),
        )
        return []
