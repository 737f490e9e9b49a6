"""The LIBSVM text format, with one class or a list of labels on each line."""

import io
import reprlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field
from scipy import sparse

from oplbench.common.errors import UserError
from oplbench.common.validation import CampaignPath, Whole
from oplbench.datasets.actions import ActionSpace, Categorical, MultiLabel
from oplbench.datasets.adapter import Adapter, register_adapter
from oplbench.datasets.arrays import Array, Features
from oplbench.datasets.files import open_data
from oplbench.datasets.labelled import LabelledData

MAX_FEATURES = 10_000_000
MAX_LABELS = 10_000
MAX_LINE = 1 << 24
_DENSE_FROM = 0.25
_BLOCK_CHARACTERS = 1 << 20


@register_adapter
class Libsvm(Adapter):
    """Your own pair of LIBSVM files, plain or compressed."""

    name = "libsvm"

    train: CampaignPath
    test: CampaignPath
    multilabel: bool | None = None
    """Unless given: true if any row has several labels."""
    features: Annotated[Whole, Field(ge=1, le=MAX_FEATURES)] | None = None
    """Unless given: as many as the largest index needs."""

    def load(self) -> LabelledData:
        train, test = _read(self.train), _read(self.test)
        space, train_labels, test_labels = self._labels(train, test)
        train_features, test_features = self._features(train, test)
        return LabelledData(
            space=space,
            train_features=train_features,
            train_labels=train_labels,
            test_features=test_features,
            test_labels=test_labels,
        )

    def _labels(self, *files: "_File") -> tuple[ActionSpace, Array, Array]:
        rows = [labels for file in files for labels in file.labels]
        column = {label: i for i, label in enumerate(sorted(set().union(*rows)))}
        several = any(len(labels) > 1 for labels in rows)
        multilabel = several if self.multilabel is None else self.multilabel
        least = 1 if multilabel else 2
        if not least <= len(column) <= MAX_LABELS:
            raise UserError(
                f"{self.train}: has {len(column):,} distinct labels, "
                f"but from {least} to {MAX_LABELS:,} are needed"
            )
        if multilabel:
            encoded = np.zeros((len(rows), len(column)), dtype=bool)
            for row, labels in enumerate(rows):
                encoded[row, [column[label] for label in labels]] = True
        else:
            for file in files:
                file.require_one_label_a_row()
            encoded = np.array([column[label] for (label,) in rows])
        space = MultiLabel(len(column)) if multilabel else Categorical(len(column))
        return space, encoded[: len(files[0].labels)], encoded[len(files[0].labels) :]

    def _features(self, *files: "_File") -> list[Features]:
        first = 0 if any((file.features.indices == 0).any() for file in files) else 1
        needed = max(file.features.indices.max(initial=0) for file in files) + 1 - first
        width = self.features or needed
        if width < 1:
            raise UserError(f"{self.train}: its rows have no features")
        if needed > width:
            raise UserError(f"features is {width}, but the files hold {needed}; raise or omit it")
        tables = [
            sparse.csr_array((rows.data, rows.indices - first, rows.indptr), (rows.shape[0], width))
            for rows in (file.features for file in files)
        ]
        dense = tables[0].count_nonzero() >= _DENSE_FROM * tables[0].shape[0] * width
        return [table.toarray() if dense else table for table in tables]


@dataclass(frozen=True)
class _File:
    path: Path
    lines: list[int]
    features: sparse.csr_array
    labels: list[tuple[float, ...]]

    def require_one_label_a_row(self) -> None:
        for line, labels in zip(self.lines, self.labels, strict=True):
            if len(labels) != 1:
                raise UserError(
                    f"{self.path}, line {line}: has {len(labels)} labels, but a class is one; "
                    "mend the line, or set `multilabel: true`"
                )


def _read(path: Path) -> _File:
    lines: list[int] = []
    labels: list[tuple[float, ...]] = []
    tables = []
    for block in _blocks(path):
        try:
            table, block_labels = _parse("".join(block.values()))
        except ValueError:
            # The library's parser does not say where it stopped.
            for number, line in block.items():
                try:
                    _parse(line)
                except ValueError as error:
                    raise UserError(
                        f"{path}, line {number}: {error}; a line should read like "
                        f"'0,3 1:0.5 7:2', not {reprlib.repr(line.strip())}"
                    ) from None
            raise
        lines += block
        labels += block_labels
        tables.append(table)
    if not tables:
        raise UserError(f"{path}: holds no rows")
    return _File(path, lines, sparse.vstack(tables, format="csr"), labels)


def _blocks(path: Path) -> Iterator[dict[int, str]]:
    """The lines that hold data, by their numbers, about a megabyte at a time."""
    block: dict[int, str] = {}
    size = 0
    with open_data(path, "rt", "utf-8-sig") as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE + 1), ""), start=1):
            if len(line) > MAX_LINE:
                raise UserError(f"{path}, line {number}: longer than {MAX_LINE:,} characters")
            if line.partition("#")[0].strip():
                block[number] = line
                size += len(line)
            if size > _BLOCK_CHARACTERS:
                yield block
                block, size = {}, 0
    if block:
        yield block


def _parse(text: str) -> tuple[sparse.csr_array, list[tuple[float, ...]]]:
    from sklearn.datasets import load_svmlight_file  # slow to import, and workers never need it

    try:
        table, labels = load_svmlight_file(
            io.BytesIO(text.encode()), dtype=np.float32, multilabel=True, zero_based=True
        )
    except OverflowError:
        raise ValueError(f"a feature index is above {MAX_FEATURES:,}") from None
    if table.shape[1] > MAX_FEATURES + 1:
        raise ValueError(f"a feature index is above {MAX_FEATURES:,}")
    if not np.isfinite(table.data).all():
        raise ValueError("a feature is not a finite number")
    if not all(label.is_integer() for row in labels for label in row):
        raise ValueError("a label is not a whole number")
    table.resize(table.shape[0], MAX_FEATURES + 1)
    return sparse.csr_array(table), labels
