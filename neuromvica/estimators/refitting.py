"""A fitted model's recipe, set up to be fitted again on parts of some views."""

from dataclasses import dataclass
from typing import Any

import torch
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from neuromvica.core.fit import Data
from neuromvica.core.refit import Refitter
from neuromvica.core.settings import Progress
from neuromvica.errors import InputError
from neuromvica.estimators.arguments import find_device
from neuromvica.estimators.inputs import Inputs, Timeline, prepare
from neuromvica.estimators.multiview import MultiViewICA
from neuromvica.views import Views


@dataclass(frozen=True, eq=False)
class Study:
    """Views in a model's columns, with the model's (time, k) `response` to them, zero if absent."""

    inputs: Inputs
    data: Data
    refitter: Refitter
    response: Tensor

    @classmethod
    def of(cls, model: MultiViewICA, views: Any, runs: Any, progress: Progress) -> "Study":
        """Check and summarise the views. Those that are all NaN take no part."""
        check_is_fitted(model)
        fitted, device = model._fitted.inputs, find_device(model.device)
        given = {view: found.values for view, found in fitted.match(views) if found.rows.any()}
        positions = sorted(given)
        arrays, like = [given[view] for view in positions], fitted.select(positions)
        reference = None
        if model.reference is not None:
            if (view := fitted.position(model.reference)) not in given:
                raise InputError(f"Pass {fitted.name(view)} too: it is the model's reference.")
            reference = positions.index(view)
        if runs is None and isinstance(views, Views):
            runs = views.runs
        elif runs is None and arrays and len(arrays[0]) == len(fitted.timeline.runs):
            runs = fitted.timeline.runs
        pool = model.pooling == "auto" and reference is None
        inputs, data = prepare(arrays, runs, model.n_components_, pool, device, like)
        refitter = Refitter(data, model._recipe(), reference, model.fit_summary_, progress)
        response = torch.from_numpy(model.shared_response(views)).nan_to_num().to(device)
        labels = [fitted.name(view) for view in positions]
        timeline = Timeline.of(views, runs, len(response))
        named = Inputs(labels, inputs.layouts, None, inputs.means, inputs.signatures, timeline)
        return cls(named, data, refitter, response)
