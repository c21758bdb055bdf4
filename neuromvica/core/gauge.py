"""Stage D's scalar maps, which undo each view's leftover distortion of each component.

The right maps make a component the source plus noise that does not depend on it. They are fitted by
the likelihood of the residuals from the mean, with the maps' log slopes. The residuals' density is
free, as a Gaussian one would bend the maps to make heavy-tailed noise look Gaussian.
"""

import torch
from torch import Tensor

from neuromvica.core import spline
from neuromvica.core.adam import Descent, Dice, zeros
from neuromvica.core.encoder import Encoder
from neuromvica.core.information import z_score
from neuromvica.core.moments import average, mean_of_others, paired, standardise

_STEPS, _BATCH, _DEPTH = 200, 512, 3
_Z_DISTORTED, _MIN_GAIN = 3.0, 0.2


def scalar_maps(outputs: Tensor, present: Tensor, seed: int, max_steps: int) -> Encoder:
    """Fit monotone maps to (views, time, k) components of about unit variance."""
    n_views, n_samples, k = outputs.shape
    present, bumps = paired(present), spline.bumps(outputs)
    bends, shifts = zeros(outputs, _DEPTH, n_views, k, len(bumps)), zeros(outputs, n_views, 1, k)
    shape = zeros(outputs, k, len(bumps))
    unit = torch.eye(k).to(outputs).expand(_DEPTH + 1, n_views, k, k)

    def maps() -> Encoder:
        return Encoder(unit, torch.zeros_like(unit[..., :1]), bends @ bumps / _DEPTH)

    def loss(rows: Tensor) -> Tensor:
        seen, current = present[:, rows], maps()
        values, log_slopes = current.encode_with_slopes(outputs[:, rows])
        values, count = (values + shifts) * seen, seen.sum(0).clamp_min(1)
        residuals = values - values.sum(0) / count
        scale = (average(residuals.square(), seen) + 1e-8).sqrt()
        gaussian, stretch = spline.bend(residuals / scale, shape @ bumps)
        costs = gaussian.square() / 2 + scale.log() - log_slopes - stretch
        # N views leave N - 1 free residuals.
        cost = (costs * seen * (1 - 1 / count)).mean() * k
        return cost + spline.roughness(current.log_slopes) / n_samples

    batches = Dice(seed, outputs.device).batches(min(_STEPS, max_steps), _BATCH, n_samples)
    Descent(loss, [([bends, shifts], 0.04), ([shape], 0.02)], [batches]).run()
    return maps()


def differently_distorted(outputs: Tensor, present: Tensor, memory: int) -> bool:
    """Whether views agree much better once each component has one distribution in all of them.

    Shared information cannot see this, as it ignores how single components are bent. Noise of one
    kind gives all views one distribution, however skewed, so that does not count as distortion.
    """
    present = paired(present)
    outputs, counts = standardise(outputs, present), present.sum(1, keepdim=True)
    ordered, order = outputs.masked_fill(present == 0, torch.inf).sort(1)
    length = outputs.shape[1]
    places = torch.arange(length, device=outputs.device)[:, None]
    quantiles = ordered.gather(1, (places * counts // length).long().expand_as(order))
    typical = quantiles.nan_to_num(posinf=0).mean(0).expand_as(outputs)
    ranks = (places * length // counts.clamp_min(1)).long().clamp_max(length - 1)
    alike = torch.empty_like(outputs).scatter_(1, order, typical.gather(1, ranks.expand_as(order)))
    before, after = (
        (x - mean_of_others(x, present)).square().sum((0, 2))
        for x in (outputs, standardise(alike, present))
    )
    # With almost no noise, ranking alone removes a large share of a tiny disagreement.
    needed = max(_MIN_GAIN * float(before.sum()), 0.02 * float(present.sum()) * outputs.shape[-1])
    return float((before - after).sum()) > needed and z_score(before - after, memory) > _Z_DISTORTED
