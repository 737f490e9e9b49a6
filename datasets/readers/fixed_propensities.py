"""An experiment's propensities: one number for all rows, or one for each action."""

import re
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from oplbench.common.errors import UserError, listed, within
from oplbench.datasets.arrays import Array
from oplbench.datasets.logged import ActionName

_DECIMAL = r"[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?"
_NUMBER = re.compile(rf"\s*({_DECIMAL})\s*(?:(%)|/\s*([1-9]\d*))?\s*")
_ROUNDING = 0.005
"""Of each number, as when a third is written 0.33."""


def checked_propensity(given: Any) -> str | dict[str, float] | None:
    """A number stays text, since it may yet turn out to be a column's name."""
    if isinstance(given, Mapping) and given:
        found = {}
        for name, value in given.items():
            with within(name):
                found[str(name)] = _probability(value)
        return found
    if isinstance(given, str | Real) and not isinstance(given, bool):
        return str(given)
    if given is not None:
        raise UserError("should be a column's name, a number, or a mapping from actions to numbers")
    return None


def is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text))


def of_rows(
    given: str | Mapping[str, float], action: Array, names: Sequence[ActionName], *, exclusive: bool
) -> Array:
    """`exclusive` if every row chose among all the actions, so that they share one probability."""
    from oplbench.datasets.tabular.action_names import number_of  # workers never need pandas

    by_action = np.full(len(names), _probability(given) if isinstance(given, str) else np.nan)
    for name, value in {} if isinstance(given, str) else given.items():
        if not np.isnan(by_action[number := number_of(name, names)]):
            raise UserError(f"gives the action {names[number]!r} twice")
        by_action[number] = value
    logged = np.unique(action)
    if lacking := [repr(names[number]) for number in logged if np.isnan(by_action[number])]:
        raise UserError(f"lacks the action {listed(lacking, 8)}")
    total = by_action[logged].sum()
    if exclusive and total > 1 + min(_ROUNDING * len(logged), 0.1):
        raise UserError(
            f"adds up to {total:.4g} over the log's {len(logged):,} actions, which is more than 1"
        )
    propensity: Array = by_action[action]
    return propensity


def _probability(given: object) -> float:
    if not (found := _NUMBER.fullmatch(str(given))):
        raise UserError(f"should be a probability such as 0.25, 25% or 1/4, not {given!r}")
    number, percent, divisor = found.groups()
    value = float(number.replace(",", ".")) / (100 if percent else float(divisor or 1))
    if not 0 < value <= 1:
        raise UserError(f"{given} is not a probability above 0 and at most 1")
    return value
