"""Delimited text with numeric features and one column of classes."""

import math
import re
import reprlib
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from pydantic import StrictInt, field_validator

from oplbench.common.errors import UserError, unknown, within
from oplbench.common.validation import CampaignPath
from oplbench.datasets.actions import Categorical
from oplbench.datasets.adapter import Adapter, register_adapter
from oplbench.datasets.arrays import Array, Features
from oplbench.datasets.formats.limits import check_label_count
from oplbench.datasets.formats.rows import RowCount, check_one_split, labelled_rows, split_rows
from oplbench.datasets.formats.table_file import Grid, read_grid
from oplbench.datasets.labelled import LabelledData

_NO_CLASS = {"", "?", "nan", "n/a", "#n/a", "null"}
_SWAP_MARKS = str.maketrans(",.", ".,")
_COULD_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+")


@register_adapter
class Table(Adapter):
    """Your own CSV or similar files: numeric features and a column of classes."""

    name = "table"

    train: CampaignPath
    test: CampaignPath | None = None
    train_rows: RowCount | None = None
    """Without `test`: how many first rows to train on."""
    label: StrictInt | str = -1
    """The column of the classes: its name, or its position from 0, or from -1 for the last."""
    header: bool | None = None
    delimiter: Literal["comma", "semicolon", "tab", "spaces"] | None = None
    decimal: Literal[".", ","] | None = None

    @field_validator("label", mode="before")
    @classmethod
    def _name_or_position(cls, given: object) -> object:
        if type(given) not in (int, str):
            raise UserError(f"should be a column's name or position, not {reprlib.repr(given)}")
        return given

    def load(self) -> LabelledData:
        check_one_split(self.test, self.train_rows)
        grids = [read_grid(path, self.delimiter) for path in (self.train, self.test) if path]
        if self._has_header(grids[0]) if self.header is None else self.header:
            grids = [_named(grid) for grid in grids]
        grids[1:] = [_aligned(test, grids[0]) for test in grids[1:]]
        label = self._label_column(grids[0])
        cells = [np.delete(grid.cells, label, axis=1) for grid in grids]
        comma = self.decimal == "," if self.decimal else _shows_decimal_commas(np.vstack(cells))
        parse = _number_with_comma if comma else _number
        if not self.test:
            parts = split_rows(self.train, len(grids[0].cells), self.train_rows)
            grids = [grids[0].part(rows) for rows in parts]
        features: list[Features] = [_features(grid, label, parse) for grid in grids]
        count, labels = _classes(grids, label, parse)
        return labelled_rows(Categorical(count), features, labels)

    def _has_header(self, grid: Grid) -> bool:
        if isinstance(self.label, str):
            return True
        label = self._label_column(grid)
        first = list(grid.cells[0])
        numeric = [math.isfinite(_number(cell.replace(",", "."))) for cell in first]
        del numeric[label]
        recurs = first[label] in grid.cells[1:, label]
        if not any(numeric) and not recurs:
            return True
        counts_columns = first == [str(position) for position in range(len(first))]
        if any(numeric) and recurs and not counts_columns:
            return False
        raise UserError(
            f"{grid.path}, line {grid.lines[0]}: could be a header or a row; "
            "set `header` to true or false"
        )

    def _label_column(self, grid: Grid) -> int:
        width: int = grid.cells.shape[1]
        if isinstance(self.label, int):
            if not -width <= self.label < width:
                raise UserError(
                    f"{grid.path}: has no column {self.label}; "
                    f"set `label` from 0 to {width - 1}, or to -1 for the last"
                )
            return self.label % width
        if grid.names is None:
            raise UserError(f"{grid.path}: without a header, `label` should be a position")
        if self.label not in grid.names:
            with within(grid.path):
                raise unknown("column", self.label, grid.names)
        if grid.names.count(self.label) > 1:
            raise UserError(f"{grid.path}: several columns are named {self.label!r}; rename one")
        return grid.names.index(self.label)


def _features(grid: Grid, label: int, parse: Callable[[str], float]) -> Array:
    cells = np.delete(grid.cells, label, axis=1)
    with np.errstate(over="ignore"):
        features: Array = np.vectorize(parse, otypes=[np.float32])(cells)
    if not (finite := np.isfinite(features)).all():
        row, column = divmod(int(finite.argmin()), cells.shape[1])
        cell = cells[row, column]
        if not cell:
            problem = "is empty; fill it in or remove the row"
        elif re.fullmatch(r"[-+\d.,]*[.,][\d.,]*", cell):
            problem = f"{cell!r} is ambiguous; remove thousands separators, or set `decimal`"
        else:
            problem = (
                f"{reprlib.repr(cell)} is not a finite number; mend it, "
                "or check `label` and `header`"
            )
        raise UserError(f"{grid.place(row, column + (column >= label))}: {problem}")
    return features


def _number(cell: str) -> float:
    try:
        return float(cell.replace("−", "-"))
    except ValueError:
        return math.nan


def _number_with_comma(cell: str) -> float:
    return _number(cell.translate(_SWAP_MARKS))


def _shows_decimal_commas(cells: Array) -> bool:
    return any(
        "," in cell and not _COULD_BE_THOUSANDS.fullmatch(cell) for cell in cells.flat
    ) and not any("." in cell for cell in cells.flat)


def _named(grid: Grid) -> Grid:
    if "" in (names := list(grid.cells[0])):
        raise UserError(
            f"{grid.place(0, names.index(''))}: has no name; name it or, if it numbers the rows, "
            "remove it; also remove any title above the header"
        )
    return grid.with_header()


def _aligned(test: Grid, train: Grid) -> Grid:
    """The test file with its columns in the training file's order."""
    if test.cells.shape[1] != train.cells.shape[1]:
        raise UserError(
            f"{test.path}: has {test.cells.shape[1]} columns, but {train.path} has "
            f"{train.cells.shape[1]}; give both files the same columns"
        )
    if test.names is None or train.names is None or test.names == train.names:
        return test
    position = {name: i for i, name in enumerate(test.names)}
    if absent := [name for name in train.names if name not in position]:
        raise UserError(
            f"{test.path}: has no column {absent[0]!r}; give it the header of {train.path}"
        )
    if len(set(train.names)) < len(train.names):
        raise UserError(f"{train.path}: several columns have the same name; rename them")
    order = [position[name] for name in train.names]
    return replace(test, cells=test.cells[:, order], names=train.names)


def _classes(
    grids: list[Grid], column: int, parse: Callable[[str], float]
) -> tuple[int, list[Array]]:
    """The number of the training rows' classes, and each row's. Among numbers, 1 is 1.0."""
    spellings: dict[str, str] = {}
    names = [list(_class_names(grid, column, spellings)) for grid in grids]
    numeric = {name for name in names[0] if math.isfinite(parse(name))}
    if numeric and {*names[0]} - numeric == {"NA"}:
        place = grids[0].place(names[0].index("NA"), column)
        raise UserError(f"{place}: has no class; fill it in or remove the row")
    value: Callable[[str], Any] = parse if numeric == {*names[0]} else str
    number = {found: i for i, found in enumerate(sorted(set(map(value, names[0]))))}
    check_label_count(grids[0].path, len(number), least=2)
    for row, name in enumerate(names[1]):
        if value(name) not in number:
            raise UserError(
                f"{grids[1].place(row, column)}: no training row has class {name!r}; spell the "
                "classes alike, check `label`, or shuffle a single file"
            )
    return len(number), [np.array([number[value(name)] for name in part]) for part in names]


def _class_names(grid: Grid, column: int, spellings: dict[str, str]) -> Iterator[str]:
    """Each row's class, such that names that look the same are the same."""
    for row, cell in enumerate(grid.cells[:, column]):
        if "\n" in cell:
            raise UserError(f"{grid.path}: class {reprlib.repr(cell)} spans lines; mend its quotes")
        name = " ".join(unicodedata.normalize("NFC", cell).split())
        if name.casefold() in _NO_CLASS:
            raise UserError(
                f"{grid.place(row, column)}: has no class; fill it in or remove the row"
            )
        if " " in name and all(math.isfinite(_number(word)) for word in name.split()):
            raise UserError(
                f"{grid.place(row, column)}: {name!r} is several numbers, not a class; "
                "set `delimiter` if spaces separate the columns"
            )
        # 'Cat' among 'cat' is a slip, but 'A' and 'a' may well be two classes.
        if len(name) > 1 and (other := spellings.setdefault(name.casefold(), name)) != name:
            raise UserError(
                f"{grid.place(row, column)}: class {name!r} differs from {other!r} only by case; "
                "spell them alike or rename one"
            )
        yield name
