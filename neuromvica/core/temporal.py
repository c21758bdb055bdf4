"""Permutation-contrastive learning: one series, whose views are x(t) and x(t - 1)."""

from typing import Any

import torch
from torch import Tensor

from neuromvica.core.diagnostics import identified
from neuromvica.core.model import Coder
from neuromvica.core.moments import regress
from neuromvica.core.pairing import Pairing
from neuromvica.core.principal import Principal
from neuromvica.core.settings import Progress, RankError, Settings
from neuromvica.core.solution import solve
from neuromvica.core.splits import Clock, memory
from neuromvica.core.stream import Stream
from neuromvica.core.summary import summarise


@torch.no_grad()
def fit_series(
    values: Tensor,
    deviations: Tensor,
    rows: Tensor,
    follows: Tensor,
    runs: Tensor,
    settings: Settings,
    progress: Progress,
) -> tuple[Coder, dict[str, Any]]:
    """Fit standardised (time, features) `values` and their deviations, as in a `Block`.

    The (time,) masks mark the `rows` that are present, and each that `follows` another in its run.
    Returns the coder, on the CPU, and a JSON record. The most predictable component comes first.
    """
    present = rows[:, None].to(values)
    summary = summarise([Stream.of(values, present)], present[None])
    principal = Principal(summary, present[None])
    rank = int(principal.ranks[0])
    k = settings.n_components or min(rank, settings.max_components)
    if not 0 < k <= rank:
        raise RankError(rank)
    reduction = principal.whiten(k)
    white = reduction.outputs
    both = follows.to(values)[:, None].expand(2, -1, -1)
    pairing = Pairing([torch.cat([white, white.roll(1, 1)])], both, tied=True, one_encoder=True)
    # Successive pairs have a sample in common, so they are dependent whatever the series.
    clock = Clock(runs, follows, max(memory(white), 1))
    solution = solve(lambda _: pairing, clock, settings, progress)

    encoders = pairing.standardise(solution.encoders, follows.nonzero()[:, 0])
    samples, sparse = clock.thin(follows, 5000)
    outputs = pairing.outputs(encoders, samples)
    order = pairing.information(outputs, samples, 0)[1].argsort(descending=True)
    turn = torch.eye(k).to(white)[None, :, order]
    encoder = pairing.follow(encoders, turn, torch.zeros_like(white[:, :1]))[0]
    filters = reduction.filters(summary, 0, reduction.sample_weights(summary, 0).T @ values)
    coder = Coder(
        torch.where(deviations[:, None] > 0, filters / deviations[:, None], 0).cpu(),
        (regress(white[0], values) * deviations).cpu(),
        deviations.cpu(),
        encoder.to(torch.device("cpu")),
        outputs[0][:, order].cpu(),
    )
    told_apart = identified(outputs[..., order], both[:, samples], sparse)
    return coder, {**solution.record, "identified": told_apart.tolist()}
