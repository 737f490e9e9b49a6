"""The Tune trainable that runs one job."""

import base64
import io
import os
import pickle
from functools import lru_cache
from typing import Any

import ray
from ray import tune

from oplbench.common.errors import RayError


class JobRunner(tune.Trainable):
    def setup(self, config: dict[str, Any]) -> None:
        # An embedded Ray gets a private home and folder; methods should see the user's.
        if home := os.environ.get("OPLBENCH_USER_HOME"):
            os.environ["HOME"] = home
            os.chdir(os.environ["OPLBENCH_USER_FOLDER"])
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._job = new_config["job"]
        return True

    def step(self) -> dict[str, Any]:
        content, references = pickle.loads(base64.b64decode(self._job))
        try:
            job = _JobUnpickler(content, references).load()
        except Exception as error:
            # The worker's installation is at fault, so no trial should be stored as failed.
            outcome: object = RayError(
                f"a worker could not load its job ({type(error).__name__}: {error}); "
                "give every node the same oplbench, and whatever the plugins import"
            )
        else:
            outcome = job.run()
        return {"outcome": pickle.dumps(outcome), "done": True}


class _JobUnpickler(pickle.Unpickler):
    def __init__(self, content: bytes, references: dict[str, bytes]) -> None:
        super().__init__(io.BytesIO(content))
        self._references = references

    def persistent_load(self, pid: str) -> object:
        return _fetch(self._references[pid])


@lru_cache(maxsize=256)
def _fetch(reference: bytes) -> object:
    header, arrays = ray.get(pickle.loads(reference))
    return pickle.loads(header, buffers=arrays)
