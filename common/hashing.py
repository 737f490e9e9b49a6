"""Keys and random streams, both derived from content alone."""

import hashlib
import json

import numpy as np


def canonical_json(value: object) -> str:
    return json.dumps(value, sort_keys=True, allow_nan=False)


def digest(*parts: object) -> str:
    """A 128-bit key for JSON values. The order of a mapping's keys does not matter."""
    return hashlib.sha256(canonical_json(parts).encode()).hexdigest()[:32]


def random_stream(seed: int, *purpose: str | int) -> np.random.Generator:
    """The generator for one use of one seed, independent of every other use."""
    return np.random.default_rng(int(digest(seed, *purpose), 16))
