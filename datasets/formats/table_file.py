"""One delimited text file as a grid of strings."""

import csv
import io
import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from oplbench.common.errors import UserError
from oplbench.datasets.arrays import Array
from oplbench.datasets.formats.rows import numbered_lines

_DELIMITERS = {"tab": "\t", "semicolon": ";", "comma": ",", "spaces": r"\s+"}
_SNIFFED_CHARACTERS = 4096


@dataclass(frozen=True)
class Grid:
    path: Path
    cells: Array
    """Strings without padding. A row that is too short ends in empty ones."""
    lines: list[int]
    names: list[str] | None = None

    def with_header(self) -> "Grid":
        if len(self.cells) < 2:
            raise UserError(f"{self.path}: holds no rows below its header")
        return replace(self, cells=self.cells[1:], lines=self.lines[1:], names=list(self.cells[0]))

    def part(self, rows: slice) -> "Grid":
        return replace(self, cells=self.cells[rows], lines=self.lines[rows])

    def place(self, row: int, column: int) -> str:
        name = repr(self.names[column]) if self.names else column
        return f"{self.path}, line {self.lines[row]}, column {name}"


def read_grid(path: Path, delimiter: str | None) -> Grid:
    import pandas as pd  # slow to import, and workers never need it

    # Spreadsheets save an empty row as its delimiters.
    lines = {number: line for number, line in numbered_lines(path) if re.search(r'[^\s,;"]', line)}
    if not lines:
        raise UserError(f"{path}: holds no rows")
    numbers = list(lines)
    text = "".join(lines.values())
    try:
        frame = pd.read_csv(
            io.BytesIO(text.encode()),
            sep=_DELIMITERS[delimiter] if delimiter else _sniff(text),
            header=None,
            dtype=object,
            na_filter=False,
            skipinitialspace=True,
            low_memory=False,
        )
    except pd.errors.ParserError as error:
        if ragged := re.search(r"Expected (\d+) fields in line (\d+), saw (\d+)", str(error)):
            raise UserError(
                f"{path}, line {numbers[int(ragged[2]) - 1]}: has {ragged[3]} cells, but line "
                f"{numbers[0]} has {ragged[1]}; mend it, remove any title above the table, "
                "or set `delimiter`"
            ) from None
        raise UserError(f"{path}: {str(error).strip()}; close every quote") from None
    cells = np.vectorize(str.strip, otypes=[object])(frame.to_numpy())
    while cells.shape[1] and not cells[:, -1].any():
        cells = cells[:, :-1]
    if cells.shape[1] < 2:
        raise UserError(
            f"{path}: has a single column; separate the features and the label by commas, "
            "semicolons, tabs or spaces, or set `delimiter`"
        )
    # Counted from the end, because a header's cells may hold line breaks.
    return Grid(path, cells, numbers[-len(cells) :])


def _sniff(text: str) -> str:
    """The delimiter of the first row alone, so that a broken row is reported as such."""
    first = re.sub(r'"[^"]*"|\'', "x", text[:_SNIFFED_CHARACTERS]).partition("\n")[0]
    sniffer = csv.Sniffer()
    # Commas come last: between tabs or semicolons they are decimal marks.
    sniffer.preferred = ["\t", ";", ","]
    try:
        return sniffer.sniff(first.strip(), "\t;,").delimiter
    except csv.Error:
        return _DELIMITERS["spaces"]
