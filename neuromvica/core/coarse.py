"""Coarse blocks of a feature space, on which the common filter is found."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool1d, embedding_bag

from neuromvica.core.products import product
from neuromvica.core.stream import Stream

MAX_BLOCKS = 1000
_SEEDS, _STRETCHES = 900, 150


def spatial_blocks(positions: Tensor) -> Tensor:
    """Number each feature by its cell in a grid with at most MAX_BLOCKS occupied cells."""
    count, dimensions = positions.shape
    if count <= MAX_BLOCKS:
        return torch.arange(count, device=positions.device)
    offsets = positions - positions.amin(0)
    side = float(offsets.max()) / MAX_BLOCKS
    strides = (MAX_BLOCKS + 2) ** torch.arange(dimensions, device=positions.device)
    while True:
        cells, blocks = ((offsets / side).long() * strides).sum(1).unique(return_inverse=True)
        if len(cells) <= MAX_BLOCKS:
            return blocks
        side *= max(len(cells) / MAX_BLOCKS, 1.05) ** (1 / dimensions)


def similar_blocks(views: Sequence[Stream]) -> Tensor:
    """Number features that have no coordinates, by which of some seed features each is most like.

    It uses only how features go together within a view, and so says nothing about what is shared.
    """
    height = min(_STRETCHES, len(views[0].rows))
    means = torch.cat(
        [view.gather(height, lambda x: adaptive_avg_pool1d(x.T, height).T)[0].T for view in views],
        dim=1,
    )
    seeds = torch.nn.functional.normalize(means[:: -(-len(means) // _SEEDS)])
    nearest = torch.cat([product(part, seeds.T).argmax(1) for part in means.split(4096)])
    return nearest.unique(return_inverse=True)[1]


def block_sums(values: Tensor, blocks: Tensor, count: int) -> Tensor:
    """(count, time) sums of (time, n) values over their (n,) blocks, in a fixed order."""
    ordered, order = blocks.sort(stable=True)
    starts = torch.searchsorted(ordered, torch.arange(count, device=blocks.device))
    return embedding_bag(order, values.T.contiguous(), starts, mode="sum")
