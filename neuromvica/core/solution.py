"""Stages B and C on reduced views: the part of a fit that every setting has in common."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from neuromvica.core.contrast import Trainer, Verdict
from neuromvica.core.encoder import Encoder
from neuromvica.core.gauge import differently_distorted
from neuromvica.core.pairing import Encoders, Pairing
from neuromvica.core.settings import Progress, Settings
from neuromvica.core.splits import Clock, Split

HOLDOUT_LIMIT = 4000


@dataclass(frozen=True)
class Solution:
    """Encoders for a pairing, and a JSON record of how they were found.

    `split` is the division of time that a nonlinear solution was trained and judged on. A linear
    solution has none, as it is fitted on all samples.
    """

    pairing: Pairing
    encoders: Encoders
    split: Split | None
    record: dict[str, Any]
    verdict: Verdict | None


def solve(
    pairing_on: Callable[[Tensor], Pairing], clock: Clock, settings: Settings, progress: Progress
) -> Solution:
    """Find linear or nonlinear encoders, whichever `settings` or held-out time prefers.

    `pairing_on` reduces the views, learning only from the samples in a (time,) mask.
    """
    record: dict[str, Any] = {}
    verdict = None
    if settings.mixing != "linear":
        split = clock.holdout(HOLDOUT_LIMIT)
        pairing = pairing_on(split.train)
        trainer = Trainer(pairing, clock, split, settings)
        progress("Unmixing without the held-out time", 0)
        start = pairing.unmix(unchanged(pairing), trainer.sample, clock.memory, precise=False)[0]
        verdict = trainer.run(start, progress)
        held_out = pairing.outputs(start, trainer.test), pairing.present[:, trainer.test]
        distorted = pairing.additive and differently_distorted(*held_out, clock.memory)
        record["nonlinear"] = {
            "held_out_samples": len(trainer.test),
            "linear_nats": verdict.linear.nats,
            "nonlinear_nats": verdict.nonlinear.nats,
            "z": verdict.z,
            "distorted": distorted,
            "wins": verdict.nonlinear_wins or distorted,
            "rounds": [done._asdict() for done in verdict.rounds],
            "converged": verdict.converged,
        }
        if record["nonlinear"]["wins"] or settings.mixing == "nonlinear":
            return Solution(pairing, verdict.nonlinear.encoders, split, record, verdict)
    progress("Unmixing", 0)
    pairing = pairing_on(clock.usable)
    # Maps give a refit so good a start that the last digits are not worth their time.
    samples, precise = clock.usable.nonzero()[:, 0], not settings.use_maps
    encoders, found = pairing.unmix(unchanged(pairing), samples, clock.memory, precise)
    record["linear"] = {
        "tied": pairing.tied,
        "used_maps": found.used_maps,
        "iterations": found.iterations,
        "converged": found.converged,
    }
    return Solution(pairing, encoders, None, record, verdict)


def unchanged(pairing: Pairing) -> list[Encoder]:
    """Encoders that pass their inputs on."""
    counts = [1 if pairing.one_encoder else len(stack) for stack in pairing.inputs]
    return [
        Encoder.affine(torch.eye(stack.shape[-1]).to(stack).expand(count, -1, -1))
        for count, stack in zip(counts, pairing.inputs, strict=True)
    ]
