"""The views' sketches, stacked. Every fit and refit works on these alone."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from neuromvica.core.products import large_zeros, outer_product, product
from neuromvica.core.sketch import MAX_COMMON, Form, sketch
from neuromvica.core.stream import Stream

Sketch = Mapping[str, Any]  # both results of `sketch`, as tensors or as what numpy can read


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
    on_own_axes, sketches
        Whether `data` are scores, and the views' sketches if so.
    """

    data: Tensor
    is_gram: bool
    widths: Tensor
    common: Tensor | None
    basis: CommonBasis | None
    on_own_axes: bool = False
    sketches: Sequence[Sketch] = ()

    def weights(self, view: int) -> Tensor | None:
        """(time, directions) how a view's samples add up to its axes, if it has any."""
        scored = self.on_own_axes and "weights" in self.sketches[view]
        return _read(self.sketches, self.data.device, "weights", view) if scored else None

    def select(self, views: list[int]) -> "Summary":
        """The summary of some views, in rising order, without the way back to their features."""
        chosen = slice(None) if len(views) == len(self.data) else views
        data, common = self.data[chosen], self.common
        if common is not None:
            common = data if common is self.data else common[chosen]
        return Summary(
            data, self.is_gram, self.widths[chosen], common, self.basis, self.on_own_axes
        )


def summarise(views: Sequence[Stream], present: Tensor) -> Summary:
    """The exact summary of a few views that share no space."""
    form = Form.exact(present.shape[1], [len(view.columns) for view in views])
    return stack(views, [sketch(view, form, None)[0] for view in views], form, present, None)


def stack(
    views: Sequence[Stream],
    sketches: Sequence[Sketch],
    form: Form,
    present: Tensor,
    blocks: Tensor | None,
) -> Summary:
    """Join the views' sketches. `blocks` numbers the features of a space that they share, if any.

    Up to MAX_COMMON features are their own basis, and need no sums.
    """
    read = partial(_read, sketches, present.device)
    data = large_zeros(present, *present.shape[:2], form.size)
    for index, view in enumerate(views):
        if form.own(len(view.columns)).kind == "values" and not view.columns.all():
            data[index][:, np.flatnonzero(view.columns)] = read("data", index)
        else:
            own = read("data", index)
            data[index, :, : own.shape[1]] = own
    varying = torch.stack(
        [read("deviations", index).count_nonzero() for index in range(len(views))]
    )
    common, basis = None if blocks is None else data, None
    if blocks is not None and len(blocks) > MAX_COMMON:
        common, basis = _common_scores(partial(read, "sums"), blocks, present)
    scores = (True, sketches) if form.kind == "scores" else (False, ())
    return Summary(data, form.kind == "gram", varying.to(data), common, basis, *scores)


def _read(sketches: Sequence[Sketch], device: torch.device, name: str, index: int) -> Tensor:
    value = sketches[index][name]
    return value if isinstance(value, Tensor) else torch.from_numpy(np.asarray(value)).to(device)


def _common_scores(
    sums: Callable[[int], Tensor], blocks: Tensor, present: Tensor
) -> tuple[Tensor, CommonBasis]:
    weights = blocks.bincount().to(present.dtype).rsqrt()
    within = present.new_zeros(len(weights), len(weights))
    for index in range(len(present)):
        within += outer_product(sums(index))
    axes = torch.linalg.eigh(within * weights * weights[:, None])[1][:, -MAX_COMMON:].contiguous()
    scores = large_zeros(present, *present.shape[:2], axes.shape[1])
    for index in range(len(present)):
        scores[index] = product(sums(index).T, axes * weights[:, None])
    return scores, CommonBasis(blocks, weights[blocks], axes)
