"""Cutting a real log into training, validation and test rows, once for all seeds."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, StrictBool, field_validator, model_validator

from oplbench.common.errors import UserError
from oplbench.common.hashing import random_stream
from oplbench.common.validation import Number, Section, Whole
from oplbench.datasets.arrays import Array

PARTS = ("training", "validation", "test")

_Share = Annotated[Number, Field(gt=0, lt=1)]


class Splitting(Section):
    """The options that every reader of logs takes."""

    control: str | None = None
    """The action to judge policies against, in place of the logger."""
    full_support: StrictBool | None = None
    """Whether the logger could take every available action. Left out, the log has to tell."""
    folds: Annotated[Whole, Field(ge=2, le=100)] | None = None
    """Judge learning by cross-fitting over so many folds, and not on one part of test rows."""
    split: Literal["random", "time", "group"] | None = None
    """By time if the rows have times, else by group if they have groups, else random."""
    validation_share: _Share = 0.2
    test_share: _Share = 0.2

    @field_validator("control", mode="before")
    @classmethod
    def _as_text(cls, given: Any) -> Any:
        return str(given) if isinstance(given, bool | np.generic) else given

    @model_validator(mode="after")
    def _leave_training_rows(self) -> Self:
        if self.validation_share + self.test_share >= 1:
            raise UserError("`validation_share` and `test_share` should add up to less than 1")
        return self

    def parts(self, rows: int, time: Array | None = None, group: Array | None = None) -> Array:
        """For each row, its part's index in `PARTS`. A split by group keeps each whole."""
        by = self.split or ("time" if time is not None else "random" if group is None else "group")
        if by == "time" and self.folds:
            raise UserError(
                "`folds` would train on later rows to judge earlier ones; if that does no harm "
                "here, set `split` to random or group"
            )
        rng = random_stream(0, "log split")
        if by == "group":
            if group is None:
                raise UserError("`split: group` needs `group`, which says whose each row is")
            rank = rng.permutation(int(group.max()) + 1)[group]
        elif by == "time":
            rank = np.arange(rows) if time is None else time
        else:
            rank = rng.permutation(rows)
        validation, test = round(self.validation_share * rows), round(self.test_share * rows)
        cuts = np.clip([rows - validation - test, rows - test], 0, rows - 1)
        starts = np.partition(rank, cuts)[cuts]
        if by == "time" and time is not None and np.ptp(time):
            # Rows of one time stay together, unless so many share it that the shares would suffer.
            slack = min(validation, test, rows - validation - test) // 10
            if any(
                cut - (time < start).sum() > slack for cut, start in zip(cuts, starts, strict=True)
            ):
                # At random, since a file may be sorted by action or reward within a day.
                lot = rng.permutation(rows)
                within = lot if group is None else rng.permutation(int(group.max()) + 1)[group]
                rank, starts = np.lexsort((lot, within, time)).argsort(), cuts
        part: Array = (rank >= starts[0]).astype(np.int8) + (rank >= starts[1])
        for index, name in enumerate(PARTS):
            if not (part == index).any():
                raise UserError(
                    f"`split: {by}` leaves none of the {rows:,} rows for {name}; "
                    f"add {'rows' if by == 'random' else by + 's'}, or change `split`, "
                    "`validation_share` or `test_share`"
                )
        return part


def numbered_groups(group: Array) -> Array:
    """Groups numbered as they first appear, so that their names do not matter."""
    _, first, index = np.unique(group, return_index=True, return_inverse=True)
    numbers: Array = first.argsort().argsort()[index]
    return numbers
