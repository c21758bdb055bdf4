"""The whole fit: reduce, unmix, contrast, fuse."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from neuromvica.core.assessment import assess, count_shared
from neuromvica.core.coarse import RANK, leading_axes
from neuromvica.core.encoder import Encoder
from neuromvica.core.fusion import Fusion
from neuromvica.core.gauge import scalar_maps
from neuromvica.core.model import Coder, Model
from neuromvica.core.moments import centre, deviation, regress, spread_out
from neuromvica.core.patterns import pool_maps, sampling_error
from neuromvica.core.plan import Plan, make_plan
from neuromvica.core.settings import Progress, Settings
from neuromvica.core.solution import solve
from neuromvica.core.splits import People
from neuromvica.core.summary import Summary, summarise

_POINTS = 2000


@dataclass(frozen=True)
class Data:
    """Views to fit.

    Attributes
    ----------
    read
        Gives one view's standardised (time, features) data, zero where missing, and the (features,)
        deviations that it was divided by. Each view is read twice.
    present, runs
        (views, time, 1), and (time,) integer labels.
    widths, positions
        See `summarise`.
    people
        See `Clock`.
    """

    read: Callable[[int], tuple[Tensor, Tensor]]
    present: Tensor
    runs: Tensor
    widths: Sequence[int]
    positions: Tensor | None
    people: People | None = None


@dataclass(frozen=True)
class Fit:
    """A model on the CPU, its (time, k) shared response, and a JSON record."""

    model: Model
    shared: Tensor
    record: dict[str, Any]


@torch.no_grad()
def fit(data: Data, settings: Settings, reference: int | None, progress: Progress) -> Fit:
    """Fit a model. Its components' signs are arbitrary."""
    n_views, summary = len(data.present), summarise_data(data, progress)
    plan = make_plan(summary, data.present, data.runs, data.people, settings, reference, progress)
    record = {"reduction": plan.record | {"width": plan.width}, "memory": plan.clock.memory}
    if plan.width == 0:
        return _nothing(data, record)
    solution = solve(plan.pairing, plan.clock, settings, progress)
    record |= solution.record
    k = plan.k if settings.n_components else count_shared(plan, solution, settings)
    if k == 0:
        return _nothing(data, record)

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
    coders, errors, pools = [], [], plan.pools and solution.split is None
    for view, place in enumerate(places):
        progress("Estimating the maps", view / n_views)
        predicts = reference is not None and view != reference
        coder, error = _coder(
            data, plan, view, stacked[place], outputs[view], shared * scale, predicts, pools
        )
        coders.append(coder)
        errors.append(error)
    if pools:
        coders = pool_maps(coders, errors)
    model = Model(coders, Fusion(fusion.loadings.cpu(), fusion.weights.cpu()), scale.cpu())
    response = model.fuse(list(range(n_views)), outputs[..., :k].cpu(), data.present.cpu())
    return Fit(model, response, record)


def summarise_data(data: Data, progress: Progress) -> Summary:
    """Read each view once."""

    def read(view: int) -> Tensor:
        progress("Summarising the views", view / len(data.widths))
        return data.read(view)[0]

    views = map(read, range(len(data.widths)))
    if data.people is None or min(len(data.runs), max(data.widths)) <= 2 * RANK:
        return summarise(views, data.present, data.widths, data.positions)
    # Subjects joined along time have too many samples for a Gram matrix.
    scores, axes = [], []
    for view in views:
        axes.append(leading_axes(view) if view.shape[1] > RANK else None)
        scores.append(view if axes[-1] is None else view @ axes[-1])
    summary = summarise(scores, data.present, [x.shape[1] for x in scores], None)
    return replace(summary, axes=axes, widths=summary.widths.clamp_max(RANK))


def _coder(
    data: Data,
    plan: Plan,
    view: int,
    encoder: Encoder,
    own: Tensor,
    shared: Tensor,
    predicts: bool,
    pools: bool,
) -> tuple[Coder, Tensor]:
    """Read a view again, for its coder and, to pool maps, their errors. `own` is its outputs."""
    values, deviations = data.read(view)
    present, k = data.present[view], shared.shape[1]
    filters = plan.reduction.filters(plan.summary, view, values)[:, : encoder.width]
    filters = torch.where(deviations[:, None] > 0, filters / deviations[:, None], 0)
    courses, points = own if plan.is_lossless(view) else shared, own[:0]
    if encoder.is_linear:
        filters = filters @ encoder.matrices[0, 0, :k].T
        encoder = replace(
            Encoder.affine(torch.eye(k).to(own)[None]), biases=encoder.biases[:, :, :k]
        )
    elif not predicts:
        points = courses[spread_out(present[:, 0].nonzero()[:, 0], _POINTS)]
        reduced = plan.reduction.outputs[view, :, : encoder.width]
        courses = reduced if plan.is_lossless(view) else encoder.decode(courses[None])[0]
    courses, rows = centre(courses, present), present[:, 0] > 0
    patterns = regress(courses, values) * deviations
    patterns = patterns if len(points) else patterns[:k]
    encoder = encoder.to(torch.device("cpu"))
    coder = Coder(filters.cpu(), patterns.cpu(), deviations.cpu(), encoder, points.cpu())
    return coder, sampling_error(courses, values, rows).cpu() if pools else torch.zeros(0)


def _nothing(data: Data, record: dict[str, Any]) -> Fit:
    empty = Encoder.affine(torch.zeros(1, 0, 0))
    coders = [
        Coder(torch.zeros(w, 0), torch.zeros(0, w), torch.zeros(w), empty, torch.zeros(0, 0))
        for w in data.widths
    ]
    none = torch.zeros(len(coders), 1, 0)
    model = Model(coders, Fusion(none, none), torch.zeros(0))
    return Fit(model, torch.zeros(len(data.runs), 0), record | {"diagnostics": {}, "cautions": {}})
