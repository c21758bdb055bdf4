"""Maps of the views and of the group, and the signs that they give the components."""

from collections.abc import Sequence

import numpy as np

from neuromvica.core.model import Model
from neuromvica.estimators.inputs import Inputs


def view_maps(
    model: Model, inputs: Inputs, held: tuple[int, float] | None = None
) -> list[np.ndarray]:
    """Each view's (k, features) maps, NaN at its absent features."""
    return [own_maps(model, inputs, view, held) for view in range(len(model.coders))]


def own_maps(
    model: Model, inputs: Inputs, view: int, held: tuple[int, float] | None = None
) -> np.ndarray:
    """One view's maps."""
    maps = model.coders[view].maps(model.k, held).numpy()
    return np.where(np.isnan(inputs.means[view]), np.nan, maps)


def group_maps(maps: Sequence[np.ndarray], inputs: Inputs) -> np.ndarray | None:
    """The mean over the fitted views that have a feature, NaN where fewer than half do."""
    inputs = inputs.original
    maps = maps[: len(inputs.means)]
    if not inputs.share_a_space:
        return None
    counts = np.sum([~np.isnan(means) for means in inputs.means], axis=0, dtype=np.float32)
    total = np.zeros_like(maps[0])
    for own, means in zip(maps, inputs.means, strict=True):
        np.add(total, own, out=total, where=~np.isnan(means))
    return total / np.where(2 * counts >= len(maps), counts, np.nan)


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
