"""The driver's side: start the Ray host, feed it jobs, and leave nothing behind."""

import os
import pickle
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from multiprocessing.connection import Connection
from pathlib import Path

from oplbench.common.errors import RayError
from oplbench.harness.cluster.environment import Cluster, host_environment, scratch_parent
from oplbench.harness.cluster.processes import end_session
from oplbench.harness.cluster.shipping import Shipper
from oplbench.harness.jobs.base import Job, OnDone

_HOST = "from oplbench.harness.cluster.host import main; main()"


def run_on_ray(jobs: Sequence[Job], on_done: OnDone, cluster: Cluster, log: Path) -> None:
    """Run the jobs, and those that `on_done` adds, until none is left."""
    shipper = Shipper()
    with _host(cluster, log) as host:
        with _watching(log):
            host.send(cluster)
        while jobs or shipper.in_flight:
            submission = shipper.ship(jobs)
            with _watching(log):
                host.send(submission)
                number, content = host.recv()
            outcome = content and pickle.loads(content)
            if isinstance(outcome, RayError):
                raise outcome
            jobs = on_done(shipper.in_flight.pop(number), outcome)


@contextmanager
def _host(cluster: Cluster, log: Path) -> Iterator[Connection]:
    parent = scratch_parent()
    with tempfile.TemporaryDirectory(prefix="opl", dir=parent, ignore_cleanup_errors=True) as name:
        ours, theirs = socket.socketpair()
        with theirs, log.open("ab") as output:
            process = subprocess.Popen(
                [sys.executable, "-c", _HOST, str(theirs.fileno())],
                cwd=name,
                env=host_environment(cluster, Path(name), os.environ),
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        with process, Connection(ours.detach()) as connection:
            try:
                yield connection
            finally:
                end_session(process.pid)


@contextmanager
def _watching(log: Path) -> Iterator[None]:
    try:
        yield
    except (EOFError, ConnectionError):
        last = log.read_text("utf-8", "replace").strip().rpartition("\n")[2]
        raise RayError(f"Ray stopped: {last}\nIts full log is {log}") from None
