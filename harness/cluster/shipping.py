"""Jobs as bytes, with data sets and loggers sent once and referred to by key."""

import io
import pickle
import sys
from collections.abc import Sequence

import cloudpickle

from oplbench.algorithms.base import Algorithm
from oplbench.common.errors import UserError
from oplbench.datasets.labelled import LabelledData
from oplbench.harness.campaign.plugins import MODULE_PREFIX
from oplbench.harness.cluster.messages import Parcel, Pickled, Submission
from oplbench.harness.jobs.base import Job
from oplbench.harness.jobs.logger import FittedLogger


class Shipper:
    def __init__(self) -> None:
        self.in_flight: dict[int, Job] = {}
        self._count = 0
        self._sent: set[str] = set()
        _send_plugins_by_value()

    def ship(self, jobs: Sequence[Job]) -> Submission:
        submission = Submission([], {})
        for job in jobs:
            pickler = _JobPickler(content := io.BytesIO())
            pickler.dump(job)
            for key in pickler.shared.keys() - self._sent:
                submission.shared[key] = _with_arrays_apart(pickler.shared[key])
                self._sent.add(key)
            self._count += 1
            self.in_flight[self._count] = job
            cpu, gpu = job.resources.cpu, job.resources.gpu
            parcel = Parcel(self._count, content.getvalue(), list(pickler.shared), cpu, gpu)
            submission.parcels.append(parcel)
        return submission


def require_shippable(method: type[Algorithm]) -> None:
    _send_plugins_by_value()
    try:
        cloudpickle.dumps(method)
    except Exception as error:
        raise UserError(
            f"algorithm {method.name!r} cannot be sent to Ray's workers ({error}); "
            "open files and connections inside its functions, not at the top of its file"
        ) from None


def _send_plugins_by_value() -> None:
    """Workers cannot import a plugin file, so its classes travel with their code."""
    for name, module in list(sys.modules.items()):
        if name.startswith(MODULE_PREFIX):
            cloudpickle.register_pickle_by_value(module)


class _JobPickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.shared: dict[str, object] = {}

    def persistent_id(self, value: object) -> str | None:
        if isinstance(value, LabelledData | FittedLogger):
            self.shared[value.key] = value
            return value.key
        return None


def _with_arrays_apart(value: object) -> Pickled:
    buffers: list[pickle.PickleBuffer] = []
    header = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    return header, [buffer.raw().tobytes() for buffer in buffers]
