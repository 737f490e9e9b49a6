"""Layers that hold one set of weights for each member. They map `[rows, members, width]`."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from oplbench.algorithms.packed.features import FeatureTable, Inputs
from oplbench.algorithms.packed.logs import Batch, PackedLogs
from oplbench.datasets.actions import MultiLabel
from oplbench.datasets.arrays import Array, as_tensor
from oplbench.datasets.log import BanditLog, LogKind

_ACTIVATIONS_AT_ONCE = 1 << 20


class _Affine(nn.Module):
    """Weights drawn as `nn.Linear` draws them, from the stream of each seed and `purpose`."""

    def __init__(self, logs: PackedLogs, inputs: int, outputs: int, purpose: str) -> None:
        super().__init__()
        streams, bound = logs.random_streams("weights", purpose), inputs**-0.5

        def draw(*shape: int) -> nn.Parameter:
            return nn.Parameter(logs.per_member([r.uniform(-bound, bound, shape) for r in streams]))

        self.weight = draw(outputs, inputs)
        self.bias = draw(outputs, 1)


class Dense(_Affine):
    """A fully connected layer."""

    def forward(self, values: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, self.weight, values.permute(1, 2, 0)).permute(2, 0, 1)


class ContextLayer(_Affine):
    """A fully connected layer on a batch's features, dense or sparse.

    The members of one log read the same rows, so they share one matrix product.
    """

    def __init__(self, logs: PackedLogs, outputs: int, purpose: str, *, standardize: bool) -> None:
        super().__init__(logs, logs._table.width, outputs, purpose)
        self._moments = logs._moments if standardize else None

    def forward(self, batch: Batch | Inputs) -> Tensor:
        inputs = batch._inputs if isinstance(batch, Batch) else batch
        members, outputs, width = self.weight.shape
        weight, bias = self.weight.view(len(inputs), -1, width), self.bias.view(len(inputs), -1, 1)
        if isinstance(inputs, Tensor):
            inputs = inputs.to(weight.dtype)
            if self._moments:
                mean, scale = self._moments
                inputs = (inputs - mean).mul_(scale)
            values = torch.baddbmm(bias, weight, inputs.mT)
        else:
            products = [
                torch.sparse.mm(x.to(w), w.T).T for x, w in zip(inputs, weight, strict=True)
            ]
            values = torch.stack(products) + bias
        return values.view(members, outputs, -1).permute(2, 0, 1)


class PolicyNetwork(nn.Module):
    """A linear policy, or with `hidden` layers a ReLU network. It returns logits.

    A linear policy starts at zero, as POEM's does. A network starts near the logged actions'
    frequencies, because from a uniform start it can run off to actions that were never logged.
    """

    def __init__(self, logs: PackedLogs, hidden: Sequence[int], *, standardize: bool) -> None:
        super().__init__()
        widths = [*hidden, logs.space.size]
        self._logs, self._widest = len(logs.each), logs.members * max(widths)
        self.first = ContextLayer(logs, widths[0], "policy 0", standardize=standardize)
        rest = [Dense(logs, *pair, f"policy {i}") for i, pair in enumerate(pairwise(widths), 1)]
        self.rest = nn.ModuleList(rest)
        with torch.no_grad():
            if rest:
                rest[-1].bias[..., 0] = logs.per_member([_marginal_logits(x) for x in logs.each])
            else:
                self.first.weight.zero_()
                self.first.bias.zero_()

    def forward(self, batch: Batch | Inputs) -> Tensor:
        values: Tensor = self.first(batch)
        for layer in self.rest:
            values = layer(values.relu())
        return values

    @torch.no_grad()
    def predict(self, table: FeatureTable, index: Tensor | None = None) -> Tensor:
        """Logits for all rows or for a `[logs, rows]` index, in chunks of bounded memory."""
        if index is None:
            index = torch.arange(table.n_rows, device=table.device).expand(self._logs, -1)
        gathered = 0 if table.sparse else len(index) * table.width
        rows = max(64, _ACTIVATIONS_AT_ONCE // max(self._widest, gathered))
        chunks = [self(table.take(part)).permute(1, 2, 0) for part in index.split(rows, dim=1)]
        return torch.cat(chunks, dim=2).permute(2, 0, 1)


def count_weights(log: LogKind, settings: Mapping[str, Any]) -> int:
    widths = [log.n_features, *settings.get("hidden", []), log.space.size]
    return sum((inputs + 1) * outputs for inputs, outputs in pairwise(widths))


def _marginal_logits(log: BanditLog) -> Array:
    """The logits of the logged actions' frequencies, with one pseudo-count for each outcome."""
    if isinstance(log.space, MultiLabel):
        frequency = (log.action.sum(0) + 1) / (len(log) + 2)
    else:
        counts = np.bincount(log.action, minlength=log.space.size) + 1
        frequency = counts / counts.sum()
    return log.space.logits(as_tensor(frequency)).numpy()
