"""What stage B minimises, where it starts, and how it steps."""

import torch
from torch import Tensor

from neuromvica.core.comon import jacobi_rotation
from neuromvica.core.curvature import MIN_CURVATURE, newton_step
from neuromvica.core.density import Density
from neuromvica.core.fusion import Fusion, pair_correlations
from neuromvica.core.information import negentropy
from neuromvica.core.likelihood import (
    NOISE_FLOOR,
    Shapes,
    diversity,
    initial_log_precision,
    levelling,
    negative_log_likelihood,
    precisions,
    residuals,
    weighted_mean,
)
from neuromvica.core.moments import (
    covariance,
    deviation,
    inverse_root,
)
from neuromvica.core.sparsity import MapPrior

_SAMPLE = 20_000  # values per component that the start and the noise density look at
_NON_GAUSSIAN = 1.03  # noise curvature above which a Gaussian noise model loses information

State = tuple[Tensor, Tensor]  # (views, k, k) unmixing matrices and (views, k) log precisions


class Objective:
    """The likelihood of whitened views, as a function of a `State`."""

    def __init__(
        self, white: Tensor, present: Tensor, memory: int, tied: bool, prior: MapPrior | None
    ) -> None:
        self.prior = prior
        self.white, self.present, self.memory, self.tied = white, present, memory, tied
        self.within = covariance(white, present)
        self.rows = white.mT.flatten(0, 1)
        self.share = present.mean(1)
        self.subset = slice(None, None, -(-present.numel() // (4 * _SAMPLE)))
        self.shapes = Shapes(Density.gaussian(white))

    def start(self) -> State:
        """Rotate the views onto each other, then all together by Comon's ICA or the prior."""
        white, present = self.white, self.present
        if self.prior and (anchor := self.prior.anchor) is not None:
            return anchor[None], initial_log_precision(white @ anchor, present)
        turns = torch.eye(white.shape[-1]).to(white)[None]
        aligned, mean = white, white.sum(0) / present.sum(0)
        for sweep in range(0 if self.tied else 5):
            left, _, right = torch.linalg.svd(
                white.mT @ (mean if sweep else white[self.share.argmax()])
            )
            turns = left @ right
            aligned = white @ turns
            mean = aligned.sum(0) / present.sum(0)
        # The residuals show the axes where the sources are Gaussian and the noise is not.
        sets = [mean[:: -(-len(mean) // _SAMPLE)]]
        noise = ((aligned - mean) * present).flatten(0, 1)
        if len(white) > 1:
            sets.append(noise[:: len(noise) // len(sets[0])][: len(sets[0])])
        stacked, floor = torch.stack(sets), NOISE_FLOOR * torch.eye(mean.shape[1]).to(mean)
        stacked = stacked @ inverse_root(stacked.mT @ stacked / stacked.shape[1] + floor)
        rotation = jacobi_rotation(stacked.float(), max_sweeps=6, tolerance=0.05)[0].double()
        if prior := self.prior:

            def interest(turn: Tensor) -> float:
                in_time = negentropy((mean @ turn)[None], present.amax(0, keepdim=True)).sum()
                return float(in_time + prior.negentropy(turn))

            rotation = max(rotation, prior.rotation(), key=interest)
        return turns @ rotation, initial_log_precision(aligned @ rotation, present)

    def adapt(self, state: State, first: bool) -> State:
        """Refit the densities. Non-Gaussian noise also sets the precisions, which then stay."""
        mean, noise_shape = self._mean(state)[0], None
        if len(self.white) > 1:
            noise = self._residuals(state, mean)
            density = Density.fit(noise, len(noise) / (1 + self.memory) * (1 - 1 / len(self.white)))
            if density.curvature.mean() > _NON_GAUSSIAN:
                state, noise_shape = self._match_moments(state[0]), density
                mean = self._mean(state)[0]
        self.shapes = Shapes(Density.fit(mean, len(mean) / (1 + self.memory)), noise_shape)
        if self.prior:
            self.prior.adapt(state[0][0])
        self.variance = mean.square().mean(0)
        self.levelling = 0.0 if first else levelling(state[1], len(mean) / (1 + self.memory))
        return state

    def move(self, state: State, step: Tensor) -> State:
        matrices, log_precision = state
        relative, shift = step.split([matrices.numel(), log_precision.numel()])
        # Free precisions would exploit the residuals' density, by making one view the whole mean.
        shift = shift.view_as(log_precision) * (self.shapes.noise is None)
        return torch.baddbmm(matrices, matrices, relative.view_as(matrices)), log_precision + shift

    def cost(self, state: State) -> Tensor:
        matrices, log_precision = state
        mean, weight = self._mean(state)
        power, precision = (self.within @ matrices * matrices).sum(1), precisions(log_precision)
        cost = negative_log_likelihood(
            mean, weight, power, precision, self.share, self.shapes.source
        )
        if self.shapes.noise:
            freedom = self.share.sum() - 1
            cost = cost + freedom * self.shapes.noise.cost(self._residuals(state, mean))
        cost = cost + self.levelling * diversity(log_precision).square().sum() / 2
        if self.prior:
            cost = cost + self.prior.cost(matrices[0])
        return cost - (self.share[:, 0] * torch.linalg.slogdet(matrices)[1]).sum()

    def precondition(self, state: State, gradient: Tensor) -> Tensor:
        matrices, log_precision = state
        relative, shift = gradient.split([matrices.numel(), log_precision.numel()])
        noise = 1 / precisions(log_precision)
        step = newton_step(
            relative.view_as(matrices),
            noise,
            self.share,
            self.variance,
            self.shapes,
            self.prior.curvature(matrices[0]) if self.prior else (0, 0),
        )
        weights = self.share / noise / (self.share / noise).sum(0)
        noise_curvature = self.share * ((1 - weights).square() + MIN_CURVATURE) / 2 + self.levelling
        return torch.cat([step.flatten(), shift / noise_curvature.flatten()])

    def _match_moments(self, matrices: Tensor) -> State:
        outputs, present = self.white[:, self.subset] @ matrices, self.present[:, self.subset]
        n_independent = present.sum((1, 2)) / (1 + self.memory)
        loadings = Fusion.fit(pair_correlations(outputs, present), n_independent).loadings
        noise = deviation(outputs, present) * (1 - loadings.square()).sqrt()
        if self.tied:
            return matrices, -2 * (noise[:, 0] + NOISE_FLOOR).log()
        gains = (
            loadings.mean(0)
            / loadings.clamp_min(0.2 * loadings.mean(0))
            / deviation(outputs, present)
        )
        return matrices * gains, -2 * (noise * gains + NOISE_FLOOR)[:, 0].log()

    def _mean(self, state: State) -> tuple[Tensor, Tensor]:
        precision = precisions(state[1])
        total = (state[0] * precision[:, None]).flatten(0, 1).T @ self.rows
        return weighted_mean(total.T, precision, self.present)

    def _residuals(self, state: State, mean: Tensor) -> Tensor:
        subset = self.subset
        return residuals(self.white[:, subset] @ state[0], mean[subset], self.present[:, subset])
