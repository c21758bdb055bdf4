"""Large matrix products and sorts, for which no gradient is needed.

On the CPU they go to numpy. Its sort is vectorised, and its BLAS has a symmetric product and, on
processors that are not Intel's, is two to three times as fast as torch's.
"""

import torch
from torch import Tensor

_LARGE = 2**22  # multiplications, below which the call costs more than it saves


def product(left: Tensor, right: Tensor) -> Tensor:
    """``left @ right``."""
    if left.device.type != "cpu" or left.numel() * right.shape[-1] < _LARGE:
        return left @ right
    return torch.from_numpy(left.numpy() @ right.numpy())


def chunk_size(like: Tensor) -> int:
    """How many values to work on at once: those that fit a CPU's cache, or keep a GPU busy."""
    return 2**19 if like.device.type == "cpu" else 2**25


def argsort(values: Tensor) -> Tensor:
    """The order along the last dimension, with equal values in any order."""
    if values.device.type != "cpu":
        return values.argsort()
    return torch.from_numpy(values.contiguous().numpy().argsort())


def outer_product(rows: Tensor) -> Tensor:
    """``rows @ rows.T``."""
    return product(rows, rows.mT)
