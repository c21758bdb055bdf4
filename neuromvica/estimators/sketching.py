"""The first read of each view. A stored view's sketch is stored with it, and made only once."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from neuromvica.core.coarse import MAX_BLOCKS, similar_blocks, spatial_blocks
from neuromvica.core.settings import Progress
from neuromvica.core.sketch import MAX_COMMON, Form, sketch
from neuromvica.core.stream import WIDEST
from neuromvica.estimators.jobs import spread
from neuromvica.estimators.recording import Recording
from neuromvica.runtime.store import Entry, Scratch, Store, make_key
from neuromvica.views import Layout

_COMPARED = 3  # views in which features without coordinates are compared


def find_blocks(
    recordings: Sequence[Recording], layout: Layout | None, device: torch.device
) -> Tensor:
    """(features,) the coarse block of each feature of the views' common space."""
    width, grid = len(recordings[0].columns), layout and layout.positions
    if layout is None or grid is not None or width <= MAX_BLOCKS:
        positions = np.arange(width)[:, None] if grid is None else grid
        return spatial_blocks(torch.tensor(positions).to(device).float())
    some, scratch = recordings[:_COMPARED], Scratch()
    key = make_key("group", "blocks", [[x.key, x.columns] for x in some])
    store = _place(some[0], scratch)[0] if all(x.key for x in some) else scratch
    found = store.remember(
        key, lambda: {"blocks": similar_blocks([x.stream(device) for x in some]).cpu().numpy()}
    )
    return torch.tensor(np.asarray(found["blocks"])).to(device)


def sketch_views(
    recordings: Sequence[Recording],
    form: Form,
    blocks: Tensor | None,
    device: torch.device,
    progress: Progress,
) -> list[Entry]:
    """Both results of `sketch` for each view, in one entry."""
    blocks = None if blocks is None or len(blocks) <= MAX_COMMON else blocks
    length, width = len(recordings[0].rows), max(len(x.columns) for x in recordings)
    scratch, size = Scratch(), length * width
    job = partial(_sketch, scratch, form, blocks, device)
    stored = form.kind != "values" and all(x.stored for x in recordings)
    portable = stored and all(_place(x, scratch)[0].shared for x in recordings)
    room = 4 * length * (3 * min(length, 8 * form.size) + 3 * WIDEST)
    progress("Summarising the views", 0)
    sketches = spread(
        job,
        recordings,
        device,
        size,
        progress,
        repeatable=stored,
        portable=portable,
        footprint=room,
    )
    for recording, entry in zip(recordings, sketches, strict=True):
        recording.check_deviations(np.asarray(entry["deviations"]))
    return sketches


def _place(recording: Recording, scratch: Scratch) -> tuple[Store, str]:
    """Where what is made from a view is kept, and the key of the view."""
    stored = recording.stored
    return (stored.store, stored.key) if stored else (scratch, f"memory/{id(recording)}")


def _sketch(
    scratch: Scratch, form: Form, blocks: Tensor | None, device: torch.device, view: Recording
) -> Entry:
    form, (store, key) = form.own(len(view.columns)), _place(view, scratch)
    store = scratch if form.kind == "values" else store  # those are in the store already
    owner = key.partition("/")[0]
    keys = [make_key(owner, key, form.kind, form.size)]
    if blocks is not None:
        numbers = blocks.cpu().numpy()
        keys.append(make_key(owner, key, numbers[view.columns], int(numbers.max())))
    known = [store.recall(key) for key in keys]
    if not all(known):
        made = sketch(view.stream(device), form, blocks, only_sums=bool(known[0]))
        known = [
            entry or store.write(key, {name: x.cpu().numpy() for name, x in tensors.items()})
            for key, entry, tensors in zip(keys, known, made, strict=False)
        ]
    return {name: value for entry in known for name, value in (entry or {}).items()}
