"""A prior for stage B: the group's maps are independent of each other too.

A few hundred independent samples of nearly Gaussian haemodynamic signal leave the rotation of the
components almost free. Their maps are far from Gaussian, and settle it. Independence has many
optima of nearly equal worth, so the prior also leans to the most compact maps. Stage B drops the
prior where the time courses clearly call for another rotation.
"""

import torch
from torch import Tensor

from neuromvica.core.comon import jacobi_rotation
from neuromvica.core.density import Density
from neuromvica.core.information import negentropy
from neuromvica.core.moments import TINY, inverse_root
from neuromvica.core.varimax import compact_axes

_FIRMNESS = 100.0  # one over the variance, in radians, of the components around the compact ones


class MapPrior:
    """The cost of (features, k) maps, as a function of the (k, k) matrix that unmixes time courses.

    `weight` makes it a cost per sample, given `n_independent` samples in time. `shared` is the
    covariance of the white views' mean, and `anchor` the matrix of the most compact maps, if any.
    """

    def __init__(self, maps: Tensor, shared: Tensor, n_independent: float) -> None:
        self.maps = maps - maps.mean(0)
        self.weight, self.density = len(maps) / n_independent, Density.gaussian(maps)
        self.anchor = compact_axes(self.maps, shared)
        self.pull = 0.0 if self.anchor is None else _FIRMNESS / n_independent

    def rotation(self) -> Tensor:
        """A start: the rotation that makes the whitened maps least Gaussian."""
        white = self.maps @ inverse_root(self.maps.T @ self.maps / len(self.maps))
        return jacobi_rotation(white[None], max_sweeps=20, tolerance=0.01)[0]

    def negentropy(self, matrix: Tensor) -> Tensor:
        """The maps' weighted departure from Gaussians."""
        maps = self._unmixed(matrix)[None]
        return self.weight * negentropy(maps, torch.ones_like(maps[..., :1])).sum()

    def adapt(self, matrix: Tensor) -> None:
        """Refit the maps' densities."""
        self.density = Density.fit(self._unmixed(matrix), len(self.maps))

    def cost(self, matrix: Tensor) -> Tensor:
        """The maps' weighted negative log likelihood."""
        maps = self._unmixed(matrix)
        spread = (maps.square().mean(0) + TINY).log().sum() / 2
        cost = self.weight * (spread + self.density.cost(maps) + torch.linalg.slogdet(matrix)[1])
        if self.anchor is None:
            return cost
        turn = torch.linalg.solve(self.anchor, matrix).square()
        return cost + self.pull / 2 * (1 - turn.diagonal() / turn.sum(0)).sum()

    def curvature(self, matrix: Tensor) -> tuple[Tensor, float]:
        """What the cost adds to the two parts of each 2-by-2 block of the Hessian."""
        variance = self._unmixed(matrix).square().mean(0) + TINY
        own = self.weight * (self.density.curvature / variance)[:, None] * variance
        return own + self.pull, self.weight

    def _unmixed(self, matrix: Tensor) -> Tensor:
        return torch.linalg.solve(matrix, self.maps.T).T
