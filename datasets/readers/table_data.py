"""What a labelled table becomes, and how further rows like its own become features."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from pydantic import model_validator
from scipy import sparse

from oplbench.common.errors import UserError
from oplbench.datasets.arrays import Array, Features, as_features
from oplbench.datasets.encoder import Encoder, Notices, Ranges
from oplbench.datasets.files.limits import MAX_LABELLED_COLUMNS
from oplbench.datasets.files.options import Dialect, folded
from oplbench.datasets.finding import Finding
from oplbench.datasets.readers.measured import MeasuredData
from oplbench.datasets.standardisation import Standardisation
from oplbench.datasets.tabular.encoder import Category, Numeric, TableEncoder

if TYPE_CHECKING:
    from oplbench.datasets.readers.table_columns import TableColumns
    from oplbench.datasets.tabular.columns import Measurements, Names
    from oplbench.datasets.tabular.table import Table


class Unscaled(Numeric):
    """Numbers as they are, even if they all agree. Only a gap becomes the centre."""

    unscaled: Literal[True]

    @property
    def width(self) -> int:
        return 1 + self.gaps


# `Encoder.from_json` finds the formats among the direct subclasses.
class LabelledEncoder(TableEncoder, Encoder):
    """A log's encoding, but for the numbers, which come first and are not clipped."""

    format = "labelled-table"

    columns: tuple[Unscaled | Numeric | Category, ...]
    layout: tuple[str, ...]
    """All the table's columns, if it had no header. New rows then need none."""
    label: str
    standardisation: Standardisation | None = None
    """Of the numbers. Without it they keep their units."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        places = tuple(self.places_of_numbers().values())
        if self.standardisation and self.standardisation.features != places:
            raise UserError("its standardisation should be of its columns of numbers")
        return self

    @classmethod
    def of(cls, found: "TableColumns", train: Array) -> Self:
        """Fitted on the rows with these indices."""
        training = np.zeros(len(found.classes.values), bool)
        training[train] = True
        fitted = TableEncoder.fit(found.features, training)
        numbers = [
            Unscaled(**column.model_dump(), unscaled=True)
            for column in fitted.columns
            if isinstance(column, Numeric) and not column.dates
        ]
        unscaled = {column.name for column in numbers}
        others = [column for column in fitted.columns if column.name not in unscaled]
        if not numbers and not any(column.width for column in others):
            raise UserError(f"{found.tables[0].label}: no feature tells the training rows apart")
        as_in_file = not others and not any(column.gaps for column in numbers)
        if as_in_file:
            position = {name: index for index, name in enumerate(found.tables[0].names)}
            numbers.sort(key=lambda column: position[column.name])
        return cls(
            columns=(*numbers, *others),
            sparse=fitted.sparse and bool(others),
            layout=found.layout,
            label=found.classes.name,
        )

    def places_of_numbers(self) -> dict[str, int]:
        """For each column of numbers, the index of its feature."""
        return {
            column.name: origin.start
            for column, origin in zip(self.columns, self.origins(), strict=True)
            if isinstance(column, Unscaled)
        }

    def with_standardisation(self, standardisation: Standardisation) -> Self:
        columns = tuple(
            column.model_copy(update={"precise": True}) if isinstance(column, Unscaled) else column
            for column in self.columns
        )
        return self.model_copy(update={"columns": columns, "standardisation": standardisation})

    def transform(self, columns: Sequence["Measurements | Names"], rows: int) -> Features:
        features = self._in_own_units(columns, rows)
        if self.standardisation is None:
            return features
        by_name = {column.name: column for column in columns}
        numbers = np.stack([by_name[name].values for name in self.places_of_numbers()], axis=1)
        return self.standardisation.applied(features, numbers)

    def _in_own_units(self, columns: Sequence["Measurements | Names"], rows: int) -> Features:
        by_name = {column.name: column for column in columns}
        numbers = [column for column in self.columns if isinstance(column, Unscaled)]
        table = np.empty((rows, sum(column.width for column in numbers)), np.float32)
        for column, origin in zip(numbers, self.origins(), strict=False):
            values = by_name[column.name].values
            table[:, origin.start] = np.where(np.isnan(values), column.centre, values)
            if column.gaps:
                table[:, origin.start + 1] = np.isnan(values)
        others = TableEncoder(columns=self.columns[len(numbers) :], sparse=self.sparse)
        if not any(column.width for column in others.columns):
            return as_features(table)
        encoded = others.transform(columns, rows)
        if self.sparse:
            return as_features(sparse.hstack([sparse.csr_array(table), encoded]))
        return as_features(np.hstack([table, encoded]))

    def _read(self, source: Any, spelling: Dialect, ranges: Ranges) -> tuple[Features, Notices]:
        from oplbench.datasets.readers.table_header import number_repeated_names
        from oplbench.datasets.tabular import json_cells, sources

        names = json_cells.with_holders(column.name for column in self.columns)
        tables = sources.open_tables(
            source, spelling, names, empty_rows=True, most_columns=MAX_LABELLED_COLUMNS
        )
        if self.layout:
            tables = list(map(self._with_layout, tables))
        for table in tables:
            number_repeated_names(table)
        return super()._read(tables, spelling, ranges)

    def _with_layout(self, table: "Table") -> "Table":
        """Unless they are named, the columns are the table's, with or without its label."""
        from oplbench.datasets.tabular.delimited import Delimited

        if {*map(folded, table.names)} & {*self.layout}:
            return table
        if isinstance(table, Delimited):
            table = table.without_header()
        unlabelled = [name for name in self.layout if name != self.label]
        for names in (self.layout, unlabelled):
            if len(table.names) >= len(names) and not any(table.names[len(names) :]):
                table.names[: len(names)] = names
                return table
        raise UserError(
            f"{table.label}: has {len(table.names)} columns; give the {len(self.layout)} of the "
            "labelled table, or all but its label"
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class TableData(MeasuredData):
    encoder: LabelledEncoder | None
    """None if the features are the cells themselves."""
    class_names: tuple[str | int, ...]
    findings: tuple[Finding, ...]

    def _class_names(self) -> Sequence[str | int]:
        return self.class_names

    def _encoder(self) -> Encoder | None:
        if self.encoder and self.standardisation:
            return self.encoder.with_standardisation(self.standardisation)
        return self.encoder

    def _findings(self) -> tuple[Finding, ...]:
        return self.findings
