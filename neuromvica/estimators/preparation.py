"""Check views for a fit, and hand them to the core."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from neuromvica.core.fit import Data
from neuromvica.core.settings import Progress
from neuromvica.core.sketch import MAX_COMMON, Form
from neuromvica.core.splits import People
from neuromvica.core.summary import stack
from neuromvica.errors import InputError
from neuromvica.estimators.inputs import Inputs, Timeline, checked_views, count_views, one_space
from neuromvica.estimators.recording import Recording, run_numbers
from neuromvica.estimators.sketching import find_blocks, sketch_views
from neuromvica.runtime.lazy import Lazy
from neuromvica.runtime.resources import require_memory
from neuromvica.runtime.store import Scratch
from neuromvica.views import Joined, Views

MIN_SAMPLES = 24
SAMPLES_PER_COMPONENT = 4
MAX_VIEWS = 1000
MAX_SIDE = 20_000  # the smaller of a view's samples and features


def prepare(
    views: Any,
    runs: Any,
    k: int | None,
    pool: bool,
    device: torch.device,
    progress: Progress,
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
    arrays = views.arrays if isinstance(views, Views) else views
    check_size([getattr(array, "shape", ()) for array in arrays], joined is not None)
    recordings = list(checked_views(views))
    for recording in (x for x in recordings if not x.rows.any()):
        raise InputError(f"{recording.name} is all NaN. Leave it out.")
    present = np.array([recording.rows for recording in recordings])
    _check_samples(recordings, present, k)
    timeline = like.timeline if like else Timeline.of(views, runs, present.shape[1])
    labels, layouts, cleaning = (like.labels, like.layouts, None) if like else (None, None, None)
    if isinstance(views, Views):
        labels, cleaning = list(views.labels), dict(views.cleaning)
        layouts = [space.layout for space in views.spaces]
        for label in (x for x, count in Counter(labels).items() if count > 1):
            raise InputError(f"Several views are labelled {label}. Give each a label of its own.")

    widths = [len(recording.columns) for recording in recordings]
    form, blocks = Form.of(present.shape[1], widths, joined is not None), None
    if pool and one_space(layouts, widths):
        blocks = find_blocks(recordings, layouts[0] if layouts else None, device)
    sketches = sketch_views(recordings, form, blocks, device, progress)
    streams = [recording.stream(device) for recording in recordings]
    mask = torch.from_numpy(present).to(device)[..., None].float()
    summary = stack(streams, sketches, form, mask, blocks)
    scratch = Scratch(share=0.1)
    means = [scratch.keep(x.spread(own["means"])) for x, own in zip(streams, sketches, strict=True)]
    signatures = [recording.signatures(recording.columns) for recording in recordings]
    keys = [recording.key for recording in recordings]
    inputs = Inputs(
        labels, layouts, cleaning, Lazy(np.asarray, means), signatures, timeline, 0, keys
    )
    numbers = torch.from_numpy(run_numbers(timeline.runs, present.shape[1])).to(device)
    return inputs, Data(streams, summary, mask, numbers, _people(joined, device))


def sketch_ahead(views: Views, device: torch.device, progress: Progress) -> None:
    """Store the part of stored views' sketches that will be the same in any group."""
    if views.joined is None:
        recordings = list(checked_views(views))
        form = Form.of(len(views.times), [len(x.columns) for x in recordings], joined=False)
        sketch_views(recordings, form, None, device, progress)


def _people(joined: Joined | None, device: torch.device) -> People | None:
    if joined is None:
        return None
    groups = torch.from_numpy(np.unique(joined.subjects, return_inverse=True)[1]).to(device)
    return People(groups, None if joined.phases is None else torch.tensor(joined.phases).to(device))


def check_size(shapes: Sequence[tuple[int, ...]], joined: bool = False) -> None:
    """Refuse from the shapes alone, before any value is read."""
    if any(len(shape) != 2 for shape in shapes):
        return
    n_views, n_samples, widths = len(shapes), shapes[0][0], [shape[1] for shape in shapes]
    what, remedy = f"{n_views} views of {n_samples} samples", "Use parcels or fewer samples."
    if not joined and min(n_samples, max(widths)) > MAX_SIDE:
        raise InputError(
            f"{what} and {max(widths)} features are too large. The smaller of samples and features "
            f"may be {MAX_SIDE:,}. {remedy}"
        )
    size = Form.of(n_samples, widths, joined).size
    # The summary, a fold's factors, the common scores, and a few sets of components.
    values = n_samples * (size + min(max(widths), MAX_COMMON) + 200) + 3 * size**2
    require_memory(4 * n_views * values, f"A fit of {what}", remedy)


def _check_samples(recordings: Sequence[Recording], present: np.ndarray, k: int | None) -> None:
    counts = (present & (present.sum(0) > 1)).sum(1)
    # A view that lacks runs leans on the others, so only the fullest needs the whole number.
    for view, each in ((counts.argmax(), SAMPLES_PER_COMPONENT), (counts.argmin(), 2)):
        if counts[view] < (needed := max(MIN_SAMPLES, each * (k or 1))):
            raise InputError(
                f"{recordings[view].name} has {counts[view]} samples that another view has too, "
                f"and needs {needed}: {each} a component, and {MIN_SAMPLES} at least. Ask for "
                "fewer components or leave the view out. Arrays are (time, features)."
            )
