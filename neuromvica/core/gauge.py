"""Stage D's scalar maps, which undo each view's leftover distortion of each component.

The right maps make a component the source plus noise of constant variance. They are fitted by the
Gaussian likelihood of the residuals from the mean, with the maps' log slopes.
"""

import torch
from torch import Tensor

from neuromvica.core import spline
from neuromvica.core.encoder import Encoder
from neuromvica.core.flow import descend, zeros
from neuromvica.core.moments import average, paired

_STEPS, _BATCH = 150, 512


def scalar_maps(outputs: Tensor, present: Tensor, seed: int) -> Encoder:
    """Fit monotone maps to (views, time, k) components of about unit variance."""
    n_views, n_samples, k = outputs.shape
    present, bumps = paired(present), spline.bumps(outputs)
    bends, shifts = zeros(outputs, 1, n_views, k, len(bumps)), zeros(outputs, n_views, 1, k)
    unit = torch.eye(k).to(outputs).expand(2, n_views, k, k)
    random = torch.Generator().manual_seed(seed)

    def maps() -> Encoder:
        return Encoder(unit, torch.zeros_like(unit[..., :1]), bends @ bumps)

    def loss() -> Tensor:
        rows = torch.randint(n_samples, (_BATCH,), generator=random)
        seen = present[:, rows]
        values, slopes = maps().encode_with_slopes(outputs[:, rows])
        values, count = (values + shifts) * seen, seen.sum(0).clamp_min(1)
        power = average((values - values.sum(0) / count).square(), seen) + 1e-8
        # N views leave N - 1 free residuals.
        cost = ((power.log() / 2 - slopes.log()) * seen * (1 - 1 / count)).mean() * k
        return cost + spline.roughness(bends @ bumps) / n_samples

    descend(loss, [([bends, shifts], 0.02)], _STEPS)
    return maps()
