"""Stage A: reduce each view to k dimensions, by a common filter plus the view's own correction."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from neuromvica.core.common import Common
from neuromvica.core.krylov import SPARE, block_krylov, leading, noise
from neuromvica.core.moments import TINY, centre, covariance, mean_of_others, paired
from neuromvica.core.ridge import Ridge, through
from neuromvica.core.summary import Summary

ROUGH, FINE = 3, 8  # alternations, for comparing penalties and for a fit that is kept
_MOMENTUM = 0.7
_KRYLOV_DEPTH = 5


@dataclass(frozen=True)
class Penalties:
    """Ridge penalties, in units of the data's mean variance per direction.

    `common` is None for a fit without a common filter. An infinite `individual` leaves the common
    filter alone.
    """

    common: float | None
    individual: float


@dataclass(frozen=True)
class Reduction:
    """A fitted reduction.

    Attributes
    ----------
    outputs
        (views, time, k) the reduced views at every sample, the best shared direction first.
    common
        (directions, k) the common filter, if there is one.
    individual
        Each view's `Ridge` coefficients.
    """

    outputs: Tensor
    common: Tensor | None
    individual: Tensor

    def sample_weights(self, summary: Summary, index: int) -> Tensor:
        """(time, k) how a view's samples add up to its own filters. (time, 0) if they need not."""
        own = self.individual[index]
        if (weights := summary.weights(index)) is not None:
            return weights @ own
        return own if summary.is_gram else summary.data[index, :, :0]

    def filters(self, summary: Summary, index: int, projected: Tensor) -> Tensor:
        """One view's (features, k) filters, given its data `projected` on `sample_weights`."""
        filters = projected.T if len(projected) else self.individual[index, : projected.shape[1]]
        if self.common is None:
            return filters
        return filters + (summary.basis.expand(self.common) if summary.basis else self.common)


class Reducer:
    """Fits reductions on some (folds, time) masks of samples, reusing what penalties do not change.

    Folds and penalties are fitted together, as small products would leave a GPU idle. See `Ridge`
    for the shapes.
    """

    def __init__(self, summary: Summary, present: Tensor, trains: Tensor, seed: int) -> None:
        self.summary, self.seed = summary, seed
        self.train = paired(present)[:, None] * trains[..., None]
        self.ridge = Ridge(summary, self.train)
        self._starts: dict[int, Tensor] = {}

    def fit(
        self, penalties: Sequence[Penalties], k: int, alternations: int = FINE
    ) -> list[Reduction]:
        """Alternately regress each view on the whitened mean of the others.

        There is a result for each fold with the first penalties, then with the next. They must all
        agree in whether they have a common filter, and a correction.
        """
        data, train = self.summary.data, self.train.repeat(1, len(penalties), 1, 1)
        pooling = [x.common for x in penalties if x.common is not None]
        common = self._common.filters(pooling, k, alternations <= ROUGH) if pooling else None
        if common is None:
            outputs = self._unpooled_start(k).mT.repeat(1, len(penalties), 1, 1).mT
        else:
            scores = outputs = self._common.apply(common)
        if math.isinf(penalties[0].individual):
            none = data.new_zeros(()).expand(*outputs.shape[:2], data.shape[-1], k)
            return _reductions(outputs, common, none)

        solve = self.ridge.solver([x.individual for x in penalties], pooled=bool(pooling))
        last, own = None, outputs.new_zeros(())
        # Few views swap their estimates back and forth, and momentum would make that grow.
        crowd = train.sum((0, 2), keepdim=True) / train.amax(0).sum(1, keepdim=True)
        momentum = (crowd / 4 - 0.5).clamp(0, _MOMENTUM)
        for done in range(alternations):
            # Whitened in order and per view, or weak dimensions drift into copies of strong ones.
            targets = _whiten_in_order(mean_of_others(centre(outputs, train), train), train)
            last, before = targets, last
            if before is not None:
                targets = _whiten_in_order(before.lerp(targets, 1 + momentum), train)
            if common is None:
                individual = solve(targets)
                outputs = through(data, individual)
                continue
            if done >= ROUGH:
                common = self._common.regress(pooling, targets - own)
                scores = self._common.apply(common)
            design = centre(scores, train)
            gains = _tied_regression(design, targets - own)
            individual = solve(targets - _turn(design, gains))
            own = through(data, individual)
            outputs = _turn(scores, gains) + own

        centred = centre(outputs, train)
        total = centred.sum(0)
        order = leading(total.mT @ total - (centred.mT @ centred).sum(0))
        common = None if common is None else common @ gains @ order
        return _reductions(_turn(outputs, order), common, individual @ order)

    @cached_property
    def _common(self) -> Common:
        assert self.summary.common is not None
        return Common(self.summary.common, self.train, self.ridge)

    def _unpooled_start(self, k: int) -> Tensor:
        """Ridge multiset CCA: the time courses that the views' regressions reproduce best."""
        if k not in self._starts:
            solve, train = self.ridge.solver([1.0], pooled=False), self.train

            def predict(courses: Tensor) -> Tensor:
                return centre(through(self.summary.data, solve(centre(courses, train))), train)

            def times(courses: Tensor) -> Tensor:
                return predict(courses.mT.contiguous().mT).sum(0)

            depth = max(1, min(_KRYLOV_DEPTH, int(train.amax(0).sum(1).min()) // (k + SPARE)))
            courses = block_krylov(times, times(noise(self.seed, train.shape[2], k, train)), depth)
            self._starts[k] = predict(courses[..., :k])
        return self._starts[k]


def _reductions(outputs: Tensor, common: Tensor | None, individual: Tensor) -> list[Reduction]:
    return [
        Reduction(outputs[:, fit], None if common is None else common[fit], individual[:, fit])
        for fit in range(outputs.shape[1])
    ]


def _turn(values: Tensor, matrices: Tensor) -> Tensor:
    """``values @ matrices``, with time still last in memory."""
    return (matrices.mT @ values.mT).mT


def _whiten_in_order(values: Tensor, present: Tensor) -> Tensor:
    """Give each view's components unit variance, less what its earlier components explain."""
    centred = centre(values, present)
    within = covariance(centred, present).double()
    floor = (1e-5 * within.diagonal(0, -2, -1) + TINY**2).diag_embed()
    factor = torch.linalg.cholesky(within + floor, upper=True)
    return _turn(centred, factor.inverse().to(values.dtype))


def _tied_regression(design: Tensor, targets: Tensor) -> Tensor:
    """(fits, k, k) least-squares coefficients that are the same for all views."""
    gram, crosses = ((design.mT @ x).double().sum(0) for x in (design, targets))
    sizes = (gram.diagonal(0, 1, 2)[:, None] + TINY**2).rsqrt()
    inverse = torch.linalg.pinv(gram * sizes * sizes.mT, rtol=1e-6, hermitian=True)
    return (inverse * sizes * sizes.mT @ crosses).to(design.dtype)
