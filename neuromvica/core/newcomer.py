"""Fit one more view to a model's components, leaving the model as it is."""

import math
from dataclasses import dataclass, replace
from functools import cache

import torch
from torch import Tensor

from neuromvica.core.encoder import Encoder
from neuromvica.core.fit import Data, fit
from neuromvica.core.model import Coder, Model
from neuromvica.core.moments import (
    TINY,
    average,
    best_pairs,
    centre,
    deviation,
    regress,
    standardise,
)
from neuromvica.core.patterns import (
    group_mean,
    sampling_error,
    standard_filters,
    standard_maps,
    towards_group,
)
from neuromvica.core.ridge import Ridge
from neuromvica.core.selection import climb
from neuromvica.core.settings import Settings, silent
from neuromvica.core.splits import FOLD_VARIANCE, Clock, memory
from neuromvica.core.stream import Stream
from neuromvica.core.summary import summarise
from neuromvica.core.timing import timing


@dataclass(frozen=True)
class Newcomer:
    """A standardised view, its deviations, the (time, 1) mask of its samples, and (time,) runs."""

    values: Tensor
    deviations: Tensor
    present: Tensor
    runs: Tensor


@dataclass(frozen=True)
class Template:
    """The fitted views' mean (features, k) filters and (k, features) maps, in standard units."""

    filters: Tensor
    maps: Tensor

    @classmethod
    def of(cls, model: Model, n_views: int, device: torch.device) -> "Template":
        """The template of a model's first views, which share a space."""
        filters, maps = (
            group_mean(model.coders[:n_views], values).to(device)
            for values in (standard_filters, standard_maps)
        )
        return cls(filters.T, maps)


def by_template(view: Newcomer, template: Template) -> Coder:
    """A coder that learns nothing from the view but its scale and its maps."""
    own = standardise(view.values @ template.filters, view.present)
    return _linear_coder(view, template.filters, own, view.present, template)


def by_regression(
    view: Newcomer, shared: Tensor, both: Tensor, template: Template | None
) -> tuple[Coder, Tensor, float]:
    """A linear coder, its (time, k) out-of-fold components, and the z score that they follow.

    As in stage A, the filter is the template's plus a correction, with the penalty chosen on
    held-out time. `both` marks the (time, 1) samples that the view and standardised `shared` have.
    """
    width = view.values.shape[1]
    summary = summarise([Stream.of(view.values, view.present)], view.present[None])
    start = shared.new_zeros(width, shared.shape[1]) if template is None else template.filters
    scores, folds = view.values @ start, Clock(view.runs, both[:, 0] > 0, memory(shared)).folds()

    def learn(ridge: Ridge, train: Tensor, penalty: float) -> tuple[Tensor, Tensor]:
        design, targets = centre(scores, train), centre(shared, train)
        if math.isinf(penalty):
            return torch.ones_like(design[:1]), shared.new_zeros(summary.data.shape[-1], 1)
        gains = average(design * targets, train) / (average(design.square(), train) + TINY)
        solve = ridge.solver([penalty], pooled=template is not None)
        return gains, solve((targets - design * gains)[None, None])[0, 0]

    trains = [fold.train[:, None].to(both) for fold in folds]
    ridges = [Ridge(summary, train[None, None]) for train in trains]

    @cache
    def held_out(penalty: float) -> Tensor:
        joined = torch.zeros_like(shared)
        for fold, ridge, train in zip(folds, ridges, trains, strict=True):
            gains, own = learn(ridge, train, penalty)
            joined += standardise(scores * gains + summary.data[0] @ own, both * fold.test[:, None])
        return joined

    def score(penalty: float) -> float:
        return float((held_out(penalty) * shared).sum())

    tried, penalty = climb(score, (4, 7, 10))
    if template is not None and score(math.inf) >= score(tried):
        tried = penalty = math.inf
    gains, own = learn(Ridge(summary, both[None, None]), both, penalty)
    filters = start * gains + (view.values.T @ own if summary.is_gram else own)
    # The test uses choices made in advance, as the best of many would agree by chance.
    learnt, common = timing(torch.stack([held_out(1.0), held_out(math.inf)]), shared[None]).z
    z = max(float(learnt) / FOLD_VARIANCE**0.5, float(common))
    return _linear_coder(view, filters, shared, both, template), held_out(tried), z


def by_training(view: Newcomer, shared: Tensor, both: Tensor, settings: Settings) -> Coder:
    """A coder from a fit of the view with `shared` as its partner, nonlinear if that is better.

    A view wider than the components cannot be encoded invertibly, so it only predicts them.
    """
    k, width = shared.shape[1], view.values.shape[1]
    pair = [Stream.of(shared, both), Stream.of(view.values * view.deviations, view.present)]
    present = torch.stack([both, view.present])
    data = Data(pair, summarise(pair, present), present, view.runs)
    settings = replace(settings, n_components=k, mixing="auto")
    coder = fit(data, settings, None if width == k else 0, silent).model.coders[1]
    table, turn = components(coder, view, both)[:, :k].T @ shared, torch.zeros(k, k)
    for found, wanted in best_pairs(table.abs()):
        turn[found, wanted] = float(table[found, wanted].sign())
    return coder.turned(turn)


def deepened(
    linear: Coder, view: Newcomer, shared: Tensor, both: Tensor, settings: Settings
) -> Coder:
    """A linear coder followed by a trained encoder, if held-out time prefers that."""
    reduced = view.values * view.deviations @ linear.filters.to(shared)
    narrow = replace(view, values=reduced, deviations=torch.ones_like(reduced[0]))
    inner = by_training(narrow, shared, both, settings)
    if inner.encoder.is_linear:
        return linear
    patterns = inner.patterns @ (regress(reduced, view.values) * view.deviations).cpu()
    return Coder(
        linear.filters @ inner.filters, patterns, linear.deviations, inner.encoder, inner.points
    )


def components(coder: Coder, view: Newcomer, known: Tensor) -> Tensor:
    """A coder's outputs for a view, standardised over the (time, 1) `known` samples."""
    return standardise(coder.encode(view.values * view.deviations), known)


def _linear_coder(
    view: Newcomer, filters: Tensor, courses: Tensor, known: Tensor, template: Template | None
) -> Coder:
    filters = filters / deviation(centre(view.values @ filters, view.present), view.present)
    varies, rows = view.deviations > 0, known[:, 0] > 0
    maps = regress(courses, view.values)
    if template is not None:
        errors = sampling_error(courses, view.values, rows)
        maps = towards_group(maps, errors, template.maps, varies)
    k = filters.shape[1]
    return Coder(
        torch.where(varies[:, None], filters / view.deviations[:, None], 0).cpu(),
        (maps * view.deviations).cpu(),
        view.deviations.cpu(),
        Encoder.affine(torch.eye(k)[None]),
        torch.zeros(0, k),
    )
