"""Ways to give every row of a real log a turn as a test row."""

from dataclasses import replace

import numpy as np

from oplbench.common.errors import UserError
from oplbench.common.hashing import random_stream
from oplbench.datasets.arrays import Array
from oplbench.datasets.log import BanditLog
from oplbench.datasets.logged import LoggedData


def cross_fitting(data: LoggedData) -> list[LoggedData]:
    """The log split once for each of its `folds`. No group is divided."""
    assert data.folds
    whole = data.whole
    fold = _dealt(data, whole, "folds") % data.folds
    splits = [_holding_out(data, whole, fold == number) for number in range(data.folds)]
    for split in splits:
        for log in (split.train, split.validation, split.test):
            if len(np.unique(data.clusters(log)[log.known])) < 2:
                raise UserError(
                    f"folds: the log has too few rows or groups with a known {data.outcome.kind} "
                    f"for {data.folds} folds"
                )
    return splits


def with_the_other_rows(data: LoggedData) -> list[LoggedData]:
    """The usual split, and two more whose test rows are its training and its validation rows.

    Only the evaluator's model is fitted to these two, so each borrows the parts that it lacks.
    """
    return [
        data,
        replace(data, train=data.validation, validation=data.test, test=data.train),
        replace(data, validation=data.test, test=data.validation),
    ]


def _holding_out(data: LoggedData, whole: BanditLog, test: Array) -> LoggedData:
    rest, share = whole.select(~test), len(data.validation) / (len(whole) - len(data.test))
    rank = _dealt(data, rest, "validation of a fold")
    validating = rank < share * rank.max(initial=0)
    parts = rest.select(~validating), rest.select(validating), whole.select(test)
    return replace(data, train=parts[0], validation=parts[1], test=parts[2])


def _dealt(data: LoggedData, log: BanditLog, purpose: str) -> Array:
    """For each row, the place of its group in a random order."""
    groups, group = np.unique(data.clusters(log), return_inverse=True)
    places: Array = random_stream(0, purpose).permutation(len(groups))[group]
    return places
