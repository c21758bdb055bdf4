"""Fit one more view to a model's components, leaving the model as it is."""

import math
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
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
    estimator,
    reciprocal,
    standardise,
)
from neuromvica.core.patterns import (
    group_mean,
    sampling_error,
    standard_filters,
    standard_maps,
    towards_group,
)
from neuromvica.core.reduction import Reduction
from neuromvica.core.ridge import Ridge
from neuromvica.core.selection import climb
from neuromvica.core.settings import Settings, silent
from neuromvica.core.sketch import Form, sketch
from neuromvica.core.splits import FOLD_VARIANCE, Clock, memory
from neuromvica.core.stream import Stream
from neuromvica.core.summary import Sketch, Summary, stack, summarise
from neuromvica.core.timing import timing


@dataclass(frozen=True)
class Newcomer:
    """A view and its summary, with the (time, 1) mask of its samples and (time,) runs.

    `means` are (features,), NaN where it has none, and `deviations` are zero there.
    """

    stream: Stream
    summary: Summary
    means: np.ndarray
    deviations: Tensor
    present: Tensor
    runs: Tensor

    @classmethod
    def of(cls, stream: Stream, form: Form, sketch: Sketch, runs: Tensor) -> "Newcomer":
        """Take a view with its sketch in some form."""
        present = torch.from_numpy(stream.rows)[:, None].to(stream.device, stream.dtype)
        means, deviations = (stream.spread(sketch[name]) for name in ("means", "deviations"))
        sizes = torch.from_numpy(deviations).nan_to_num().to(present)
        summary = stack([stream], [sketch], form, present[None], None)
        return cls(stream, summary, means, sizes, present, runs)

    def in_data_units(self, filters: Tensor) -> Tensor:
        """(features, k) filters for the standardised view, as filters for the view itself."""
        return filters * reciprocal(self.deviations)[:, None]

    def filtered(self, filters: Tensor) -> Tensor:
        """(time, k) the standardised view through (features, k) filters."""
        return self.stream.filtered(self.means, self.in_data_units(filters))


@dataclass(frozen=True)
class Template:
    """The fitted views' mean (features, k) filters and (k, features) maps, in standard units."""

    filters: Tensor
    maps: Tensor

    @classmethod
    def of(cls, model: Model, n_views: int) -> "Template":
        """The template of a model's first views, which share a space."""
        filters, maps = (
            group_mean(model.coders[:n_views], values)
            for values in (standard_filters, standard_maps)
        )
        return cls(filters.T.contiguous(), maps)

    def to(self, device: torch.device) -> "Template":
        """The same on a device."""
        return Template(self.filters.to(device), self.maps.to(device))


def by_template(view: Newcomer, template: Template) -> Coder:
    """A coder that learns nothing from the view but its scale and its maps."""
    scores = view.filtered(template.filters)
    own = standardise(scores, view.present)
    maps = view.stream.project(estimator(own).T)[0]
    return _linear_coder(view, template.filters, scores, maps, own, view.present, template)


def by_regression(
    view: Newcomer, shared: Tensor, both: Tensor, template: Template | None, scores: Tensor
) -> tuple[Coder, Tensor, float]:
    """A linear coder, its (time, k) out-of-fold components, and the z score that they follow.

    As in stage A, the filter is the template's plus a correction, with the penalty chosen on
    held-out time. `both` marks the (time, 1) samples that the view and standardised `shared` have.
    `scores` are the view through the template's filters, or else zero.
    """
    summary, folds = view.summary, Clock(view.runs, both[:, 0] > 0, memory(shared)).folds()

    k = shared.shape[1]

    def learn(ridge: Ridge, train: Tensor, penalty: float) -> tuple[Tensor, Tensor]:
        design, targets = centre(scores, train), centre(shared, train)
        if math.isinf(penalty):
            return torch.ones_like(design[:1]), shared.new_zeros(summary.data.shape[-1], k)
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
    reduction = Reduction(scores * gains + summary.data @ own, None, own[None])
    weights = torch.cat([estimator(shared).T, reduction.sample_weights(summary, 0)], 1)
    projected = view.stream.project(weights)[0]
    filters = reduction.filters(summary, 0, projected[k:])
    filters = filters if template is None else filters + template.filters * gains
    coder = _linear_coder(
        view, filters, reduction.outputs[0], projected[:k], shared, both, template
    )
    # The test uses choices made in advance, as the best of many would agree by chance.
    learnt, common = timing(torch.stack([held_out(1.0), held_out(math.inf)]), shared[None]).z
    z = max(float(learnt) / FOLD_VARIANCE**0.5, float(common))
    return coder, held_out(tried), z


def by_training(view: Newcomer, shared: Tensor, both: Tensor, settings: Settings) -> Coder:
    """A coder from a fit of the view with `shared` as its partner, nonlinear if that is better.

    A view wider than the components cannot be encoded invertibly, so it only predicts them.
    """
    k, width = shared.shape[1], len(view.means)
    pair = [Stream.of(shared, both), view.stream]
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
    reduced = view.stream.filtered(view.means, linear.filters)
    stream, form = Stream.of(reduced, view.present), Form("values", reduced.shape[1])
    narrow = Newcomer.of(stream, form, sketch(stream, form, None)[0], view.runs)
    inner = by_training(narrow, shared, both, settings)
    if inner.encoder.is_linear:
        return linear
    patterns = (
        inner.patterns @ (view.stream.project(estimator(reduced).T)[0] * view.deviations).cpu()
    )
    return Coder(
        linear.filters @ inner.filters, patterns, linear.deviations, inner.encoder, inner.points
    )


def components(coder: Coder, view: Newcomer, known: Tensor) -> Tensor:
    """A coder's outputs for a view, standardised over the (time, 1) `known` samples."""
    return standardise(coder.encode(view.stream.filtered(view.means, coder.filters)), known)


def _linear_coder(
    view: Newcomer,
    filters: Tensor,
    outputs: Tensor,
    maps: Tensor,
    courses: Tensor,
    known: Tensor,
    template: Template | None,
) -> Coder:
    """The coder of filters that give `outputs`, and of the `maps` of `courses` where `known`."""
    filters, k = filters / deviation(centre(outputs, view.present), view.present), len(maps)
    if template is not None:
        errors = sampling_error(courses, view.stream, known[:, 0] > 0)
        maps = towards_group(maps, errors, template.maps, view.deviations > 0)
    return Coder(
        view.in_data_units(filters).cpu(),
        (maps * view.deviations).cpu(),
        view.deviations.cpu(),
        Encoder.affine(torch.eye(k)[None]),
        torch.zeros(0, k),
    )
