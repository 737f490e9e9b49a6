"""A peer's random search on one seed's logs, scored as oplbench scores its own trials.

A peer is a class with a `title` and a `package`, made from a training log, a seed and the most
rows that a trial may step through. `defaults` lists its first trials' settings and `draw(rng)`
gives the others. `fit(settings)` returns the ways in which the trained learner can act, each a
function from features to the probabilities of the classes.
"""

import inspect
import json
import math
import time
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.metadata import version
from typing import NamedTuple

import numpy as np
import torch

from oplbench.common.hashing import digest, random_stream
from oplbench.datasets.log import BanditLog
from oplbench.datasets.spaces.categorical import Categorical

_LEAST_PROBABILITY = 1e-30


class CannotFit(Exception):
    """The peer's library refuses this log at these settings, which costs it one trial."""


class Budget(NamedTuple):
    trials: int
    samples: int


def one_of(rng, *values):
    return values[rng.integers(len(values))]


def log_uniform(rng, low, high):
    return float(f"{math.exp(rng.uniform(math.log(low), math.log(high))):.3g}")


def passes_within(rng, samples, rows):
    return int(rng.integers(1, max(1, samples // rows), endpoint=True))


def check_wiring(peer):
    """A peer that misses so plain a log is being misread, and must not be blamed for it."""
    context, action = np.tile(np.indices((3, 3)).reshape(2, -1), 20)
    log = BanditLog(
        space=Categorical(3),
        contexts=np.eye(3),
        context=context,
        action=action,
        log_propensity=np.full(len(action), math.log(1 / 3)),
        cost=action != context,
        max_cost=1.0,
    )
    learners = peer(log, 0, len(log))
    for settings in learners.defaults:
        for acting in learners.fit(settings):
            if acting(log.contexts).argmax(1).tolist() != [0, 1, 2]:
                raise RuntimeError(f"{peer.title} at {settings} does not learn a trivial log")


class _AsPolicy:
    """A pack of one, for a scorer."""

    def __init__(self, probabilities):
        self.probabilities = probabilities

    def predict(self, table, index=None):
        features = table.features if index is None else table.features[index[0].numpy()]
        probabilities = torch.tensor(self.probabilities(features), dtype=torch.float32)
        return probabilities.clamp(min=_LEAST_PROBABILITY).log()[:, None]

    def state(self):
        return []


@dataclass(frozen=True)
class Problem:
    task: object
    seed: int
    logger: object

    @cached_property
    def _prepared(self):
        return self.task.prepare({self.seed: self.logger}, torch.device("cpu"), ())

    @property
    def log(self):
        """The training rows that have a cost, shuffled, since some peers learn in their order."""
        runner, _ = self._prepared
        log = replace(runner.logs[self.seed], logger_logits=None, logger_weights=None)
        rows = random_stream(self.seed, "peer rows").permutation(np.flatnonzero(log.known))
        return log.select(rows)

    def score(self, policy):
        """By the steering rule, on the validation log. None stands for the logger."""
        _, scorer = self._prepared
        return scorer.validate(policy)["score"].item()

    def cost_ratio(self, policy):
        _, scorer = self._prepared
        return scorer.test(policy)["cost_ratio"].item()


class Best(NamedTuple):
    score: float
    policy: _AsPolicy | None
    settings: dict | None
    failed: int


def best_trial(peer, problem, budget):
    log = problem.log
    learners, rng = peer(log, problem.seed, budget.samples), random_stream(problem.seed, peer.title)
    drawn = [learners.draw(rng) for _ in range(budget.trials - len(learners.defaults))]
    best_score, best_policy, best_settings, failed = math.inf, None, None, 0
    for settings in [*learners.defaults, *drawn][: budget.trials]:
        try:
            policies = [_AsPolicy(acting) for acting in learners.fit(settings)]
        except CannotFit:
            policies = []
        scores = [problem.score(policy) for policy in policies]
        if not scores or np.isnan(scores).any():
            failed += 1
            continue
        for score, policy in zip(scores, policies, strict=True):
            if score < best_score:
                best_score, best_policy, best_settings = score, policy, settings
    return Best(best_score, best_policy, best_settings, failed)


def search(peer, problem, budget):
    """Only the chosen trial is tested. If every trial fails, the logger takes its place."""
    start, best = time.process_time(), best_trial(peer, problem, budget)
    return {
        "cost_ratio": problem.cost_ratio(best.policy),
        "beats_logger": best.score < problem.score(None),
        "settings": json.dumps(best.settings),
        "failed": best.failed,
        "seconds": time.process_time() - start,
    }


def stored_search(peer, problem, budget, folder):
    """Under a key of the logs, the rule, the budget and the code, so that none is reused stale."""
    task = problem.task
    code = [inspect.getsource(inspect.getmodule(part)) for part in (peer, search)]
    rule = task.measures.steering.name, task.measures.key
    key = digest(task.key, rule, problem.seed, budget, code, version(peer.package))
    path = folder / f"{key}.json"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(".part")
        unfinished.write_text(json.dumps(search(peer, problem, budget)))
        unfinished.replace(path)
    return json.loads(path.read_text())
