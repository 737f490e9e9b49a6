"""The interface of an estimator: what it is given, and what it gives back."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from inspect import isabstract
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from oplbench.common.errors import UserError
from oplbench.common.estimators.formulas import effective_sample_size
from oplbench.common.plugins.registry import Registry

Array: TypeAlias = NDArray[Any]


@dataclass(frozen=True, eq=False, kw_only=True)
class LoggedSample:
    """The rows of a log whose outcome is known, in the user's own units."""

    propensity: Array
    outcome: Array
    """The reward or the cost, whichever the log has."""
    modelled: Array
    """The reward model's prediction of each outcome."""
    cluster: Array
    """Rows that share a number may depend on each other."""
    best: float
    worst: float
    """Of the training rows' outcomes."""
    row_weight: Array = field(default_factory=lambda: np.ones(0))
    """How many events each row stands for, over the mean of that. 1 unless the log is a sample."""

    def __post_init__(self) -> None:
        if not len(self.row_weight):
            object.__setattr__(self, "row_weight", np.ones(len(self)))

    def __len__(self) -> int:
        return len(self.outcome)

    @cached_property
    def lowest(self) -> float:
        return min(self.best, self.worst, float(self.outcome.min()))

    @cached_property
    def highest(self) -> float:
        return max(self.best, self.worst, float(self.outcome.max()))

    @cached_property
    def cluster_index(self) -> Array:
        return np.unique(self.cluster, return_inverse=True)[1]


class TargetPolicy(NamedTuple):
    """The policy whose value is sought, on each row of a sample."""

    weight: Array
    """π(a|x) / p."""
    modelled: Array
    """Σₐ π(a|x) times the reward model's prediction of that action's outcome."""

    @property
    def effective_rows(self) -> float:
        return float(effective_sample_size(self.weight))


@dataclass(frozen=True, eq=False)
class Estimate:
    """A value, with what its interval is made from."""

    value: float
    """NaN if the policy gives none of the logged actions a chance, and the estimate needs one."""
    influence: Array
    """To first order, the estimate's error is the mean of these."""
    weight: Array | None = None
    """The importance weights, if it has any. The interval allows for a mean that is not 1."""
    leverage: Array | None = None
    """How much each row's outcome moves it, times the number of rows. Left out, the weights."""
    centred: bool = True
    """Whether adding a constant to the outcomes adds just that to the estimate."""

    def __post_init__(self) -> None:
        if self.leverage is None:
            object.__setattr__(self, "leverage", self.weight)

    @classmethod
    def mean_of(
        cls, rows: Array, weight: Array | None, *, centred: bool, row_weight: Array | float = 1.0
    ) -> Self:
        """The estimate that is the mean of one number for each row."""
        value = float((row_weight * rows).mean())
        weight = None if weight is None else row_weight * weight
        return cls(value, row_weight * (rows - value), weight, centred=centred)


class Estimator(ABC):
    """Estimates a policy's mean outcome from bandit feedback. It never sees labels."""

    name: ClassVar[str]
    title: ClassVar[str] = ""
    """For print. Left out, it is the name."""
    bias: ClassVar[str] = ""
    """If it is biased by design, the end of "The … estimate …". It then gives no verdict."""
    weighs_rows: ClassVar[bool] = False
    """Whether it respects `log.row_weight`. If not, a log with a `weight` column refuses it."""
    citation: ClassVar[str] = ""
    bibtex: ClassVar[str] = ""

    @abstractmethod
    def estimate(self, log: LoggedSample, policy: TargetPolicy) -> Estimate: ...


def on_policy(log: LoggedSample) -> Estimate:
    """The logger's own mean needs no correction."""
    return Estimate.mean_of(log.outcome, np.ones(len(log)), centred=True, row_weight=log.row_weight)


def _validate(estimator: type[Estimator]) -> None:
    if isabstract(estimator):
        raise UserError("define `estimate(self, log, policy)`")
    # Its metrics are NAME_cost, greedy_NAME_cost and so on, which must mean nothing else.
    if not re.fullmatch(r"(?!greedy_|greedy$|expected$)[\w.-]+", estimator.name):
        raise UserError(
            f"{estimator.name!r} cannot begin the name of a metric; use letters, digits and "
            "hyphens, and neither `expected` nor `greedy`"
        )
    for text in ("title", "bias"):
        if not isinstance(getattr(estimator, text), str):
            raise UserError(f"`{text}` should be text")


ESTIMATORS = Registry[Estimator]("estimator", Estimator, "register_estimator", _validate)
T = TypeVar("T", bound=type[Estimator])


def register_estimator(estimator: T) -> T:
    """Let campaigns list this class under `estimators`, by its `name`."""
    ESTIMATORS.add(estimator)
    return estimator
