"""Parcellate volumes or grayordinates as they are loaded."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from neuromvica.bids.messages import Log
from neuromvica.bids.names import BidsFile
from neuromvica.bids.parcels import find_table
from neuromvica.bids.recording import Recording
from neuromvica.errors import InputError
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
        replace(
            recording,
            space=space,
            read=partial(space.read, recording.read, recording.covered),
            covered=None,
            sources=[*recording.sources, *filter(None, (atlas, table))],
        )
        for recording in recordings
    ]
