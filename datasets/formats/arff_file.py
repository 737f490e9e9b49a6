"""One ARFF file as a table of numbers."""

import re
import reprlib
from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import arff  # type: ignore[import-untyped]
import numpy as np
from scipy import sparse

from oplbench.common.errors import UserError
from oplbench.datasets.formats.rows import numbered_lines

_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")
_VALUE_LIST = re.compile(r"\{ *[^ ,{}]+ *(, *[^ ,{}]+ *)*\}")
_LARGEST = float(np.finfo(np.float32).max)
_DECLARATIONS = (
    "a header is '@relation NAME', then '@attribute NAME numeric' or '@attribute NAME {a,b}' "
    "for each column, then '@data'; quote names and values that hold spaces"
)


@dataclass(frozen=True)
class Attribute:
    name: str
    values: tuple[str, ...]
    """The values of a nominal attribute. A numeric one has none."""


@dataclass(frozen=True)
class ArffFile:
    path: Path
    relation: str
    attributes: list[Attribute]
    table: sparse.csr_array
    """A column for each attribute. A nominal value is its position in the declaration."""
    lines: list[int]


def read_arff(path: Path) -> ArffFile:
    lines = _content(path)
    header = _header(path, lines)
    # The library streams either dense or sparse rows, and a file may mix them. So each line is
    # handed to the decoder of its kind.
    pending: list[str] = []
    dense, scattered = (
        _decoder(path, header, iter(pending.pop, None), kind)
        for kind in (arff.DENSE_GEN, arff.LOD_GEN)
    )
    attributes = [_attribute(path, *declared) for declared in dense["attributes"]]
    values, columns, ends, numbers = array("f"), array("i"), [0], []
    for number, line in lines:
        pending.append(line)
        try:
            row = _row((scattered if line.startswith("{") else dense)["data"], line, attributes)
        except UserError as error:
            raise UserError(f"{path}, line {number}: {error}") from None
        columns.extend(row)
        values.extend(row.values())
        ends.append(len(values))
        numbers.append(number)
    if not numbers:
        raise UserError(f"{path}: holds no rows")
    table = sparse.csr_array((values, columns, ends), (len(numbers), len(attributes)))
    return ArffFile(path, dense["relation"], attributes, table, numbers)


def _content(path: Path) -> Iterator[tuple[int, str]]:
    for number, line in numbered_lines(path):
        if "%" in line:
            line = line[: len(_masked(line).partition("%")[0])]
        if line := line.replace("\t", " ").strip():
            yield number, line


def _masked(line: str) -> str:
    """The line with its quoted text blanked out, so that only its syntax is left."""
    return _QUOTED.sub(lambda quoted: "x" * len(quoted[0]), line)


def _header(path: Path, lines: Iterator[tuple[int, str]]) -> dict[int, str]:
    header: dict[int, str] = {}
    for number, line in lines:
        keyword, *rest = _masked(line).lower().split(maxsplit=1)
        name, brace, values = "".join(rest).partition("{")
        # The library skips what it does not know, and takes for ever over a broken list.
        known = keyword in ("@relation", "@attribute") if rest else keyword == "@data"
        if not known or (brace and not _VALUE_LIST.fullmatch(brace + values)):
            raise _bad_declaration(path, number, line)
        if keyword == "@data":
            return header | {number: line}
        if brace and not name.endswith(" "):
            line = f"{line[: -len(values) - 1]} {line[-len(values) - 1 :]}"
        if keyword == "@attribute":
            # To Weka an integer is any number, but the library would cut off its fraction.
            line = re.sub(r"(?i) integer$", " numeric", line)
        header[number] = line
    raise UserError(f"{path}: has no '@data' line; {_DECLARATIONS}")


def _decoder(path: Path, header: dict[int, str], rows: Iterator[str], kind: int) -> Any:
    try:
        return arff.load(chain(header.values(), rows), encode_nominal=True, return_type=kind)
    except arff.ArffException as error:
        number = list(header)[error.line - 1]
        if isinstance(error, arff.BadAttributeName):
            raise UserError(f"{path}, line {number}: its name is taken; choose another") from None
        raise _bad_declaration(path, number, header[number]) from None


def _bad_declaration(path: Path, number: int, line: str) -> UserError:
    return UserError(f"{path}, line {number}: cannot read {reprlib.repr(line)}; {_DECLARATIONS}")


def _attribute(path: Path, name: str, kind: str | list[str]) -> Attribute:
    if kind == "STRING":
        raise UserError(f"{path}: attribute {name!r} is a string; make it nominal or remove it")
    if isinstance(kind, list) and len(set(kind)) < len(kind):
        raise UserError(f"{path}: attribute {name!r} declares a value twice; keep one")
    return Attribute(name, tuple(kind) if isinstance(kind, list) else ())


def _row(rows: Iterator[Any], line: str, attributes: list[Attribute]) -> dict[int, float]:
    """The non-zero values of the line that `rows` is about to decode, by column."""
    try:
        row = next(rows)
    except arff.BadNominalValue as error:
        value = error.message.removeprefix("Data value ").rpartition(" not found")[0]
        raise UserError(
            f"{reprlib.repr(value)} is not a declared value of its attribute; mend or declare it"
        ) from None
    except arff.BadNumericalValue:
        raise UserError("a numeric attribute holds text; write numbers like 0.5") from None
    except (arff.ArffException, ValueError):
        raise UserError(
            f"a row should hold {len(attributes)} values between commas, or read like "
            f"'{{0 0.5, 7 1}}' with indices below {len(attributes)}, not {reprlib.repr(line)}"
        ) from None
    if isinstance(row, list):
        row = dict(enumerate(row))
    elif _masked(line).count(",") >= max(len(row), 1):
        raise UserError("an index occurs twice; keep one")
    for column, value in row.items():
        if value is None or not abs(value) <= _LARGEST:
            cause = "missing" if value is None else "not a finite number"
            raise UserError(f"{attributes[column].name!r} is {cause}; fill it in or remove the row")
    return {column: value for column, value in row.items() if value}
