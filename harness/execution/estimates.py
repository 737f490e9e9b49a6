"""A run's last stage: what the campaign's own estimators make of the chosen policies.

The lake keeps what they return, so that a table needs none of their code.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from numbers import Real

import numpy as np

from oplbench.analysis.chosen import Results
from oplbench.analysis.estimators import estimators_in
from oplbench.analysis.lake.reader import CampaignView
from oplbench.analysis.ope.stored import StoredLog
from oplbench.analysis.ope.values import LogValues, evaluated_logs
from oplbench.analysis.selection import rule_named
from oplbench.common.errors import UserError, within
from oplbench.common.estimators.base import Array, Estimate, Estimator, LoggedSample, TargetPolicy
from oplbench.common.plugins.discovery import running
from oplbench.common.plugins.global_state import seeded
from oplbench.harness.search.cells import Cell


def estimators_of(cells: Iterable[Cell]) -> dict[str, type[Estimator]]:
    return {each.name: each for cell in cells for each in cell.task.estimators}


def store_estimates(view: CampaignView, estimators: Mapping[str, type[Estimator]]) -> None:
    """Add those that the lake lacks."""
    if not estimators:
        return
    records = estimators_in(view)
    for policy, log in _chosen_policies(view):
        for name, estimator in estimators.items():
            if not log.has_estimate(records[name], policy):
                with within(f"every trial is stored, but the estimator {name!r} failed"):
                    estimate = checked_estimate(estimator, log.sample, policy)
                log.add_estimate(records[name], policy, estimate)


def checked_estimate(
    estimator: type[Estimator], log: LoggedSample, policy: TargetPolicy, seed: int = 0
) -> Estimate:
    """It gets copies, so that nothing it does to them reaches another estimator."""
    arrays = ("propensity", "outcome", "modelled", "cluster", "row_weight")
    own_log = replace(log, **{name: getattr(log, name).copy() for name in arrays})
    with running(estimator), seeded(seed):
        found: object = estimator().estimate(own_log, TargetPolicy(*map(np.copy, policy)))
    if not isinstance(found, Estimate):
        raise UserError(
            f"estimate should return an Estimate, such as Estimate.mean_of(...) makes, not a "
            f"{type(found).__name__}"
        )
    if not isinstance(found.value, Real):
        raise UserError(f"an estimate's value should be a number, not {type(found.value).__name__}")
    weight = None if found.weight is None else _column("weight", found.weight, len(log))
    own_leverage = found.leverage is not found.weight
    return Estimate(
        float(found.value),
        _column("influence", found.influence, len(log)),
        weight,
        _column("leverage", found.leverage, len(log)) if own_leverage else None,
        bool(found.centred),
    )


def _column(name: str, values: object, rows: int) -> Array:
    if not (isinstance(values, np.ndarray) and values.shape == (rows,)):
        raise UserError(f"an estimate's {name} should be a NumPy array with a number for each row")
    return values.astype(float)


def _chosen_policies(view: CampaignView) -> Iterator[tuple[TargetPolicy, StoredLog]]:
    results = Results(view, rule_named(view, "default"), [])
    for name in evaluated_logs(view):
        yield from LogValues(results, name).all_policies()
