"""The leading eigenvectors of symmetric matrices that are too large to form or to decompose."""

from collections.abc import Callable

import torch
from torch import Tensor

SPARE = 4  # columns beyond those wanted, which speed the last of them


def leading(symmetric: Tensor) -> Tensor:
    """All eigenvectors, in falling order of their values."""
    return torch.linalg.eigh(symmetric)[1].flip(-1)


def block_krylov(times: Callable[[Tensor], Tensor], start: Tensor, depth: int) -> Tensor:
    """Approximate `leading`, given the matrices' product with a (..., size, width) block."""
    block, basis, images = start, start[..., :0], start[..., :0]
    for _ in range(depth):
        block = torch.linalg.qr(torch.cat([basis, block], -1))[0][..., basis.shape[-1] :]
        basis, block = torch.cat([basis, block], -1), times(block)
        images = torch.cat([images, block], -1)
    return basis @ leading((basis.mT @ images).double()).to(basis)


def noise(seed: int, size: int, k: int, like: Tensor) -> Tensor:
    """A (size, k + SPARE) start, which is the same on every device."""
    return torch.randn(size, k + SPARE, generator=torch.Generator().manual_seed(seed)).to(like)
