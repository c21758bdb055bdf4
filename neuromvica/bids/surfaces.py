"""Opening CIFTI series, and GIFTI series a pair of hemispheres at a time."""

from dataclasses import replace
from functools import partial

import numpy as np

from neuromvica.bids.names import SCAN_ENTITIES, SPACE_ENTITIES, SUBJECT_SPACES, BidsFile
from neuromvica.bids.recording import Recording
from neuromvica.errors import InputError
from neuromvica.spaces.cifti import CiftiSpace, open_series
from neuromvica.spaces.gifti import GiftiSpace, gifti_shape

HEMISPHERES = ("L", "R")


def open_cifti(files: list[BidsFile]) -> list[Recording]:
    """Read the runs' headers. All must have the same grayordinates or parcels."""
    entities = files[0].pick(*SPACE_ENTITIES)
    if atlas := files[0].get("seg") or files[0].get("atlas"):
        entities["seg"] = atlas
    recordings, space = [], None
    for file in files:
        series = open_series(file.path)
        space = space or CiftiSpace("+".join(["CIFTI", *entities.values()]), series.axis, entities)
        if series.axis is not space.axis and series.axis != space.axis:
            raise InputError(
                f"{file.path} has {len(series.axis)} columns, which are not the {len(space.axis)} "
                f"of {files[0].path.name}. Bring all series to the same grayordinates or parcels."
            )
        present, covered = np.ones(series.n_volumes, bool), np.ones(len(space.axis), bool)
        read = replace(series, axis=None).read  # every run would hold a copy of the axis
        recordings.append(Recording(file, space, present, read, covered, header_tr=series.tr))
    return recordings


def open_gifti(files: list[BidsFile]) -> list[Recording]:
    """Join each scan's hemispheres. Every scan needs those that any has."""
    hemispheres = [side for side in HEMISPHERES if any(f.get("hemi") == side for f in files)]
    scans: dict[tuple[str | None, ...], dict[str | None, BidsFile]] = {}
    for file in files:
        scans.setdefault(tuple(map(file.get, SCAN_ENTITIES)), {})[file.get("hemi")] = file
    spaces: dict[str, GiftiSpace] = {}
    recordings = []
    for sides in scans.values():
        first = next(iter(sides.values()))
        if set(sides) != set(hemispheres):
            raise InputError(
                f"{first.path} lacks its other hemisphere, or a hemi-L or hemi-R in its name. "
                "Restore the file, or choose one hemisphere for all by a filter on hemi."
            )
        paths = [sides[side].path for side in hemispheres]
        lengths, counts = zip(*map(gifti_shape, paths), strict=True)
        entities = first.pick(*SPACE_ENTITIES)
        own = [first.subject] * (entities.get("space", "fsnative").lower() in SUBJECT_SPACES)
        name = "+".join([*own, *entities.values(), *hemispheres])
        vertices = dict(zip(hemispheres, counts, strict=True))
        space = spaces.setdefault(name, GiftiSpace(name, vertices, entities))
        if len(set(lengths)) > 1 or space.vertices != vertices:
            raise InputError(
                f"{' and '.join(map(str, paths))} have {lengths} volumes of {counts} vertices. "
                f"Both need the same volumes, and the {tuple(space.vertices.values())} vertices "
                "of the other runs. Resample them, or leave them out."
            )
        present, read = np.ones(lengths[0], dtype=bool), partial(space.read, paths)
        file, covered = sides[hemispheres[0]], np.ones(sum(counts), bool)
        recordings.append(Recording(file, space, present, read, covered, sources=paths[1:]))
    return recordings
