"""Parcellate volumes or grayordinates as they are loaded."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from neuromvica.bids.messages import Log
from neuromvica.bids.names import BidsFile
from neuromvica.bids.parcels import find_table
from neuromvica.bids.recording import Recording
from neuromvica.errors import InputError
from neuromvica.runtime.store import make_key
from neuromvica.spaces.atlas import label_names, read_label_image
from neuromvica.spaces.cifti import CiftiSpace, read_labels
from neuromvica.spaces.files import listing
from neuromvica.spaces.parcellated import ParcellatedSpace
from neuromvica.spaces.volume import VolumeSpace


def parcellate(recordings: list[Recording], atlas: Path, log: Log) -> list[Recording]:
    """The recordings, which share a space, as means over each parcel's part of a subject's mask."""
    inner, table = recordings[0].space, None
    if isinstance(inner, VolumeSpace):
        grid, everywhere = read_label_image(atlas)
        numbers = grid.resample_labels(everywhere, inner.grid, inner.ids)
        table = find_table(atlas.parent, atlas)
        names = label_names(table, everywhere)
    else:
        assert isinstance(inner, CiftiSpace)
        numbers, names = read_labels(atlas, inner.axis)
    found, parcels = np.unique(np.append(numbers.clip(0), 0), return_inverse=True)
    columns = [names.get(number, f"parcel{number}") for number in found[1:].tolist()]
    if not columns or len(set(columns)) < len(columns):
        raise InputError(
            f"{atlas} has no parcel inside the data, or repeats a name. Give a label image in the "
            "same space as the series, with a name for each parcel."
        )
    if lost := [name for number, name in names.items() if number > 0 and number not in found]:
        log.note(f"These parcels lie outside the data, and are left out: {listing(lost)}.")
    named = [*BidsFile.parse(atlas).pick("atlas", "seg").values(), atlas.name.partition(".")[0]]
    name = re.sub("[^A-Za-z0-9]", "", named[0]) or "atlas"
    space = ParcellatedSpace(name, columns, inner, parcels[:-1] - 1)
    return [
        _averaged(recording, space, [*filter(None, (atlas, table))]) for recording in recordings
    ]


def _averaged(recording: Recording, space: ParcellatedSpace, sources: list[Path]) -> Recording:
    covered = np.isin(np.arange(len(space.feature_names)), space.parcels[recording.covered])
    return replace(
        recording,
        space=space,
        read=partial(_read, space, recording.read, recording.covered, covered),
        covered=covered,
        recipe=make_key("", recording.recipe, _own_parcels(space, recording.covered, covered)),
        sources=[*recording.sources, *sources],
        averaged=recording.width,
    )


def _own_parcels(space: ParcellatedSpace, inner: np.ndarray, covered: np.ndarray) -> np.ndarray:
    """For each of a run's `inner` columns, its parcel among those `covered`, or -1."""
    return np.append(covered.cumsum() - 1, -1)[space.parcels[inner]]


def _read(
    space: ParcellatedSpace,
    read: Callable[[np.ndarray, np.ndarray], None],
    inner: np.ndarray,
    covered: np.ndarray,
    out: np.ndarray,
    rows: np.ndarray,
) -> None:
    replace(space, parcels=_own_parcels(space, inner, covered)).read(read, out, rows)
