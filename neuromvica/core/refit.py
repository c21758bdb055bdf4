"""Fit a model's recipe again, on some of the views and some of the time."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from neuromvica.core.fit import Data
from neuromvica.core.plan import Plan, Referenced, Regressed, Whitened
from neuromvica.core.principal import Principal
from neuromvica.core.reduction import Penalties
from neuromvica.core.settings import Settings, silent
from neuromvica.core.solution import solve
from neuromvica.core.splits import Clock
from neuromvica.core.summary import Summary

_LEAST_SAMPLES = 12
_CLEAR = 12.0  # a z score


class Refitter:
    """Refits from the views' summary. It holds none of their data, so it can go to a cluster.

    `settings` has the model's number of components and kept mixing, and `record` is that of its
    fit. A refit takes the plan from there, and learns all else afresh.
    """

    def __init__(
        self,
        data: Data,
        settings: Settings,
        reference: int | None,
        record: Mapping[str, Any],
    ) -> None:
        self.present, self.reference = data.present, reference
        self.settings = replace(settings, use_maps=record.get("linear", {}).get("used_maps"))
        self.summary = data.summary.select(list(range(len(data.present))))
        self.record = record["reduction"]
        self.clock = Clock(
            data.runs, data.present[..., 0].sum(0) > 1, record["memory"], data.people
        )
        self._least = max(_LEAST_SAMPLES, 2 * self.record["width"])

    def can_learn(self, train: Tensor) -> list[bool]:
        """Whether each view has enough of the samples in a (time,) mask."""
        return ((self.present[..., 0] * train).sum(1) >= self._least).tolist()

    @torch.no_grad()
    def outputs(self, views: list[int], train: Tensor) -> tuple[Tensor, Tensor]:
        """Learn from some views at the samples in a (time,) mask, and apply that at all samples.

        Returns (views, time, width) components in no particular order, and where they are present.
        A view with too few training samples is left out, and so is present nowhere.
        """
        able = [
            view for view, enough in enumerate(self.can_learn(train)) if enough and view in views
        ]
        outputs = self.present.new_zeros(*self.present.shape[:2], self.record["width"])
        present = torch.zeros_like(self.present)
        usable = train & (self.present[able, :, 0].sum(0) > 1)
        if usable.sum() >= self._least and self.reference in (None, *able):
            plan = self._plan(able, replace(self.clock, usable=usable))
            found = solve(plan.pairing, plan.clock, self.settings, silent)
            stacked = [able[place] for place in plan.order]
            everything = torch.arange(len(train), device=train.device)
            outputs[stacked] = found.pairing.outputs(found.encoders, everything)
            present[able] = self.present[able]
        return outputs[views], present[views]

    def _plan(self, views: list[int], clock: Clock) -> Plan:
        summary, present = self.summary.select(views), self.present[views]
        settings = replace(self.settings, n_components=self.record["width"])
        if self.reference is not None:
            return Referenced(summary, present, clock, settings, views.index(self.reference))
        if self.record["method"] == "whitening" and not summary.is_gram:
            principal = Principal(summary, present)
            if (principal.ranks == self.record["width"]).all():
                return Whitened(summary, present, clock, principal, self.record["width"])
        return Regressed(summary, present, clock, settings, silent, self._penalties(summary))

    def _penalties(self, summary: Summary) -> Penalties | None:
        """The model's penalties, or None where the refit must choose its own.

        They were chosen on the time that a refit holds out. That is harmless if a clear signal
        decided them, but otherwise they are the ones that chance favoured there.
        """
        known = self.record.get("penalties")
        if known is None or max(self.record["held_out"]["z"]) < _CLEAR:
            return None
        if known["common"] is not None and summary.common is None:
            return None
        return Penalties(known["common"], float(known["individual"]))
