"""Large matrix products, for which no gradient is needed.

On the CPU they go to numpy. Its BLAS has a symmetric product, and on processors that are not
Intel's it is also two to three times as fast as torch's.
"""

import torch
from torch import Tensor

_LARGE = 2**22  # multiplications, below which the call costs more than it saves


def product(left: Tensor, right: Tensor) -> Tensor:
    """``left @ right``."""
    if left.device.type != "cpu" or left.numel() * right.shape[-1] < _LARGE:
        return left @ right
    return torch.from_numpy(left.numpy() @ right.numpy())


def outer_product(rows: Tensor) -> Tensor:
    """``rows @ rows.T``."""
    return product(rows, rows.mT)
