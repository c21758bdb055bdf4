"""Whitening: the reduction for views that need no help from the others."""

import torch
from torch import Tensor

from neuromvica.core.products import outer_product
from neuromvica.core.reduction import Reduction
from neuromvica.core.summary import Summary


class Principal:
    """Each view's principal components, and its (views,) `ranks`. `views` picks some."""

    def __init__(self, summary: Summary, present: Tensor, views: slice = slice(None)) -> None:
        self.data = summary.data[views]
        exact = self.data.double()
        values, vectors = torch.linalg.eigh(exact if summary.is_gram else outer_product(exact.mT))
        values, self.vectors = values.flip(-1), vectors.flip(-1)
        # Rounding to float32 came after the products in a Gram matrix, and before them otherwise.
        real = values > values[:, :1] * (1e-5 if summary.is_gram else 1e-12)
        gains = torch.where(real, 1 / values if summary.is_gram else values.rsqrt(), 0)
        self.gains, self.ranks = (
            gains[:, None] * present[views].sum(1, keepdim=True).sqrt(),
            real.sum(1),
        )

    def whiten(self, width: int) -> Reduction:
        """Keep `width` components a view. Those past a view's rank are zero."""
        coefficients = self.vectors[..., :width] * self.gains[..., :width]
        coefficients = torch.nn.functional.pad(coefficients, (0, width - coefficients.shape[-1]))
        outputs = self.data.double() @ coefficients
        return Reduction(outputs.to(self.data.dtype), None, coefficients.to(self.data.dtype))
