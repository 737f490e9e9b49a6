"""The built-in selection rules."""

from math import sqrt

from torch import Tensor

from oplbench.algorithms.estimators.rule import SelectionRule, ValidationLog, register_rule

_BAD_ROWS, _DEVIATIONS = 3, 3
"""The price of missing weight starts as from so many rows, so far above the mean cost."""


@register_rule
class Pessimistic(SelectionRule):
    """Smoothed IPS, plus a price for the weight that the log cannot vouch for. It is the default.

    Smoothing takes most of what a weight has beyond √n. That, and whatever the policy puts on
    actions that were never logged, is missing from a mean weight of 1. It is charged a bad
    cost, unless many rows have such large weights, and so show what the policy costs out there.
    """

    name = "pessimistic"
    title = "Pessimistic"
    meaning = "smoothed IPS plus a price for the missing weight"

    def score(self, log: ValidationLog) -> Tensor:
        limit = sqrt(len(log.weight))
        smoothed = limit * (log.weight / limit).log1p()
        # A mean above 1 is luck.
        vouched = smoothed / smoothed.mean(0).clamp(min=1)
        evidence = (log.weight / (log.weight + limit)).square()
        total = (evidence * log.cost).sum(0) + _BAD_ROWS * _bad_cost(log)
        price = total / (evidence.sum(0) + _BAD_ROWS)
        return (vouched * log.cost).mean(0) + (1 - vouched.mean(0)) * price


@register_rule
class Centred(SelectionRule):
    """IPS on costs less their mean, plus one standard error.

    A policy that leaves the log has weights near 0 and scores the mean cost, as the logger does.
    One that rests on a single lucky row gains no more from it than the standard error takes back.
    """

    name = "centred"

    def score(self, log: ValidationLog) -> Tensor:
        logger_cost = log.cost.mean(0)
        terms = log.weight * (log.cost - logger_cost)
        return logger_cost + terms.mean(0) + log.standard_error(terms)


@register_rule
class SnipsRule(SelectionRule):
    """The self-normalised estimate of the cost."""

    name = "snips"

    def score(self, log: ValidationLog) -> Tensor:
        return log.snips()


@register_rule
class IpsRule(SelectionRule):
    """The inverse propensity estimate of the cost."""

    name = "ips"

    def score(self, log: ValidationLog) -> Tensor:
        return log.ips()


def _bad_cost(log: ValidationLog) -> Tensor:
    """Among many labels the largest cost is out of any policy's reach, and would make it timid."""
    mean = log.cost.mean(0)
    # As with one more row of the largest cost, so that a log without a mistake has a spread.
    variance = log.cost.var(0, correction=0) + (log.max_cost - mean).square() / len(log.cost)
    return (mean + _DEVIATIONS * variance.sqrt()).clamp(max=log.max_cost)


def doubt(log: ValidationLog, other: Tensor | None = None) -> Tensor:
    """The standard error of a policy's gain over the logger, or over the one of `other` weights.

    The weights are clipped at √n.
    """
    limit = sqrt(len(log.weight))
    excess = log.weight.clamp(max=limit) - (1 if other is None else other.clamp(max=limit))
    return log.standard_error(excess * (log.cost - log.cost.mean(0)))
