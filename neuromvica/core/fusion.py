"""Stage D's average: each view's component is its loading times the source, plus noise."""

from dataclasses import dataclass

import torch
from torch import Tensor

from neuromvica.core.moments import TINY, paired, standardise

_MIN_LOADING = 0.01


@dataclass(frozen=True)
class Fusion:
    """(views, 1, k) loadings of unit-variance components, and their weights in the average."""

    loadings: Tensor
    weights: Tensor

    @classmethod
    def fit(cls, correlations: Tensor, n_independent: Tensor) -> "Fusion":
        """Fit one factor to `pair_correlations`, from (views,) independent samples.

        Loadings are shrunk together by as much as chance would spread them. Two views get the
        same, as only their product is identified.
        """
        n_views = correlations.shape[-1]
        known = correlations.isfinite().double()
        table = correlations.nan_to_num().double()
        limit = (1 - 1 / n_independent.clamp_min(2)).sqrt().double()
        typical = (table.sum((1, 2)) / known.sum((1, 2))).clamp_min(_MIN_LOADING**2).sqrt()
        loadings = typical[:, None].expand(-1, n_views).minimum(limit)
        if n_views > 2:
            for done in range(1, 101):
                strength = (known @ loadings.square()[..., None])[..., 0] + TINY
                fitted = (table @ loadings[..., None])[..., 0] / strength
                last = loadings
                loadings = ((loadings + fitted) / 2).clamp_min(_MIN_LOADING).minimum(limit)
                if done % 5 == 0 and ((loadings - last).abs() < 1e-5 * (1 - loadings)).all():
                    break
            fisher = loadings.atanh()
            middle = fisher.mean(1, keepdim=True)
            chance = (1 + 1 / strength) / n_independent.clamp_min(1)
            real = (fisher.var(1, keepdim=True) - chance.mean(1, keepdim=True)).clamp_min(0)
            loadings = (middle + (fisher - middle) * real / (real + chance)).tanh()
        loadings = loadings.T[:, None]
        weights = loadings / (1 - loadings.square())
        return cls(loadings.to(correlations.dtype), weights.to(correlations.dtype))

    @classmethod
    def trusting_first(cls, correlations: Tensor) -> "Fusion":
        """Take the first view to be noiseless. The others then count only where it is missing."""
        loadings = correlations[:, 0].T[:, None].nan_to_num().clamp(_MIN_LOADING, 0.999)
        weights = loadings / (1 - loadings.square())
        loadings[0], weights[0] = 1, 1e9
        return cls(loadings, weights)

    def select(self, views: list[int]) -> "Fusion":
        """The fusion of some views alone."""
        return Fusion(self.loadings[views], self.weights[views])

    def extended(self, correlation: Tensor | None) -> "Fusion":
        """Add a view that has a (k,) correlation with the average, or else a typical one."""
        loadings = self.loadings.median(0).values
        if correlation is not None:
            precision = (self.weights * self.loadings).sum(0)
            loadings = (correlation * (1 + 1 / precision).sqrt()).clamp(_MIN_LOADING, 0.999)
        weights = loadings / (1 - loadings.square()).clamp_min(1e-3)
        return Fusion(
            torch.cat([self.loadings, loadings[None]]), torch.cat([self.weights, weights[None]])
        )

    def posterior_mean(self, outputs: Tensor, present: Tensor) -> Tensor:
        """(time, k) the best estimate of the sources. It shrinks where few views are present."""
        return (self.weights * outputs * present).sum(0) / (1 + self._precision(present))

    def residuals(self, outputs: Tensor, present: Tensor) -> Tensor:
        """(views, time, k) each view's own noise, in standard deviations of the source."""
        unbiased = (self.weights * outputs * present).sum(0) / (self._precision(present) + TINY)
        return (outputs / self.loadings - unbiased) * present

    def _precision(self, present: Tensor) -> Tensor:
        return present[..., 0].T @ (self.weights * self.loadings)[:, 0]


def pair_correlations(outputs: Tensor, present: Tensor) -> Tensor:
    """(k, views, views) correlations. They are NaN on the diagonal and where views barely meet."""
    present = paired(present).double()
    rows, seen = (
        standardise(outputs.double(), present).permute(2, 0, 1).contiguous(),
        present[..., 0],
    )
    power, counts = rows.square() @ seen.T, (seen @ seen.T).fill_diagonal_(0)
    correlations = rows @ rows.mT / (power * power.mT + TINY).sqrt()
    return correlations.masked_fill(counts < 3, torch.nan).to(outputs.dtype)
