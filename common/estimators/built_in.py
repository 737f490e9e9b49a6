"""The estimators that every real log has."""

import numpy as np

from oplbench.common.estimators import formulas
from oplbench.common.estimators.base import (
    Estimate,
    Estimator,
    LoggedSample,
    TargetPolicy,
    register_estimator,
)


@register_estimator
class Ips(Estimator):
    """Inverse propensity scoring: mean(w·r)."""

    name = "ips"
    title = "IPS"
    weighs_rows = True

    def estimate(self, log: LoggedSample, policy: TargetPolicy) -> Estimate:
        rows = policy.weight * log.outcome
        return Estimate.mean_of(rows, policy.weight, centred=False, row_weight=log.row_weight)


@register_estimator
class Snips(Estimator):
    """Self-normalised IPS: Σw·r / Σw."""

    name = "snips"
    title = "SNIPS"
    weighs_rows = True

    def estimate(self, log: LoggedSample, policy: TargetPolicy) -> Estimate:
        weight = log.row_weight * policy.weight
        if not (total := weight.sum()):
            return Estimate(np.nan, weight, weight)
        normalised = weight / total * len(log)
        # `formulas.snips` rounds otherwise, which would change the last digit of every CSV.
        value = float(formulas.ips(normalised, log.outcome))
        return Estimate(value, normalised * (log.outcome - value), weight, normalised)


@register_estimator
class Direct(Estimator):
    """The direct method: what the reward model predicts of the policy."""

    name = "direct"
    title = "Direct"
    weighs_rows = True
    bias = "is only as right as the evaluator's model"

    def estimate(self, log: LoggedSample, policy: TargetPolicy) -> Estimate:
        return Estimate.mean_of(policy.modelled, None, centred=True, row_weight=log.row_weight)


@register_estimator
class DoublyRobust(Estimator):
    """The direct method, plus IPS of the reward model's errors."""

    name = "dr"
    title = "Doubly robust"
    weighs_rows = True

    def estimate(self, log: LoggedSample, policy: TargetPolicy) -> Estimate:
        rows = policy.modelled + policy.weight * (log.outcome - log.modelled)
        return Estimate.mean_of(rows, policy.weight, centred=True, row_weight=log.row_weight)


@register_estimator
class LogSmoothed(Estimator):
    """Logarithmic smoothing: mean(log(1 + λ·w·g)) / λ, with λ = 1/√n and g from 0 to 1."""

    name = "ls"
    title = "Smoothed"
    weighs_rows = True
    bias = "is pessimistic on purpose"

    def estimate(self, log: LoggedSample, policy: TargetPolicy) -> Estimate:
        worst, best = (log.lowest, log.highest)[:: 1 if log.best > log.worst else -1]
        gain, lam = (log.outcome - worst) / (best - worst), len(log) ** -0.5
        rows = worst + (best - worst) * np.log1p(lam * policy.weight * gain) / lam
        return Estimate.mean_of(rows, policy.weight, centred=True, row_weight=log.row_weight)


BUILT_IN: dict[str, Estimator] = {
    each.name: each for each in (Ips(), Snips(), Direct(), DoublyRobust(), LogSmoothed())
}
"""These need only a lake. What any other gives is stored by `run`."""
