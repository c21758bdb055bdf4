"""The filter that all views have in common: the most between-view for its within-view variance."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from neuromvica.core.krylov import SPARE, block_krylov, leading, noise
from neuromvica.core.moments import centre
from neuromvica.core.products import outer_product, product
from neuromvica.core.ridge import Ridge, through

_CHUNK = 2**22
_DEPTH, _ERROR = 6, 0.01


class Common:
    """The eigenproblem on the samples in `train`, solved once for all penalties.

    See `Ridge` for the shapes. `scores` are the views on their common basis.
    """

    def __init__(self, scores: Tensor, train: Tensor, ridge: Ridge) -> None:
        self.scores, self.count = scores, train.sum((0, 2, 3))[:, None, None]
        self.scarcity = train[:, 0].numel() / self.count
        if scores is ridge.summary.data:
            within = ridge.pooled
        else:
            within = torch.stack([_products(scores, mask) for mask in train.unbind(1)]) / self.count
        total = scores.new_zeros(train.shape[1], *scores.shape[1:])
        for view, mask in zip(scores, train, strict=True):
            total.addcmul_(view, mask)
        between = outer_product(centre(total, train.amax(0)).mT) / self.count - within
        variances, self.axes = torch.linalg.eigh(within)
        self.variances = variances.clamp_min(0)[:, None]
        self.between = product(product(self.axes.mT, between), self.axes)
        self._converges = True  # as block Krylov iteration does, where k directions stand out
        self._filters: dict[tuple[float, int, bool], Tensor] = {}

    def filters(self, penalties: Sequence[float], k: int, rough: bool) -> Tensor:
        """(fits, directions, k) filters, the best first. `rough` ones are only compared."""
        if new := [x for x in dict.fromkeys(penalties) if (x, k, rough) not in self._filters]:
            gains = self._gains(new)
            whitened = gains.mT * self.between * gains
            vectors = self._roughly_leading(whitened, k) if rough else leading(whitened)
            found = self.axes @ (gains.mT * vectors[..., :k])
            self._filters.update(((x, k, rough), own) for x, own in zip(new, found, strict=True))
        return torch.cat([self._filters[penalty, k, rough] for penalty in penalties])

    def regress(self, penalties: Sequence[float], targets: Tensor) -> Tensor:
        """(fits, directions, k) ridge regression of targets on all views at once."""
        crosses = through(self.scores.mT, targets).sum(0).unflatten(0, (len(penalties), -1))
        gains = self._gains(penalties).mT.square() / self.count
        return (self.axes @ (gains * (self.axes.mT @ crosses))).flatten(0, 1)

    def apply(self, filters: Tensor) -> Tensor:
        """(views, fits, time, k) the views through (fits, directions, k) filters."""
        return through(self.scores, filters[None])

    def _roughly_leading(self, symmetric: Tensor, k: int) -> Tensor:
        size = symmetric.shape[-1]
        if self._converges and 3 * _DEPTH * (k + SPARE) < size:
            start = symmetric @ noise(0, size, k, symmetric)
            vectors = block_krylov(partial(product, symmetric), start, _DEPTH)[..., :k]
            images = symmetric @ vectors
            errors = images - vectors * (vectors * images).sum(-2, keepdim=True)
            self._converges = bool((errors.norm(dim=-2) < _ERROR * images.norm(dim=-2)).all())
            if self._converges:
                return vectors
        return leading(symmetric)

    def _gains(self, penalties: Sequence[float]) -> Tensor:
        """(penalties, folds, 1, directions) what whitens the ridged covariance on its axes."""
        # Weak directions are the rough ones in space, and are penalised more than strong ones.
        typical = self.variances.mean(-1, keepdim=True)
        ridge = self.scarcity * typical**2 / (self.variances + 1e-3 * typical)
        return (self.variances + ridge * ridge.new_tensor(penalties).view(-1, 1, 1, 1)).rsqrt()


def _products(scores: Tensor, train: Tensor) -> Tensor:
    """(directions, directions) products summed over the (views, time, 1) training samples."""
    rows, flat = train.flatten().nonzero()[:, 0], scores.flatten(0, 1)
    parts = rows.split(_CHUNK // flat.shape[1])
    total = outer_product(flat.index_select(0, parts[0]).T)
    for part in parts[1:]:
        total += outer_product(flat.index_select(0, part).T)
    return total
