"""Ridge regression of targets on each view's own data, for all views and several fits at once.

Arrays are (views, fits, time, k). The fits are the folds with one penalty, then with the next.
"""

from collections.abc import Callable, Sequence
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from neuromvica.core.products import large_zeros, outer_product, product
from neuromvica.core.summary import Summary

Solver = Callable[[Tensor], Tensor]
_ISOTROPIC = 0.3  # the plain ridge that remains in a penalty shaped like the pooled covariance
_CHUNK = 2**21  # values of the views' data that are copied at once


def through(data: Tensor, coefficients: Tensor) -> Tensor:
    """Each view's (time, n) data times its (fits, n, k) coefficients, in one product for all fits.

    The result has time last in memory, which is the fastest for everything that follows.
    """
    rows = product(coefficients.mT.flatten(1, 2), data.mT)
    return rows.unflatten(1, (coefficients.shape[1], -1)).mT


class Ridge:
    """Regressions on the training samples marked by `train`, (views, folds, time, 1).

    Coefficients weight features, or samples if the summary holds Gram matrices. Either way,
    ``through(summary.data, coefficients)`` is the prediction at every sample.
    """

    def __init__(self, summary: Summary, train: Tensor) -> None:
        self.summary, self.counts = summary, train.sum(2, keepdim=True).clamp_min(1)
        # With all samples this is the mean of the nonzero eigenvalues, so that one penalty suits
        # any width. With fewer it rises, as one prior would, so that a fold's choice carries over.
        self.unit = summary.widths[:, None, None, None].clamp_min(train.shape[2]) / self.counts
        own = [mask.nonzero()[:, 0] for mask in train[..., 0].any(0)]
        # Fits with fewer samples are padded with some that count for nothing.
        self.rows = pad_sequence(own, batch_first=True)
        real = pad_sequence([torch.ones_like(rows) for rows in own], batch_first=True)
        self._real = real[..., None].to(train)
        self._kept = train.take_along_dim(self.rows[None, ..., None], 2) * self._real
        # A Gram matrix's blocks are cheap to copy out again, so they are not kept.
        self._covariances = None if summary.is_gram else self._systems()

    @cached_property
    def pooled(self) -> Tensor:
        """(folds, features, features) the mean of the views' covariances."""
        assert self._covariances is not None
        shares = (self.counts / self.counts.sum(0)).flatten(1)
        fits = zip(shares.T, self._covariances.unbind(1), strict=True)
        return torch.stack([(share @ own.flatten(1)).view_as(own[0]) for share, own in fits])

    def solver(self, penalties: Sequence[float], pooled: bool) -> Solver:
        """Factorise once, and return the map from targets, zero off `train`, to coefficients."""
        summary, data = self.summary, self.summary.data
        systems = self._systems() if self._covariances is None else self._covariances
        shape = torch.eye(systems.shape[-1], dtype=data.dtype, device=data.device)
        if pooled and not (summary.is_gram or summary.on_own_axes):
            shape = (self.pooled + _ISOTROPIC * shape) / (1 + _ISOTROPIC)
        ridges = self.unit[:, None] * data.new_tensor(penalties)[:, None, None, None]
        ridged = large_zeros(data, *ridges.shape[:3], *systems.shape[2:])
        # Symmetric, so its transpose is the same matrix in the order that LAPACK works in.
        factor = torch.addcmul(systems[:, None], ridges, shape, out=ridged).flatten(1, 2).mT
        torch.linalg.cholesky(factor, out=factor)
        counts, real, samples = (
            x.repeat(1, len(penalties), 1, 1)
            for x in (self.counts, self._real[None], self.rows[None, :, None])
        )

        def solve(targets: Tensor) -> Tensor:
            targets = targets / counts
            if not summary.is_gram:
                return _substitute(factor, through(data.mT, targets))
            rows = samples.expand(*targets.mT.shape[:-1], -1)
            weights = _substitute(factor, targets.mT.gather(-1, rows).mT * real)
            return torch.zeros_like(targets.mT).scatter_add_(-1, rows, weights.mT).mT

        return solve

    def _systems(self) -> Tensor:
        data, is_gram = self.summary.data, self.summary.is_gram
        size = self.rows.shape[1] if is_gram else data.shape[2]
        systems = large_zeros(data, len(data), len(self.rows), size, size)
        weights, step = self._kept / self.counts.sqrt(), max(1, _CHUNK // data[0].numel())
        for fit, rows in enumerate(self.rows):
            for views in (slice(start, start + step) for start in range(0, len(data), step)):
                part = data[views].index_select(1, rows).mul_(kept := weights[views, fit])
                if is_gram:
                    systems[views, fit] = part.gather(2, rows.expand(len(part), size, -1)) * kept.mT
                else:
                    systems[views, fit] = outer_product(part.mT)
        return systems


def _substitute(factor: Tensor, right: Tensor) -> Tensor:
    """`torch.cholesky_solve`, without its copy of the factor."""
    forward = torch.linalg.solve_triangular(factor, right, upper=False)
    return torch.linalg.solve_triangular(factor.mT, forward, upper=True)
