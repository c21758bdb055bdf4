"""Ridge regression of targets on each view's own data, for all views at once."""

from collections.abc import Callable

import torch
from torch import Tensor

from neuromvica.core.products import outer_product
from neuromvica.core.summary import Summary

Solver = Callable[[Tensor], Tensor]
_ISOTROPIC = 0.3  # the plain ridge that remains in a penalty shaped like the pooled covariance


class Ridge:
    """Regressions on the training samples marked by `train`, (views, time, 1).

    Coefficients weight features, or samples if the summary holds Gram matrices. Either way,
    ``summary.data @ coefficients`` is the prediction at every sample.
    """

    def __init__(self, summary: Summary, train: Tensor) -> None:
        self.summary = summary
        self.counts = train.sum(1, keepdim=True).clamp_min(1)
        self.rows = train[..., 0].any(0).nonzero()[:, 0]
        kept = train[:, self.rows]
        system = summary.data[:, self.rows].mul_(kept)
        system = (
            system[..., self.rows].mul_(kept.mT) if summary.is_gram else outer_product(system.mT)
        )
        self.system = system.div_(self.counts)
        # With all samples this is the mean of the nonzero eigenvalues, so that one penalty suits
        # any width. With fewer it rises, as one prior would, so that a fold's choice carries over.
        self.unit = summary.widths[:, None, None].clamp_min(train.shape[1]) / self.counts

    def pooled(self) -> Tensor:
        """The mean of the views' feature covariances."""
        return (self.system * self.counts).sum(0) / self.counts.sum()

    def solver(self, penalty: float, pooled: bool) -> Solver:
        """Factorise once, and return the map from targets, zero off `train`, to coefficients."""
        data = self.summary.data
        shape = torch.eye(self.system.shape[-1], dtype=data.dtype, device=data.device)
        if pooled and not (self.summary.is_gram or self.summary.on_own_axes):
            shape = (self.pooled() + _ISOTROPIC * shape) / (1 + _ISOTROPIC)
        factor = torch.linalg.cholesky(torch.addcmul(self.system, penalty * self.unit, shape))

        def solve(targets: Tensor) -> Tensor:
            targets = targets / self.counts
            if not self.summary.is_gram:
                return torch.cholesky_solve((targets.mT @ data).mT, factor)
            weights = torch.cholesky_solve(targets[:, self.rows], factor)
            return torch.zeros_like(targets).index_copy_(1, self.rows, weights)

        return solve
