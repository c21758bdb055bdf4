"""Stage A: reduce each view to k dimensions, by a common filter plus the view's own correction."""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from neuromvica.core.moments import (
    centre,
    mean_of_others,
    paired,
    regress,
    whiten_in_order,
)
from neuromvica.core.products import outer_product
from neuromvica.core.ridge import Ridge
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
    """Fits reductions on the (time,) samples in `train`, reusing what penalties do not change."""

    def __init__(self, summary: Summary, present: Tensor, train: Tensor, seed: int) -> None:
        self.summary, self.seed = summary, seed
        self.train = paired(present) * train[:, None]
        self.ridge = Ridge(summary, self.train)
        self._common_filters: dict[float, Tensor] = {}
        self._starts: dict[int, Tensor] = {}

    def fit(self, penalties: Penalties, k: int, alternations: int = FINE) -> Reduction:
        """Alternately regress each view on the whitened mean of the others."""
        data, train = self.summary.data, self.train
        common = scores = None
        if penalties.common is None:
            outputs = self._unpooled_start(k)
        else:
            common = self._common_filter(penalties.common)[:, :k]
            outputs = scores = self._common_scores @ common
        if math.isinf(penalties.individual):
            return Reduction(outputs, common, data.new_zeros(len(data), data.shape[-1], k))

        solve = self.ridge.solver(penalties.individual, pooled=common is not None)
        last, own = None, outputs.new_zeros(())
        # Few views swap their estimates back and forth, and momentum would make that grow.
        momentum = (train.sum() / train.amax(0).sum() / 4 - 0.5).clamp(0, _MOMENTUM)
        for done in range(alternations):
            # Whitened in order and per view, or weak dimensions drift into copies of strong ones.
            targets = whiten_in_order(mean_of_others(centre(outputs, train), train), train)
            last, before = targets, last
            if before is not None:
                targets = whiten_in_order(targets + momentum * (targets - before), train)
            if scores is None:
                individual = solve(targets)
                outputs = data @ individual
            else:
                if done >= ROUGH and penalties.common is not None:
                    common = self._common_fit(penalties.common, targets - own)
                    scores = self._common_scores @ common
                design = centre(scores, train)
                gains = regress(design.flatten(0, 1), (targets - own).flatten(0, 1))
                individual = solve(targets - design @ gains)
                own = data @ individual
                outputs = scores @ gains + own

        order = _leading(_between(centre(outputs, train)))
        common = None if common is None else common @ gains @ order
        return Reduction(outputs @ order, common, individual @ order)

    @property
    def _common_scores(self) -> Tensor:
        assert self.summary.common is not None
        return self.summary.common

    @cached_property
    def _common_problem(self) -> tuple[Tensor, Tensor, Tensor]:
        """Pooled within-view variances and axes, and the between-view covariance on those axes."""
        scores, train = self._common_scores, self.train
        if self.summary.basis is None:
            within = self.ridge.pooled()
        else:
            within = outer_product((scores * train).flatten(0, 1).T) / train.sum()
        total = centre((scores * train).sum(0), train.amax(0))
        variances, axes = torch.linalg.eigh(within)
        between = axes.T @ (outer_product(total.T) / train.sum() - within) @ axes
        return variances.clamp_min(0), axes, between

    def _common_filter(self, penalty: float) -> Tensor:
        """Filters in falling order of between-view over ridged within-view variance."""
        if penalty not in self._common_filters:
            variances, axes, between = self._common_problem
            # Weak directions are the rough ones in space, and are penalised more than strong ones.
            typical, scarcity = variances.mean(), self.train.numel() / self.train.sum()
            ridge = penalty * scarcity * typical**2 / (variances + 1e-3 * typical)
            gains = (variances + ridge).rsqrt()
            self._common_filters[penalty] = (
                axes * gains @ _leading(gains[:, None] * between * gains)
            )
        return self._common_filters[penalty]

    def _common_fit(self, penalty: float, targets: Tensor) -> Tensor:
        """Ridge regression on all views at once. The filters whiten the ridged covariance."""
        filters = self._common_filter(penalty)
        crosses = targets.flatten(0, 1).T @ self._common_scores.flatten(0, 1)
        return filters @ (crosses @ filters).T / self.train.sum()

    def _unpooled_start(self, k: int) -> Tensor:
        """Ridge multiset CCA: the time courses that the views' regressions reproduce best."""
        if k not in self._starts:
            solve = self.ridge.solver(1.0, pooled=False)

            def predict(courses: Tensor) -> Tensor:
                return centre(self.summary.data @ solve(centre(courses, self.train)), self.train)

            # Block Krylov iteration, since a time-by-time matrix may be too large to form.
            n_samples = self.train.shape[1]
            noise = torch.Generator().manual_seed(self.seed)
            block = torch.randn(n_samples, k + 4, generator=noise).to(self.train)
            block, basis, images = predict(block).sum(0), block[:, :0], block[:, :0]
            for _ in range(max(1, min(_KRYLOV_DEPTH, len(self.ridge.rows) // (k + 4)))):
                block = torch.linalg.qr(torch.cat([basis, block], 1))[0][:, basis.shape[1] :]
                basis, block = torch.cat([basis, block], 1), predict(block).sum(0)
                images = torch.cat([images, block], 1)
            self._starts[k] = predict(
                basis @ _leading((basis.T @ images).double())[:, :k].to(basis)
            )
        return self._starts[k]


def _between(outputs: Tensor) -> Tensor:
    total, stacked = outputs.sum(0), outputs.flatten(0, 1)
    return total.T @ total - stacked.T @ stacked


def _leading(symmetric: Tensor) -> Tensor:
    return torch.linalg.eigh(symmetric)[1].flip(-1)
