"""The first read of the data: all that stage A needs of each view, whatever its width."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from neuromvica.core.moments import outer_product

MAX_BLOCKS = 1000
MAX_COMMON = 512  # directions that the common filter can use


@dataclass(frozen=True)
class CommonBasis:
    """A coarse basis of a feature space that all views share.

    Attributes
    ----------
    blocks, weights
        (features,) each feature's block, and one over the root of that block's size.
    axes
        (blocks, directions) the leading axes of the pooled within-view covariance.
    """

    blocks: Tensor
    weights: Tensor
    axes: Tensor

    def on_blocks(self, patterns: Tensor) -> Tensor:
        """Turn (directions, k) patterns into (blocks, k) means over each block."""
        return self.axes @ patterns * self.blocks.bincount().to(patterns.dtype).rsqrt()[:, None]

    def expand(self, filters: Tensor) -> Tensor:
        """Turn (directions, k) filters into (features, k) ones."""
        return (self.axes @ filters)[self.blocks] * self.weights[:, None]


@dataclass(frozen=True)
class Summary:
    """Stacked views, in whichever form is smaller.

    Attributes
    ----------
    data
        (views, time, features) padded with zeros, or (views, time, time) Gram matrices.
    is_gram
        Which of the two `data` is.
    widths
        (views,) the number of features that vary.
    common, basis
        (views, time, directions) scores on the common basis, or None without one. `basis` is None
        also where the scores are the features themselves.
    axes
        For each view, the (features, directions) axes that its `data` are scores on, if any.
    """

    data: Tensor
    is_gram: bool
    widths: Tensor
    common: Tensor | None
    basis: CommonBasis | None
    axes: Sequence[Tensor | None] = ()

    def select(self, views: list[int]) -> "Summary":
        """The summary of some views, in rising order."""
        if len(views) == len(self.data):
            return self
        data, common = self.data[views], self.common
        if common is not None:
            common = data if common is self.data else common[views]
        return Summary(data, self.is_gram, self.widths[views], common, self.basis)


def summary_width(n_samples: int, widths: Sequence[int]) -> int:
    """The last dimension of `Summary.data`."""
    return max(widths) if max(widths) <= max(n_samples, MAX_COMMON) else n_samples


def summarise(
    views: Iterable[Tensor], present: Tensor, widths: Sequence[int], positions: Tensor | None
) -> Summary:
    """Read standardised (time, features) views one at a time.

    `positions` holds the (features, dimensions) coordinates of a feature space that the views
    share, and is None if they share none.
    """
    n_views, n_samples, _ = present.shape
    size = summary_width(n_samples, widths)
    is_gram = size < max(widths)
    data = present.new_zeros(n_views, n_samples, size)
    blocks = None if positions is None or len(positions) <= MAX_COMMON else _blocks(positions)
    coarse = []
    for index, view in enumerate(views):
        if is_gram:
            data[index] = outer_product(view)
        else:
            data[index, :, : view.shape[1]] = view
        if blocks is not None:
            sums = view.new_zeros(n_samples, int(blocks.max()) + 1)
            coarse.append(sums.scatter_add_(1, blocks.expand_as(view), view))
    energy = data.diagonal(0, 1, 2).sum(1) if is_gram else data.square().sum((1, 2))
    varying = energy / present.sum((1, 2))
    if blocks is None:
        return Summary(data, is_gram, varying, None if positions is None else data, None)
    weights = blocks.bincount().to(data.dtype).rsqrt()
    scores = torch.stack(coarse).mul_(weights)
    axes = torch.linalg.eigh(outer_product(scores.flatten(0, 1).T))[1][:, -MAX_COMMON:]
    basis = CommonBasis(blocks, weights[blocks], axes)
    return Summary(data, is_gram, varying, scores @ axes, basis)


def _blocks(positions: Tensor) -> Tensor:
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
