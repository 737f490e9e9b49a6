"""A log from arrays, for users' own adapters."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator
from scipy import sparse

from oplbench.common.errors import UserError
from oplbench.common.validation import Whole, explained
from oplbench.datasets.arrays import Array, Features, as_features
from oplbench.datasets.encoder import (
    Encoder,
    Notices,
    Origin,
    Ranges,
    outside,
    range_of,
)
from oplbench.datasets.files.options import Dialect, folded
from oplbench.datasets.logged import LoggedData
from oplbench.datasets.preprocessing.scaling import large_features
from oplbench.datasets.readers.log_table import LogTable
from oplbench.datasets.standardisation import Standardisation

_PER_ROW = ("action", "propensity", "reward", "cost", "time", "group", "weight", "available")


class MatrixEncoder(Encoder):
    """Features from a matrix, or from a table with the columns x0, x1 and so on."""

    format = "matrix"

    width: Annotated[Whole, Field(ge=1)]
    sparse: bool
    standardisation: Standardisation | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.standardisation:
            self.standardisation.check_fits(self.width)
        return self

    @property
    def n_features(self) -> int:
        return self.width

    def origins(self) -> list[Origin]:
        return [Origin(f"x{index}", index, index + 1) for index in range(self.width)]

    def _read(self, source: Any, spelling: Dialect, ranges: Ranges) -> tuple[Features, Notices]:
        if not (isinstance(source, np.ndarray) or sparse.issparse(source)):
            from oplbench.datasets.tabular import columns, sources

            names = [origin.name for origin in self.origins()]
            read = [columns.Numbers(name, spelling) for name in names]
            columns.fill(sources.open_tables(source, spelling, names, empty_rows=True), read)
            columns.check_decimal_marks(read)
            source = np.column_stack([column.values for column in read])
        matrix = _checked(source)
        if matrix.shape[1] != self.width:
            raise UserError(f"the rows have {matrix.shape[1]} features; the log had {self.width}")
        rows = sparse.csr_array(matrix) if self.sparse else matrix
        wanted = rows if self.sparse or isinstance(rows, np.ndarray) else rows.toarray()
        if self.standardisation is None:
            raw = {name: _dense_column(wanted, int(name[1:])) for name in ranges}
            far = [x for name, own in raw.items() for x in outside(name, own, ranges)]
            return as_features(wanted), [*far]
        numbers = _in_double_precision(source, list(self.standardisation.features))
        return self.standardisation.applied(as_features(wanted), numbers), []


def _dense_column(matrix: Features, column: int) -> Array:
    return _in_double_precision(matrix, [column])[:, 0]


def _in_double_precision(matrix: Any, columns: list[int]) -> Array:
    if sparse.issparse(matrix):
        return np.asarray(sparse.csr_array(matrix)[:, columns].toarray(), np.float64)
    return np.asarray(matrix)[:, columns].astype(np.float64)


def read_arrays(features: Any, **given: Any) -> LoggedData:
    import pandas as pd

    ready = None
    if isinstance(features, pd.DataFrame):
        frame = features.reset_index(drop=True)
    else:
        if given["available"] is not None:
            raise UserError(
                "`available` needs the features as a DataFrame, since a matrix of new rows could "
                "not list the actions that they allow"
            )
        matrix = _checked(features)
        ready = matrix, MatrixEncoder(width=matrix.shape[1], sparse=sparse.issparse(matrix))
        frame = pd.DataFrame(index=range(matrix.shape[0]))
    taken = {folded(str(name)) for name in frame.columns}
    for role in _PER_ROW:
        is_fixed = role == "propensity" and isinstance(given[role], Real | Mapping)
        if given[role] is not None and not is_fixed:
            is_per_row = role == "available" or np.ndim(given[role]) == 1
            if not (is_per_row and len(given[role]) == len(frame)):
                raise UserError(f"{role} should hold one value for each of {len(frame):,} rows")
            name = f"{role} (given)" if role in taken else role
            frame[name], given[role] = pd.Series(given[role]).array, name
    with explained():
        table = LogTable(data=frame, **given)
    data = table.read(ready)
    if ready is None:
        return data
    mend = "A matrix is used as it is: rescale it, or give the features as a DataFrame."
    findings = (*data.findings, *large_features(ready[0], mend))
    return replace(data, findings=findings, columns=(), ranges=_ranges(data))


def _ranges(data: LoggedData) -> Ranges:
    if not isinstance(contexts := data.train.contexts, np.ndarray):
        return {}
    found = {f"x{i}": range_of(column[data.train.context]) for i, column in enumerate(contexts.T)}
    return {name: ends for name, ends in found.items() if ends[0] < ends[1]}


def _checked(features: Any) -> Features:
    try:
        with np.errstate(over="ignore"):
            matrix = as_features(features)
    except (TypeError, ValueError):
        raise UserError("features should be a matrix of numbers, or a DataFrame") from None
    if matrix.ndim != 2 or 0 in matrix.shape:
        raise UserError("features should have rows and columns")
    if not np.isfinite(matrix.data if sparse.issparse(matrix) else matrix).all():
        cells = sparse.coo_array(matrix)
        bad = np.isfinite(cells.data).argmin()
        raise UserError(
            f"features, row {cells.row[bad] + 1}, column 'x{cells.col[bad]}': is not a finite "
            "number; mend it, or give the log's features as a DataFrame, which may have gaps"
        )
    return matrix
