"""Large matrix products, sorts and buffers, for which no gradient is needed.

On the CPU, numpy's sort is vectorised, and its BLAS has a symmetric product and, on processors that
are not Intel's, is two to three times as fast as torch's. Products go to it only in jobs of one
thread: otherwise the two libraries' waiting threads fight for the cores.
"""

import numpy as np
import torch
from torch import Tensor

_LARGE = 2**22  # multiplications, below which the call costs more than it saves
_BLOCK = 256


def product(left: Tensor, right: Tensor) -> Tensor:
    """``left @ right``."""
    if _for_numpy(left) and left.numel() * right.shape[-1] >= _LARGE:
        return torch.from_numpy(left.numpy() @ right.numpy())
    return left @ right


def large_zeros(like: Tensor, *shape: int) -> Tensor:
    """`new_zeros`. numpy asks for huge pages, which the system clears many times faster."""
    if like.device.type != "cpu":
        return like.new_zeros(shape)
    return torch.from_numpy(np.zeros(shape, like.numpy().dtype))


def chunk_size(like: Tensor) -> int:
    """How many values to work on at once: those that fit a CPU's cache, or keep a GPU busy."""
    return 2**19 if like.device.type == "cpu" else 2**25


def argsort(values: Tensor) -> Tensor:
    """The order along the last dimension, with equal values in any order."""
    if values.device.type != "cpu":
        return values.argsort()
    return torch.from_numpy(values.contiguous().numpy().argsort())


def outer_product(rows: Tensor) -> Tensor:
    """``rows @ rows.T``, for about half of the work because it is symmetric."""
    if _for_numpy(rows) or rows.shape[-2] <= _BLOCK:
        return product(rows, rows.mT)
    top, bottom = rows.tensor_split(2, dim=-2)
    corner = bottom @ top.mT
    upper = torch.cat([outer_product(top), corner.mT], -1)
    return torch.cat([upper, torch.cat([corner, outer_product(bottom)], -1)], -2)


def _for_numpy(values: Tensor) -> bool:
    return values.device.type == "cpu" and torch.get_num_threads() == 1
