"""One Tune run in which each trial is one job from the client."""

import base64
from collections import defaultdict, deque
from math import ceil
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
import ray
from ray import cloudpickle, tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from oplbench.harness.cluster.messages import Parcel, Submission
from oplbench.harness.cluster.worker import JobRunner


def run_tune(client: Connection, scratch: Path) -> None:
    """Serve the client until it ends this process."""
    searcher = _ClientSearcher(client)
    slots = ceil(ray.cluster_resources().get("CPU", 1) / searcher.smallest_cpu_request())
    tune.Tuner(
        tune.with_resources(JobRunner, _request),
        tune_config=tune.TuneConfig(
            search_alg=searcher,
            scheduler=_NewestFirst(),
            num_samples=-1,
            reuse_actors=True,
            # An actor is only kept for a trial that is already pending.
            max_concurrent_trials=2 * slots,
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=tune.RunConfig(
            name="oplbench",
            storage_path=str(scratch / "tune"),
            verbose=0,
            # The client decides what to retry.
            failure_config=tune.FailureConfig(max_failures=0),
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
        ),
    ).fit()


def _request(config: dict[str, Any]) -> tune.PlacementGroupFactory:
    return tune.PlacementGroupFactory([{"CPU": config["cpu"], "GPU": config["gpu"]}])


class _ClientSearcher(Searcher):
    def __init__(self, client: Connection) -> None:
        super().__init__()
        self._client = client
        self._queues: dict[tuple[float, float], deque[Parcel]] = defaultdict(deque)
        self._references: dict[str, bytes] = {}
        self._running: dict[str, int] = {}
        self._receive()

    def smallest_cpu_request(self) -> float:
        return min(1, *(cpu for cpu, _ in self._queues))

    def _receive(self) -> None:
        submission: Submission = self._client.recv()
        for key, (header, buffers) in submission.shared.items():
            arrays = [np.frombuffer(buffer, np.uint8) for buffer in buffers]
            # Pickling a reference keeps its object alive for as long as this process lives.
            self._references[key] = cloudpickle.dumps(ray.put((header, arrays)))
        for parcel in submission.parcels:
            self._queues[parcel.cpu, parcel.gpu].append(parcel)

    def suggest(self, trial_id: str) -> dict[str, Any] | None:
        if not self._queues:
            return None
        # An actor serves only the request that it was made for, so drain one kind at a time.
        request, queue = next(iter(self._queues.items()))
        parcel = queue.popleft()
        if not queue:
            del self._queues[request]
        self._running[trial_id] = parcel.id
        content = cloudpickle.dumps((parcel.job, {k: self._references[k] for k in parcel.needs}))
        # Tune takes a config apart and writes it out, so the job goes as one opaque word.
        job = base64.b64encode(content).decode()
        return {"id": parcel.id, "job": job, "cpu": parcel.cpu, "gpu": parcel.gpu}

    def on_trial_complete(
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        outcome = None if error or result is None else result.get("outcome")
        self._client.send((self._running.pop(trial_id), outcome))
        # Waiting for the next wave here lets it take over the actor that has just come free.
        self._receive()

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).touch()

    def restore(self, checkpoint_path: str) -> None:
        raise NotImplementedError("a campaign resumes from the lake, not from Tune's files")

    def __getstate__(self) -> dict[str, Any]:
        return {}


class _NewestFirst(FIFOScheduler):
    """Give a freed actor the newest pending trial.

    Tune would give it the oldest and discard the actor that is starting for that one, so with
    short trials a second actor never gets to work.
    """

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._freed: object = None

    def on_trial_complete(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> None:
        self._freed = trial.placement_group_factory

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        fitting = [
            trial
            for trial in tune_controller.get_live_trials()
            if trial.status == Trial.PENDING and trial.placement_group_factory == self._freed
        ]
        return max(fitting, key=lambda trial: trial.config["id"], default=None)
