"""What every job has in common, and the simplest way to run jobs."""

import random
import traceback
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from oplbench.common.hashing import random_stream
from oplbench.harness.campaign.schema import Resources


class Job(Protocol):
    @property
    def resources(self) -> Resources: ...

    def run(self) -> Any:
        """Do the work. A failure is part of the outcome, and is not raised."""


OnDone = Callable[[Any, Any], Sequence[Job]]
"""Takes a job and its outcome, None if its process died. Returns the jobs that can now start."""


def run_in_process(jobs: Sequence[Job], on_done: OnDone) -> None:
    queue = deque(jobs)
    while queue:
        job = queue.popleft()
        queue.extend(on_done(job, job.run()))


def device_for(resources: Resources) -> torch.device:
    return torch.device("cuda" if resources.gpu and torch.cuda.is_available() else "cpu")


@contextmanager
def confined(resources: Resources) -> Iterator[None]:
    """Fix what the rounding depends on, such as the threads, and then restore the process."""
    threads, deterministic = torch.get_num_threads(), torch.backends.cudnn.deterministic
    torch.backends.cudnn.deterministic = True
    torch.set_num_threads(resources.threads)
    # A saturated policy's gradients are denormal, and CPUs are very slow on those.
    torch.set_flush_denormal(True)
    try:
        with threadpool_limits(resources.threads):
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)
        torch.backends.cudnn.deterministic = deterministic


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed the global generators, for methods that call a library which draws from them."""
    states = random.getstate(), np.random.get_state()  # noqa: NPY002
    number = int(random_stream(seed, "global generators").integers(2**31))
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(number)
        random.seed(number)
        np.random.seed(number)  # noqa: NPY002
        try:
            yield
        finally:
            random.setstate(states[0])
            np.random.set_state(states[1])  # noqa: NPY002


def describe_failure(error: BaseException) -> str:
    """A one-line cause, then the traceback."""
    cause = f"{type(error).__name__}: {error}".splitlines()[0]
    return f"{cause}\n{''.join(traceback.format_exception(error))}"
