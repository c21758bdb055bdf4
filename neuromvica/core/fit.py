"""The whole fit: reduce, unmix, contrast, fuse."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from neuromvica.core.assessment import assess, count_shared
from neuromvica.core.encoder import Encoder
from neuromvica.core.fusion import Fusion
from neuromvica.core.gauge import scalar_maps
from neuromvica.core.model import Coder, Model
from neuromvica.core.moments import centre, deviation, estimator, reciprocal, spread_out
from neuromvica.core.patterns import group_mean, pooled, sampling_error, standard_maps
from neuromvica.core.plan import Plan, make_plan
from neuromvica.core.settings import Progress, Settings
from neuromvica.core.solution import solve
from neuromvica.core.splits import People
from neuromvica.core.stream import Stream
from neuromvica.core.summary import Summary

_POINTS = 2000

# Makes a coder for each of some number of views, and keeps them. They may be too many for memory.
Collect = Callable[[Callable[[int], Coder], int], Sequence[Coder]]


def in_memory(make: Callable[[int], Coder], count: int) -> list[Coder]:
    """The plain way to `Collect`."""
    return [make(view) for view in range(count)]


@dataclass(frozen=True)
class Data:
    """Views to fit.

    Attributes
    ----------
    views, summary
        A fit works on the summary, and reads the views once more for their filters and maps.
    present, runs
        (views, time, 1), and (time,) integer labels.
    people
        See `Clock`.
    """

    views: Sequence[Stream]
    summary: Summary
    present: Tensor
    runs: Tensor
    people: People | None = None

    @property
    def size(self) -> int:
        """The number of values in the largest view."""
        return len(self.runs) * max(len(view.columns) for view in self.views)


@dataclass(frozen=True)
class Fit:
    """A model on the CPU, its (time, k) shared response, and a JSON record."""

    model: Model
    shared: Tensor
    record: dict[str, Any]


@torch.no_grad()
def fit(
    data: Data,
    settings: Settings,
    reference: int | None,
    progress: Progress,
    collect: Collect = in_memory,
) -> Fit:
    """Fit a model. Its components' signs are arbitrary."""
    n_views, summary = len(data.present), data.summary
    plan = make_plan(summary, data.present, data.runs, data.people, settings, reference, progress)
    record: dict[str, Any] = {
        "reduction": plan.record | {"width": plan.width},
        "memory": plan.clock.memory,
    }
    if summary.on_own_axes:
        record["reduction"]["leading_axes"] = summary.data.shape[-1]
    if plan.width == 0:
        return _nothing(data, record, collect)
    solution = solve(plan.pairing, plan.clock, settings, progress)
    record |= solution.record
    k = plan.k if settings.n_components else count_shared(plan, solution, settings)
    if k == 0:
        return _nothing(data, record, collect)

    progress("Fusing the views", 0)
    pairing, everything = solution.pairing, torch.arange(len(data.runs), device=data.runs.device)
    encoders = pairing.standardise(solution.encoders, everything)
    if solution.split is not None and pairing.additive:
        train = solution.split.train.nonzero()[:, 0]
        maps = scalar_maps(
            pairing.outputs(encoders, train),
            pairing.present[:, train],
            settings.seed,
            settings.max_steps,
        )
        encoders = pairing.standardise([encoders[0].then(maps)], everything)
    outputs = pairing.outputs(encoders, everything)
    found = assess(plan, solution, outputs, k)
    record["diagnostics"] = {name: values.tolist() for name, values in found.table.items()}
    record["cautions"], order = found.cautions, found.order
    turn = torch.eye(plan.width).to(outputs)[:, order].expand(n_views, -1, -1)
    encoders = pairing.follow(encoders, turn, torch.zeros_like(outputs[:, :1]))

    stacked = [e.select([i]) for e in encoders for i in range(e.matrices.shape[1])]
    places = [plan.order.index(view) for view in range(n_views)]
    outputs, fusion = outputs[places][..., order], found.fusion.select(places)
    shared, seen = fusion.posterior_mean(outputs[..., :k], data.present), data.present.amax(0)
    scale = 1 / deviation(shared, seen)[0]
    errors, pools = {}, plan.pools and solution.split is None

    def make(view: int) -> Coder:
        predicts = reference is not None and view != reference
        encoder = stacked[places[view]]
        coder, courses = _coder(data, plan, view, encoder, outputs[view], shared * scale, predicts)
        if pools:
            rows = data.present[view, :, 0] > 0
            errors[view] = sampling_error(courses, data.views[view], rows).cpu()
        return coder

    progress("Estimating the maps", 0)
    coders = own = collect(make, n_views)
    if pools:
        group = group_mean(own, standard_maps)
        coders = collect(lambda view: pooled(own[view], errors[view], group), n_views)
    model = Model(coders, Fusion(fusion.loadings.cpu(), fusion.weights.cpu()), scale.cpu())
    response = model.fuse(list(range(n_views)), outputs[..., :k].cpu(), data.present.cpu())
    return Fit(model, response, record)


def _coder(
    data: Data,
    plan: Plan,
    view: int,
    encoder: Encoder,
    own: Tensor,
    shared: Tensor,
    predicts: bool,
) -> tuple[Coder, Tensor]:
    """Read a view again, for its coder. Also gives the time courses that its patterns are of.

    `own` is the view's outputs, and it `predicts` if another view is the reference.
    """
    present, k = data.present[view], shared.shape[1]
    courses, points = own if plan.is_lossless(view) else shared, own[:0]
    if not (encoder.is_linear or predicts):
        points = courses[spread_out(present[:, 0].nonzero()[:, 0], _POINTS)]
        reduced = plan.reduction.outputs[view, :, : encoder.width]
        courses = reduced if plan.is_lossless(view) else encoder.decode(courses[None])[0]
    courses = centre(courses, present)
    slopes = estimator(courses) if len(points) else estimator(courses)[:k]
    weights = plan.reduction.sample_weights(plan.summary, view)
    projected, deviations = data.views[view].project(torch.cat([slopes.T, weights], 1))
    patterns = projected[: len(slopes)] * deviations
    filters = plan.reduction.filters(plan.summary, view, projected[len(slopes) :])
    filters = filters[:, : encoder.width] * reciprocal(deviations)[:, None]
    if encoder.is_linear:
        filters = filters @ encoder.matrices[0, 0, :k].T
        encoder = replace(
            Encoder.affine(torch.eye(k).to(own)[None]), biases=encoder.biases[:, :, :k]
        )
    encoder, patterns = encoder.to(torch.device("cpu")), patterns.contiguous()
    return Coder(filters.cpu(), patterns.cpu(), deviations.cpu(), encoder, points.cpu()), courses


def _nothing(data: Data, record: dict[str, Any], collect: Collect) -> Fit:
    empty = Encoder.affine(torch.zeros(1, 0, 0))

    def make(view: int) -> Coder:
        w = len(data.views[view].columns)
        return Coder(torch.zeros(w, 0), torch.zeros(0, w), torch.zeros(w), empty, torch.zeros(0, 0))

    coders = collect(make, len(data.views))
    none = torch.zeros(len(coders), 1, 0)
    model = Model(coders, Fusion(none, none), torch.zeros(0))
    return Fit(model, torch.zeros(len(data.runs), 0), record | {"diagnostics": {}, "cautions": {}})
