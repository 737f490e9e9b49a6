"""A column that lists the actions which each row allows."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache

import numpy as np

from oplbench.common.errors import UserError, listed
from oplbench.datasets.arrays import Array
from oplbench.datasets.files.limits import MAX_OFFERS
from oplbench.datasets.files.options import folded
from oplbench.datasets.logged import ActionName
from oplbench.datasets.tabular import json_cells
from oplbench.datasets.tabular.action_names import action_finder
from oplbench.datasets.tabular.batch import Batch
from oplbench.datasets.tabular.cells import as_name, distinct
from oplbench.datasets.tabular.json_text import read_cell
from oplbench.datasets.tabular.sources import Header
from oplbench.datasets.tabular.table import Table


def read_offers(
    tables: Sequence[Table], name: str, actions: Sequence[ActionName], mend: str
) -> Array:
    """The `[rows, actions]` mask. `mend` ends the message about an action that is not known."""
    find = action_finder(actions)

    @cache
    def numbers_in(text: str) -> list[int]:
        numbers = []
        for part in [text] if find(text) is not None else _names_in(text):
            if (number := find(part)) is None:
                raise UserError(
                    f"allows {part!r}, which is none of {listed([*map(str, actions)], 10)}; "
                    + ("join the names by |" if {*part} & {*",;"} else mend)
                )
            numbers.append(number)
        return numbers

    blocks, cells = [], 0
    for table in json_cells.reaching(tables, [name]):
        for block in _blocks(table, name, len(actions), numbers_in):
            blocks.append(block)
            if (cells := cells + block.size) > MAX_OFFERS:
                raise UserError(
                    f"{table.label}: with `available`, the rows times the actions may be at most "
                    f"{MAX_OFFERS:,}"
                )
    return np.concatenate(blocks)


def _names_in(text: str) -> list[str]:
    is_list = text.lstrip().startswith("[")
    parts = read_cell("", text).values() if is_list else text.split("|")
    return [part.strip() for part in parts if part and as_name(part)]


def _blocks(
    table: Table, name: str, actions: int, numbers_in: Callable[[str], list[int]]
) -> Iterator[Array]:
    # A typed list has become the columns name[0], name[1] and so on.
    header, key, start = Header(table), folded(name), 0
    own = [x for x in header.positions if x == key or x.startswith(f"{key}[")]
    positions = sorted(at for x in own for at in header.positions[x]) or [header.find(name)]
    for columns in table.batches(positions):
        mask = np.zeros((len(columns[0]), actions), bool)
        for position, cells in zip(positions, columns, strict=True):
            texts, index = distinct(cells)
            allowed = np.zeros((len(texts), actions), bool)
            for number, text in enumerate(texts):
                try:
                    allowed[number, numbers_in(text)] = True
                except UserError as error:
                    cell = Batch(table, start, position, cells).first(index == number)
                    raise cell.error(str(error)) from None
            mask |= allowed[index]
        if not (filled := mask.any(1)).all():
            raise UserError(
                f"{table.place(start + int(filled.argmin()))}: {name!r} lists no action; every "
                "row needs those that it allows"
            )
        start += len(mask)
        yield mask
