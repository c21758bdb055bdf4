"""A fitted model's recipe, set up to be fitted again on parts of some views."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from neuromvica.core.fit import Data
from neuromvica.core.refit import Refitter
from neuromvica.core.settings import Progress
from neuromvica.errors import InputError
from neuromvica.estimators.arguments import find_device
from neuromvica.estimators.inputs import Inputs, Timeline
from neuromvica.estimators.jobs import spread
from neuromvica.estimators.multiview import MultiViewICA
from neuromvica.estimators.preparation import prepare
from neuromvica.estimators.recording import Recording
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
        given = {view: found for view, found in fitted.match(views) if found.rows.any()}
        positions = sorted(given)
        arrays = [given[view] for view in positions]
        reference = None
        if model.reference is not None:
            if (view := fitted.position(model.reference)) not in given:
                raise InputError(f"Pass {fitted.name(view)} too: it is the model's reference.")
            reference = positions.index(view)
        response = model.shared_response_
        if not _is_training_data(fitted, given):
            response = model.shared_response(views)
        if (
            runs is None
            and not isinstance(views, Views)
            and len(response) == len(fitted.timeline.runs)
        ):
            runs = fitted.timeline.runs
        labels, timeline = [*map(fitted.name, positions)], Timeline.of(views, runs, len(response))
        like = replace(fitted.select(positions), labels=labels, timeline=timeline)
        pool = model.pooling == "auto" and reference is None
        inputs, data = prepare(arrays, None, model.n_components_, pool, device, progress, like)
        refitter = Refitter(data, model._recipe(), reference, model.fit_summary_)
        return cls(inputs, data, refitter, torch.from_numpy(response).nan_to_num().to(device))


def refits(
    refitter: Refitter, parts: Sequence[tuple[list[int], Tensor]], progress: Progress, text: str
) -> list[tuple[Tensor, Tensor]]:
    """`Refitter.outputs` for each of some views and training samples."""
    data = refitter.summary.data
    progress(text, 0)
    size = len(data) * data.shape[1] * (data.shape[2] + 10 * refitter.record["width"])
    job, room = partial(_refit, refitter), 16 * size
    return spread(
        job, parts, data.device, size, progress, repeatable=True, portable=True, footprint=room
    )


def _refit(refitter: Refitter, part: tuple[list[int], Tensor]) -> tuple[Tensor, Tensor]:
    return refitter.outputs(*part)


def _is_training_data(fitted: Inputs, given: dict[int, Recording]) -> bool:
    """Whether they are stored views, with the keys of those that the model was fitted on."""
    keys = [given[view].key for view in sorted(given)]
    return all(keys) and keys == fitted.keys
