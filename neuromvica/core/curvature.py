"""Newton steps for stage B, with the Hessian that holds once the components are independent.

Mixing component b into a in any view then interacts only with mixing b into a, or a into b, in any
other. That block is 2-by-2 per view plus rank two, so Woodbury's identity solves it at a cost
linear in the views.
"""

from torch import Tensor

from neuromvica.core.likelihood import Shapes

MIN_CURVATURE = 0.02


def newton_step(
    gradient: Tensor,
    noise: Tensor,
    share: Tensor,
    variance: Tensor,
    shapes: Shapes,
    prior: tuple[Tensor | float, float],
) -> Tensor:
    """Solve for a relative gradient: (views, k, k), or (1, k, k) where the views are tied.

    Parameters
    ----------
    noise, share
        (views, k) noise variances, and (views, 1) the fraction of the samples that each view has.
    variance
        (k,) the variance of the views' weighted mean.
    prior
        `MapPrior.curvature`, for tied views.
    """
    precision = share / noise
    total = precision.sum(0)
    weights = precision / total
    # With little noise, huge terms cancel below, so all variances must come from one model.
    signal = (variance - 1 / total).clamp_min(0)
    stiffness = shapes.noise.curvature if shapes.noise else 1.0
    softening = shapes.source.curvature / (signal + 1 / total) - stiffness * total
    # Index [view, b, a]: the share of b that is added to a.
    own = noise[..., None] * (softening * weights.square())[:, None]
    own = own + (signal + noise)[..., None] * (stiffness * precision)[:, None]
    coupling, together = share[..., None].expand_as(own), signal[:, None] * softening
    if len(gradient) == 1:
        return _apply(
            _invert(_lift(own.sum(0) + together + prior[0], coupling.sum(0) + prior[1])), gradient
        )

    inverse, along = _invert(_lift(own, coupling)), weights[:, None]
    step = _apply(inverse, gradient)
    # The rank-two part: all views turning together.
    bare = _invert(((along * inverse[0] * along).sum(0), (along * inverse[1] * along.mT).sum(0)))
    projected = (along * step).sum(0)
    wanted = _apply(_invert(_lift(bare[0] + together, bare[1])), _apply(bare, projected))
    return step + _apply(inverse, along * _apply(bare, wanted - projected))


Blocks = tuple[Tensor, Tensor]  # (d, c) stands for [[d_ab, c_ab], [c_ab, d_ba]] at every a and b


def _apply(blocks: Blocks, values: Tensor) -> Tensor:
    return blocks[0] * values + blocks[1] * values.mT


def _invert(blocks: Blocks) -> Blocks:
    diagonal, coupling = blocks
    determinant = diagonal * diagonal.mT - coupling.square()
    return diagonal.mT / determinant, -coupling / determinant


def _lift(diagonal: Tensor, coupling: Tensor) -> Blocks:
    """Raise each block's smaller eigenvalue to MIN_CURVATURE."""
    gap = ((diagonal - diagonal.mT).square() + 4 * coupling.square()).sqrt()
    return diagonal + (MIN_CURVATURE - (diagonal + diagonal.mT - gap) / 2).clamp_min(0), coupling
