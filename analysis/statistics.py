"""Summaries over seeds."""

from collections.abc import Sequence
from math import nan
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit


class Summary(NamedTuple):
    mean: float
    std: float
    sem: float
    ci_low: float
    ci_high: float
    n: int


def summarise(values: Sequence[float]) -> Summary:
    """The mean, the sample deviation, the standard error and Student's 95% interval."""
    n = len(values)
    if n < 2:
        return Summary(values[0] if n else nan, nan, nan, nan, nan, n)
    mean, std = float(np.mean(values)), float(np.std(values, ddof=1))
    sem = std / n**0.5
    margin = float(stdtrit(n - 1, 0.975)) * sem
    return Summary(mean, std, sem, mean - margin, mean + margin, n)
