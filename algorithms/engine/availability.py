"""Keeping a policy to the actions that each row allows."""

import torch
from torch import Tensor

from oplbench.datasets.arrays import Array, as_tensor

BARRED_IN_TRAINING = -1e4
"""A barred action's logit. It is finite, so that no loss multiplies infinity by 0."""
_LEAST = -1e30


def restricted(logits: Tensor, available: Array | None, context: Array) -> Tensor:
    """`[rows, ..., actions]` logits. If all allowed actions had no chance, they share it evenly."""
    if available is None:
        return logits
    allowed = as_tensor(available[context], logits.device)
    allowed = allowed.view(len(allowed), *[1] * (logits.ndim - 2), -1)
    return logits.clamp(min=_LEAST).masked_fill(~allowed, -torch.inf)
