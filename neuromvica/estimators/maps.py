"""Maps of the views and of the group, and the signs that they give the components."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from neuromvica.core.model import Model
from neuromvica.estimators.inputs import Inputs
from neuromvica.runtime.lazy import SMALL, Lazy


def view_maps(
    model: Model, inputs: Inputs, known: Sequence[np.ndarray] = ()
) -> Sequence[np.ndarray]:
    """Each view's (k, features) maps, NaN at its absent features. Many are read on demand.

    The first views' may be `known`.
    """
    maps = Lazy(partial(own_maps, model, inputs), range(len(model.coders)))
    size = 4 * model.k * sum(means.shape[0] for means in inputs.means.sources)
    return [*known, *maps[len(known) :]] if size <= SMALL // 8 else maps


def own_maps(
    model: Model, inputs: Inputs, view: int, held: tuple[int, float] | None = None
) -> np.ndarray:
    """One view's maps."""
    maps = model.coders[view].maps(model.k, held).numpy()
    return np.where(np.isnan(inputs.means[view]), np.nan, maps)


def group_maps(maps: Sequence[np.ndarray], inputs: Inputs) -> np.ndarray | None:
    """The mean over the fitted views that have a feature, NaN where fewer than half do."""
    inputs = inputs.original
    if not inputs.share_a_space:
        return None
    total = counts = np.zeros((), np.float32)
    for own, means in zip(maps, inputs.means, strict=False):
        has = ~np.isnan(means)
        total, counts = total + np.where(has, own, 0), counts + has
    return total / np.where(2 * counts >= len(inputs.means), counts, np.nan)


def positive_skew_signs(maps: Sequence[np.ndarray]) -> np.ndarray:
    """(k,) signs that make the maps' summed skew positive, or else their summed weight."""
    skew, weight = np.zeros((2, len(maps[0])))
    for own in maps:
        values = own[:, ~np.isnan(own).any(0)].astype(np.float64)
        centred = values - values.mean(1, keepdims=True)
        spread = np.sqrt((centred * centred).mean(1))
        skew += (centred * centred * centred).mean(1) / np.where(spread > 0, spread, 1) ** 3
        weight += values.mean(1)
    # Maps of one or two features have no skew.
    return np.where(np.where(np.abs(skew) > 1e-6, skew, weight) < 0, -1, 1).astype(np.float32)
