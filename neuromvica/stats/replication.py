"""Match a model's components with those of an independent fit, by their maps."""

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from neuromvica.errors import InputError
from neuromvica.estimators import MultiViewICA
from neuromvica.estimators.inputs import Inputs
from neuromvica.metrics import match_components


def compare(model: MultiViewICA, other: MultiViewICA) -> pd.DataFrame:
    """Pair each of a model's components with its own one of `other`, fitted on other data.

    Group maps are compared where both have them in one space, and otherwise the maps of the
    subjects that both have. Maps of noise match well too, since they follow the brain's networks:
    a match is a replication only if `evaluate` finds both components significant.

    Returns
    -------
    A row for each component: ``match``, its partner or -1, and ``map_r``, their maps' absolute
    Pearson correlation.
    """
    check_is_fitted(model)
    check_is_fitted(other)
    k = model.n_components_
    columns, correlations = np.full(k, -1), np.zeros(k)
    if k and other.n_components_:
        ours, theirs = (np.hstack(maps).T for maps in zip(*_pairs(model, other), strict=True))
        columns, correlations = match_components(ours, theirs, "pearson")
    return pd.DataFrame({"component": np.arange(k), "match": columns, "map_r": abs(correlations)})


def _pairs(model: MultiViewICA, other: MultiViewICA) -> list[tuple[np.ndarray, np.ndarray]]:
    first, second = model._fitted.inputs, other._fitted.inputs
    if model.group_maps_ is not None and other.group_maps_ is not None:
        candidates = [(model.group_maps_, _moved(other.group_maps_, second, 0, first, 0))]
    else:
        theirs = {second.name(view): view for view in range(len(second.means))}
        candidates = [
            (maps, _moved(other.maps_[match], second, match, first, view))
            for view, maps in enumerate(model.maps_)
            if (match := theirs.get(first.name(view))) is not None
        ]
    if pairs := [(ours, moved) for ours, moved in candidates if moved is not None]:
        return pairs
    raise InputError(
        "The two fits have no space in common, so their maps cannot be compared. Load both in the "
        "same template or atlas, or with the same subjects in their own spaces."
    )


def _moved(
    maps: np.ndarray, source: Inputs, view: int, target: Inputs, place: int
) -> np.ndarray | None:
    if source.layouts is None or target.layouts is None:
        return maps if maps.shape[1] == len(target.means[place]) else None
    old, new = source.layouts[view], target.layouts[place]
    return new.take(maps, old) if new.matches(old) else None
