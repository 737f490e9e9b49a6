"""Feature rows on a device, gathered once for each log of a pack."""

import numpy as np
import torch
from torch import Tensor

from oplbench.datasets.arrays import Array, Features, as_tensor

Inputs = Tensor | list[Tensor]
"""Dense `[logs, rows, features]`, or a sparse `[rows, features]` matrix for each log."""


class FeatureTable:
    def __init__(self, features: Features, device: torch.device) -> None:
        self.device = device
        self.n_rows, self.width = features.shape
        self.sparse = not isinstance(features, np.ndarray)
        self._features = features if self.sparse else as_tensor(features, device)

    def take(self, index: Tensor) -> Inputs:
        """The rows that a `[logs, rows]` index picks."""
        if isinstance(self._features, Tensor):
            return self._features.index_select(0, index.flatten()).view(*index.shape, -1)
        return [self._take_sparse(rows) for rows in index.cpu().numpy()]

    def _take_sparse(self, index: Array) -> Tensor:
        rows = self._features[index].tocoo()  # type: ignore[union-attr]
        coordinates = torch.from_numpy(np.stack(rows.coords).astype(np.int64))
        # `as_features` has sorted the entries and merged duplicates.
        with torch.sparse.check_sparse_tensor_invariants(False):
            return torch.sparse_coo_tensor(
                coordinates, rows.data, rows.shape, device=self.device, is_coalesced=True
            )
