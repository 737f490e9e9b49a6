"""What the client and the host say to each other.

The client opens with a `Cluster` and a `Submission`. The host then sends `(id, outcome)` for
each job as it ends, with None for a job whose process died, and waits for the next submission.
"""

from dataclasses import dataclass

Pickled = tuple[bytes, list[bytes]]
"""A pickle, and its arrays out of band so that workers can read them in shared memory."""


@dataclass(frozen=True)
class Parcel:
    """A job that the host passes on without opening."""

    id: int
    job: bytes
    needs: list[str]
    cpu: float
    gpu: float


@dataclass(frozen=True)
class Submission:
    parcels: list[Parcel]
    shared: dict[str, Pickled]
    """Data sets and loggers by key, each sent only the first time a job needs it."""
