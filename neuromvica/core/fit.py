"""The whole fit: reduce, unmix, contrast, fuse."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from neuromvica.core import diagnostics
from neuromvica.core.contrast import Trainer
from neuromvica.core.encoder import Encoder
from neuromvica.core.fusion import Fusion, pair_correlations
from neuromvica.core.gauge import scalar_maps
from neuromvica.core.information import negentropy
from neuromvica.core.model import Coder, Model
from neuromvica.core.moments import centre, deviation, regress, spread_out
from neuromvica.core.plan import Plan, Whitened, make_plan
from neuromvica.core.settings import Progress, Settings
from neuromvica.core.solution import HOLDOUT_LIMIT, Solution, solve, unchanged
from neuromvica.core.summary import summarise

_POINTS = 2000
_DIAGNOSED = 5000
_CHI_SQUARE = 25.0  # above its 4 degrees of freedom: by chance, under 1 component in 100,000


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
    """

    read: Callable[[int], tuple[Tensor, Tensor]]
    present: Tensor
    runs: Tensor
    widths: Sequence[int]
    positions: Tensor | None


@dataclass(frozen=True)
class Fit:
    """A model on the CPU, its (time, k) shared response, (k,) diagnostics and a JSON record."""

    model: Model
    shared: Tensor
    diagnostics: dict[str, Tensor]
    copies: list[tuple[int, int]]
    record: dict[str, Any]


@torch.no_grad()
def fit(data: Data, settings: Settings, reference: int | None, progress: Progress) -> Fit:
    """Fit a model. Its components' signs are arbitrary."""
    n_views = len(data.present)

    def first_read(view: int) -> Tensor:
        progress("Summarising the views", view / n_views)
        return data.read(view)[0]

    summary = summarise(map(first_read, range(n_views)), data.present, data.widths, data.positions)
    plan = make_plan(summary, data.present, data.runs, settings, reference, progress)
    record = {"reduction": plan.record, "memory": plan.clock.memory}
    if plan.width == 0:
        return _nothing(data, record)
    solution = solve(plan.pairing, plan.clock, settings, progress)
    record |= solution.record
    k = plan.k if settings.n_components else max(plan.k, _n_dependent(plan, solution, settings))
    if k == 0:
        return _nothing(data, record)

    progress("Fusing the views", 0)
    pairing, everything = solution.pairing, torch.arange(len(data.runs), device=data.runs.device)
    encoders = pairing.standardise(solution.encoders, everything)
    if solution.split is not None and pairing.additive:
        train = solution.split.train.nonzero()[:, 0]
        maps = scalar_maps(
            pairing.outputs(encoders, train), pairing.present[:, train], settings.seed
        )
        encoders = pairing.standardise([encoders[0].then(maps)], everything)
    outputs = pairing.outputs(encoders, everything)
    order, fusion, table, copies = _assess(plan, solution, outputs, k, reference)
    turn = torch.eye(plan.width).to(outputs)[:, order].expand(n_views, -1, -1)
    encoders = pairing.follow(encoders, turn, torch.zeros_like(outputs[:, :1]))

    stacked = [e.select([i]) for e in encoders for i in range(e.matrices.shape[1])]
    places = [plan.order.index(view) for view in range(n_views)]
    outputs, fusion = outputs[places][..., order], fusion.select(places)
    shared, seen = fusion.posterior_mean(outputs[..., :k], data.present), data.present.amax(0)
    scale = 1 / deviation(shared, seen)[0]
    coders = []
    for view, place in enumerate(places):
        progress("Estimating the maps", view / n_views)
        predicts = reference is not None and view != reference
        coders.append(
            _coder(data, plan, view, stacked[place], outputs[view], shared * scale, predicts)
        )
    model = Model(coders, Fusion(fusion.loadings.cpu(), fusion.weights.cpu()), scale.cpu())
    response = model.fuse(list(range(n_views)), outputs[..., :k].cpu(), data.present.cpu())
    copies = [(plan.order[a], plan.order[b]) for a, b in copies]
    return Fit(model, response, {name: v.cpu() for name, v in table.items()}, copies, record)


def _n_dependent(plan: Plan, solution: Solution, settings: Settings) -> int:
    """Count the components that share information on held-out time, correlated or not."""
    if not isinstance(plan, Whitened) or plan.k == plan.width:
        return 0
    split = plan.clock.holdout(HOLDOUT_LIMIT)
    if solution.verdict is None:
        trainer, pairing = Trainer(solution.pairing, plan.clock, split, settings), solution.pairing
        best = trainer.judge(
            pairing.unmix(unchanged(pairing), trainer.sample, plan.clock.memory, False)[0]
        )
    else:
        best = solution.verdict.linear if solution.split is None else solution.verdict.nonlinear
    n_independent = int(split.test.sum()) / (1 + plan.clock.memory)
    return int((2 * n_independent * best.by_component > _CHI_SQUARE).sum())


def _assess(
    plan: Plan, solution: Solution, outputs: Tensor, k: int, reference: int | None
) -> tuple[Tensor, Fusion, dict[str, Tensor], list[tuple[int, int]]]:
    """Order all components by sharing; weight and diagnose the first k, on unseen samples."""
    pairing, memory = solution.pairing, plan.clock.memory
    unseen = outputs if solution.split else plan.out_of_fold(outputs)
    usable = solution.split.test if solution.split else plan.clock.usable
    fair, present = outputs if unseen is None else unseen, pairing.present * usable[:, None]
    samples = spread_out(usable.nonzero()[:, 0], _DIAGNOSED)
    sparse = memory * len(samples) // int(usable.sum())
    nats = pairing.information(fair[:, samples], samples, sparse)[1]
    if unseen is None:  # what an unmixing of so few parameters gains by chance is known
        nats = nats - (plan.width - 1) * (1 + memory) / (2 * usable.sum())
    order = nats.argsort(descending=True, stable=True)

    fair, outputs = fair[..., order[:k]], outputs[..., order[:k]]
    correlations = pair_correlations(fair, present)
    if reference is None:
        fusion = Fusion.fit(correlations, present.sum((1, 2)) / (1 + memory))
    else:
        fusion = Fusion.trusting_first(correlations)
    copies = diagnostics.copies(correlations, linear=solution.split is None)
    trained = spread_out(plan.clock.usable.nonzero()[:, 0], 4 * _DIAGNOSED)
    step = memory * len(trained) // int(plan.clock.usable.sum())
    guided = solution.record.get("linear", {}).get("used_maps")
    maps = plan.maps(outputs, plan.clock.usable) if guided else None
    told_apart = diagnostics.identified(
        outputs[:, trained], pairing.present[:, trained], step, maps
    )
    fair, present = fair[:, samples], present[:, samples]
    components = slice(None if reference is None else 1)
    mean = fusion.posterior_mean(fair, present)[None]
    table = {
        "information": nats[order[:k]].clamp_min(0),
        "negentropy": negentropy(mean, present.amax(0, keepdim=True))[0],
        "dependence": diagnostics.dependence(fair[components], present[components]),
        "identified": told_apart & (not copies),
        **diagnostics.residual_conditions(fair, present, fusion, sparse),
    }
    return order, fusion, table, copies


def _coder(
    data: Data, plan: Plan, view: int, encoder: Encoder, own: Tensor, shared: Tensor, predicts: bool
) -> Coder:
    """Read a view again, for its filters and patterns. `own` is its (time, width) components."""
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
    patterns = regress(centre(courses, present), values) * deviations
    patterns = patterns if len(points) else patterns[:k]
    return Coder(filters.cpu(), patterns.cpu(), encoder.to(torch.device("cpu")), points.cpu())


def _nothing(data: Data, record: dict[str, Any]) -> Fit:
    empty = Encoder.affine(torch.zeros(1, 0, 0))
    coders = [
        Coder(torch.zeros(w, 0), torch.zeros(0, w), empty, torch.zeros(0, 0)) for w in data.widths
    ]
    none = torch.zeros(len(coders), 1, 0)
    model = Model(coders, Fusion(none, none), torch.zeros(0))
    return Fit(model, torch.zeros(len(data.runs), 0), {}, [], record)
