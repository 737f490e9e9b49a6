"""Grids of cells as text, Markdown and CSV. A user's names stay text in each."""

import re
from collections.abc import Collection, Sequence

import pandas as pd
from rich.cells import cell_len

Grid = Sequence[Sequence[str]]
"""A header row, then the body."""


def as_text(grid: Grid, right: Collection[int] = ()) -> str:
    """Aligned columns; those numbered in `right` to the right."""
    header, *body = _aligned(grid, right)
    rule = ["-" * cell_len(title) for title in header]
    return "\n".join("  ".join(row).rstrip() for row in (header, rule, *body))


def as_markdown(grid: Grid, right: Collection[int] = ()) -> str:
    header, *body = _aligned([[escape_markdown(cell) for cell in row] for row in grid], right)
    rule = [
        "-" * (cell_len(title) - 1) + (":" if i in right else "-") for i, title in enumerate(header)
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *body))


def escape_markdown(text: str) -> str:
    # An underscore inside a word is already plain text.
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def as_csv(frame: pd.DataFrame) -> str:
    """CSV in which a spreadsheet finds no formula: such text gets a leading apostrophe."""

    def defuse(value: object) -> object:
        return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@")) else value

    return frame.map(defuse).to_csv(index=False, lineterminator="\n")


def show(value: object) -> str:
    if isinstance(value, float):
        return "" if pd.isna(value) else f"{value:g}"
    return "" if value is None else str(value)


def frame_as_text(frame: pd.DataFrame) -> str:
    """A DataFrame as aligned text, without the columns that hold nothing."""
    frame = frame.dropna(axis="columns", how="all")
    numeric = [i for i, kind in enumerate(frame.dtypes) if pd.api.types.is_numeric_dtype(kind)]
    body = [[show(value) for value in row] for row in frame.itertuples(index=False)]
    return as_text([list(frame.columns), *body], numeric)


def _aligned(grid: Grid, right: Collection[int]) -> list[list[str]]:
    widths = [max(2, *map(cell_len, column)) for column in zip(*grid, strict=True)]

    def pad(cell: str, column: int) -> str:
        gap = " " * (widths[column] - cell_len(cell))
        return gap + cell if column in right else cell + gap

    return [[pad(cell, column) for column, cell in enumerate(row)] for row in grid]
