"""Count, order, weight and diagnose a solution's components, on samples that it has not seen."""

from dataclasses import dataclass

from torch import Tensor

from neuromvica.core import diagnostics
from neuromvica.core.contrast import Trainer
from neuromvica.core.fusion import Fusion, pair_correlations
from neuromvica.core.information import negentropy
from neuromvica.core.moments import leave_one_out_isc
from neuromvica.core.plan import Plan, Whitened
from neuromvica.core.settings import Settings
from neuromvica.core.solution import HOLDOUT_LIMIT, Solution, unchanged

_DIAGNOSED = 5000
# Chi-squares above their 4 degrees of freedom. Chance gives the first once in 100,000 components.
_CERTAIN, _POSSIBLE = 25.0, 4.0
_DEPENDENT = 0.25  # a rank correlation between components, beyond what chance gives


@dataclass(frozen=True)
class Assessment:
    """What is known about the components.

    Attributes
    ----------
    order, fusion
        All components, the most shared first, and the fusion of the first k.
    table
        (k,) diagnostics by name.
    cautions
        The pairs of views that are ``duplicates``, and the components that are ``dependent`` on
        others or ``uncorrelated`` between views although they are shared.
    """

    order: Tensor
    fusion: Fusion
    table: dict[str, Tensor]
    cautions: dict[str, list]


def count_shared(plan: Plan, solution: Solution, settings: Settings) -> int:
    """Correct the count from correlation by held-out information, where the encoders saw it all."""
    if not isinstance(plan, Whitened) or (plan.k == plan.width and solution.split is None):
        return plan.k
    split, pairing = plan.clock.holdout(HOLDOUT_LIMIT), solution.pairing
    if solution.verdict is None:
        trainer = Trainer(pairing, plan.clock, split, settings)
        encoders = pairing.unmix(unchanged(pairing), trainer.sample, plan.clock.memory, False)[0]
        best = trainer.judge(encoders)
    else:
        best = solution.verdict.linear if solution.split is None else solution.verdict.nonlinear
    chi_square = 2 * int(split.test.sum()) / (1 + plan.clock.memory) * best.by_component
    # A nonlinear mixing spreads few sources over many correlated directions.
    correlated = (
        plan.k if solution.split is None else min(plan.k, int((chi_square > _POSSIBLE).sum()))
    )
    return max(correlated, int((chi_square > _CERTAIN).sum()))


def assess(plan: Plan, solution: Solution, outputs: Tensor, k: int) -> Assessment:
    """Assess a solution's (views, time, width) unit-variance outputs."""
    pairing, clock = solution.pairing, plan.clock
    unseen = outputs if solution.split else plan.out_of_fold(outputs)
    usable = solution.split.test if solution.split else plan.tested
    fair, present = outputs if unseen is None else unseen, pairing.present * usable[:, None]
    samples, memory = clock.thin(usable, _DIAGNOSED)
    nats = pairing.information(fair[:, samples], samples, memory)[1]
    if unseen is None:  # what an unmixing of so few parameters gains by chance is known
        nats = nats - (plan.width - 1) * (1 + clock.memory) / (2 * usable.sum())
    order = nats.argsort(descending=True, stable=True)

    fair, outputs, nats = fair[..., order[:k]], outputs[..., order[:k]], nats[order[:k]]
    correlations = pair_correlations(fair, present)
    if pairing.additive:
        fusion = Fusion.fit(correlations, present.sum((1, 2)) / (1 + clock.memory))
    else:
        fusion = Fusion.trusting_first(correlations)
    copies = diagnostics.copies(correlations, linear=solution.split is None)
    fair, present = fair[:, samples], present[:, samples]
    unmixed = slice(None if pairing.additive else 1)  # other views only predict a reference
    mean = fusion.posterior_mean(fair, present)[None]
    table = {
        "information": nats.clamp_min(0),
        "negentropy": negentropy(mean, present.amax(0, keepdim=True))[0],
        "dependence": diagnostics.dependence(fair[unmixed], present[unmixed]),
        "identified": _identified(plan, solution, outputs) & (not copies),
        **diagnostics.residual_conditions(fair, present, fusion, memory),
    }
    chance = (1 + memory) / len(samples)
    dependent = table["dependence"] > _DEPENDENT + 4 * chance**0.5
    correlation = leave_one_out_isc(fair.tanh(), present).mean(0)
    uncorrelated = (nats > 2 * correlation.square() + _CERTAIN * chance / 2) & (correlation < 0.3)
    cautions = {
        "duplicates": [sorted(plan.order[view] for view in pair) for pair in copies],
        "dependent": dependent.nonzero()[:, 0].tolist(),
        "uncorrelated": (uncorrelated & pairing.additive).nonzero()[:, 0].tolist(),
    }
    return Assessment(order, fusion, table, cautions)


def _identified(plan: Plan, solution: Solution, outputs: Tensor) -> Tensor:
    samples, memory = plan.clock.thin(plan.clock.usable, 4 * _DIAGNOSED)
    guided = solution.record.get("linear", {}).get("used_maps")
    maps = plan.maps(outputs, plan.clock.usable) if guided else None
    return diagnostics.identified(
        outputs[:, samples], solution.pairing.present[:, samples], memory, maps
    )
