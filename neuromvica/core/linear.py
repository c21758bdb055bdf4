"""Stage B: linear unmixing by maximum likelihood."""

from dataclasses import dataclass

import torch
from torch import Tensor

from neuromvica.core.comon import jacobi_rotation
from neuromvica.core.curvature import MIN_CURVATURE, newton_step
from neuromvica.core.density import Density
from neuromvica.core.descent import minimise
from neuromvica.core.fusion import Fusion, pair_correlations
from neuromvica.core.information import gaussian_scores, pointwise_information
from neuromvica.core.likelihood import (
    NOISE_FLOOR,
    Shapes,
    initial_log_precision,
    negative_log_likelihood,
    precisions,
    residuals,
    weighted_mean,
)
from neuromvica.core.moments import (
    centre,
    covariance,
    deviation,
    inverse_root,
    leave_one_out_isc,
    mean_of_others,
    paired,
    spread_out,
    standardise,
)

_SAMPLE = 20_000  # values per component that the start and the noise density look at
_NON_GAUSSIAN = 1.03  # noise curvature above which a Gaussian noise model loses information
# Iterations, and tolerance in nats over all independent samples, in which 1 is a standard error.
# The densities adapt between rounds, as the components emerge.
_ROUNDS = ((15, 0.1), (25, 0.01), (1000, 0.002))

State = tuple[Tensor, Tensor]  # (views, k, k) unmixing matrices and (views, k) log precisions


@dataclass(frozen=True)
class Unmixing:
    """(views or 1, k, k) matrices from centred views to components, and how the search went."""

    matrices: Tensor
    iterations: int
    converged: bool


def unmix(
    views: Tensor, present: Tensor, memory: int, tied: bool, precise: bool = True
) -> Unmixing:
    """Unmix (views, time, k) views, whose samples are dependent if at most `memory` apart.

    `tied` views are already aligned, and get one matrix. Unless `precise`, the search ends early.
    """
    kept = present[..., 0].any(0)
    present = present[:, kept].double()
    views = centre(views[:, kept].double(), present)
    joint = _maximise(views, present, memory, tied, precise)
    if tied or len(views) == 1:
        return joint
    rows = spread_out(torch.arange(views.shape[1], device=views.device), 4000)
    sample, seen = views[:, rows], paired(present[:, rows])
    chance = (views.shape[-1] * (1 + memory) / views.shape[1]) ** 0.5
    signs = (sample @ joint.matrices).sign()
    if leave_one_out_isc(signs, seen).mean() > 0.05 + chance:
        return joint

    def nats(found: Unmixing) -> float:
        own = standardise(sample @ found.matrices, seen)
        return float(pointwise_information(own, mean_of_others(own, seen), seen).sum())

    return max(joint, _unmix_apart(views, present, memory, precise), key=nats)


def _maximise(views: Tensor, present: Tensor, memory: int, tied: bool, precise: bool) -> Unmixing:
    within = covariance(views, present)
    whitening = inverse_root(within.mean(0, keepdim=True) if tied else within)
    problem = _Problem(views @ whitening, present, memory, tied)
    state, iterations = problem.start(), 0
    for budget, tolerance in _ROUNDS if precise else _ROUNDS[:2]:
        state = problem.adapt(state)
        state, spent, converged = minimise(
            state,
            torch.cat([part.flatten() for part in state]),
            problem.move,
            problem.cost,
            problem.precondition,
            budget,
            tolerance * (1 + memory) / views.shape[1],
        )
        iterations += spent
    return Unmixing(whitening @ state[0], iterations, converged)


def _unmix_apart(views: Tensor, present: Tensor, memory: int, precise: bool) -> Unmixing:
    """For uncorrelated views: unmix each alone, and pair the components that swell together."""
    alone = [
        unmix(x[None], p[None], memory, True, precise) for x, p in zip(views, present, strict=True)
    ]
    matrices = torch.cat([found.matrices for found in alone])
    sizes = gaussian_scores((views @ matrices).abs(), present)
    for matrix, table in zip(matrices, sizes[present.sum((1, 2)).argmax()].T @ sizes, strict=True):
        order = list(range(len(table)))
        for _ in range(len(table)):
            component, match = divmod(int(table.argmax()), len(table))
            order[component] = match
            table[component], table[:, match] = -torch.inf, -torch.inf
        matrix.copy_(matrix[:, order])
    return Unmixing(matrices, sum(f.iterations for f in alone), all(f.converged for f in alone))


class _Problem:
    """The likelihood of whitened views, as a function of a `State`."""

    def __init__(self, white: Tensor, present: Tensor, memory: int, tied: bool) -> None:
        self.white, self.present, self.memory, self.tied = white, present, memory, tied
        self.within = covariance(white, present)
        self.rows = white.mT.flatten(0, 1)
        self.share = present.mean(1)
        self.subset = slice(None, None, -(-present.numel() // (4 * _SAMPLE)))
        self.shapes = Shapes(Density.gaussian(white))

    def start(self) -> State:
        """Rotate the views onto each other, then all together by Comon's ICA."""
        white, present = self.white, self.present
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
        return turns @ rotation, initial_log_precision(aligned @ rotation, present)

    def adapt(self, state: State) -> State:
        """Refit the densities. Non-Gaussian noise also sets the precisions, which then stay."""
        mean, noise_shape = self._mean(state)[0], None
        if len(self.white) > 1:
            noise = self._residuals(state, mean)
            density = Density.fit(noise, len(noise) / (1 + self.memory) * (1 - 1 / len(self.white)))
            if density.curvature.mean() > _NON_GAUSSIAN:
                state, noise_shape = self._match_moments(state[0]), density
                mean = self._mean(state)[0]
        self.shapes = Shapes(Density.fit(mean, len(mean) / (1 + self.memory)), noise_shape)
        self.variance = mean.square().mean(0)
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
        return cost - (self.share[:, 0] * torch.linalg.slogdet(matrices)[1]).sum()

    def precondition(self, state: State, gradient: Tensor) -> Tensor:
        matrices, log_precision = state
        relative, shift = gradient.split([matrices.numel(), log_precision.numel()])
        noise = 1 / precisions(log_precision)
        step = newton_step(
            relative.view_as(matrices), noise, self.share, self.variance, self.shapes
        )
        weights = self.share / noise / (self.share / noise).sum(0)
        noise_curvature = self.share * ((1 - weights).square() + MIN_CURVATURE) / 2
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
