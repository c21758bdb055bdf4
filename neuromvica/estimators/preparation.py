"""Check views for a fit, and hand them to the core."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from neuromvica.core.coarse import neighbourhoods
from neuromvica.core.fit import Data
from neuromvica.core.splits import People
from neuromvica.core.summary import MAX_BLOCKS, summary_width
from neuromvica.errors import InputError
from neuromvica.estimators.inputs import Inputs, Timeline, checked_views, count_views
from neuromvica.estimators.recording import Recording, as_matrix, run_numbers
from neuromvica.views import Views

MIN_SAMPLES = 24
SAMPLES_PER_COMPONENT = 4
MAX_VIEWS = 1000
MAX_SIDE = 20_000  # the smaller of a view's samples and features
MAX_SUMMARY = 4 * 10**9  # views times samples times that side


def prepare(
    views: Any,
    runs: Any,
    k: int | None,
    pool: bool,
    device: torch.device,
    like: Inputs | None = None,
) -> tuple[Inputs, Data]:
    """Check views for a fit of k components. `pool` allows a filter common to all.

    Plain arrays take their labels, layouts and timeline from `like`.
    """
    if not 2 <= count_views(views) <= MAX_VIEWS:
        raise InputError(
            f"There are {len(views)} views, and a fit takes 2 to {MAX_VIEWS}. Pass a list of "
            "(time, features) arrays. For one recording, use TemporalICA or ComonICA."
        )
    joined = like.timeline.joined if like else getattr(views, "joined", None)
    if joined is None:
        check_size([getattr(view, "shape", ()) for view in views])
    rows, means, signatures = [], [], []
    for recording in checked_views(views):
        if not recording.rows.any():
            raise InputError(f"{recording.name} is all NaN. Leave it out.")
        rows.append(recording.rows)
        means.append(recording.means())
        signatures.append(recording.signatures(means[-1]))
    timeline = like.timeline if like else Timeline.of(views, runs, len(rows[0]))
    inputs = Inputs(None, None, None, means, signatures, timeline)
    if like:
        inputs = replace(inputs, labels=like.labels, layouts=like.layouts)
    if isinstance(views, Views):
        layouts = [space.layout for space in views.spaces]
        inputs = replace(
            inputs, labels=list(views.labels), layouts=layouts, cleaning=dict(views.cleaning)
        )
    present, widths = np.array(rows), [len(own) for own in means]
    _check_samples(inputs, present, k)

    def read(view: int) -> tuple[Tensor, Tensor]:
        values = as_matrix(inputs.name(view), views[view])
        recording = Recording(inputs.name(view), values, rows[view], ~np.isnan(means[view]))
        standardised, deviations = recording.standardised(means[view])
        return torch.from_numpy(standardised).to(device), torch.from_numpy(deviations).to(device)

    positions = None
    if pool and inputs.share_a_space:
        grid = inputs.layouts[0].positions if inputs.layouts else None
        positions = (
            torch.tensor(np.arange(widths[0])[:, None] if grid is None else grid).to(device).float()
        )
        if inputs.layouts and grid is None and widths[0] > MAX_BLOCKS:  # surfaces have no grid
            positions = neighbourhoods([read(view)[0] for view in range(min(len(widths), 3))])
    people = None
    if joined is not None:
        groups = torch.from_numpy(np.unique(joined.subjects, return_inverse=True)[1]).to(device)
        people = People(
            groups, None if joined.phases is None else torch.tensor(joined.phases).to(device)
        )
    numbers = torch.from_numpy(run_numbers(timeline.runs, present.shape[1])).to(device)
    return inputs, Data(
        read,
        torch.from_numpy(present).to(device)[..., None].float(),
        numbers,
        widths,
        positions,
        people,
    )


def check_size(shapes: list[tuple[int, ...]]) -> None:
    """Refuse from the shapes alone, before any value is read."""
    if any(len(shape) != 2 for shape in shapes):
        return
    n_views, n_samples, widths = len(shapes), shapes[0][0], [shape[1] for shape in shapes]
    side = summary_width(n_samples, widths)
    if side > MAX_SIDE or n_views * n_samples * side > MAX_SUMMARY:
        raise InputError(
            f"{n_views} views of {n_samples} samples and {max(widths)} features are too large. The "
            f"smaller of samples and features may be {MAX_SIDE:,}, and views times samples times "
            f"that may be {MAX_SUMMARY:,}. Use parcels, a mask or fewer samples."
        )


def _check_samples(inputs: Inputs, present: np.ndarray, k: int | None) -> None:
    counts = (present & (present.sum(0) > 1)).sum(1)
    # A view that lacks runs leans on the others, so only the fullest needs the whole number.
    for view, each in ((counts.argmax(), SAMPLES_PER_COMPONENT), (counts.argmin(), 2)):
        if counts[view] < (needed := max(MIN_SAMPLES, each * (k or 1))):
            raise InputError(
                f"{inputs.name(int(view))} has {counts[view]} samples that another view has too, "
                f"and needs {needed}: {each} a component, and {MIN_SAMPLES} at least. Ask for "
                "fewer components or leave the view out. Arrays are (time, features)."
            )
