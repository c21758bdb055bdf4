"""Opening volumes: each run's mask, and the grid and voxels that subjects share."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from neuromvica.bids.confounds import DENOISED
from neuromvica.bids.dataset import Dataset, companion
from neuromvica.bids.messages import MASK, PARTICIPANTS, Log
from neuromvica.bids.names import (
    NATIVE,
    NIFTI,
    RUN_SPACES,
    SPACE_ENTITIES,
    SUBJECT_SPACES,
    BidsFile,
)
from neuromvica.bids.recording import Recording
from neuromvica.bids.request import Request
from neuromvica.bids.selection import is_raw
from neuromvica.errors import InputError
from neuromvica.spaces.files import listing
from neuromvica.spaces.grid import Grid
from neuromvica.spaces.nifti import Nifti, open_nifti
from neuromvica.spaces.volume import VolumeSpace, compute_mask, read_mask, varying_voxels

_MASKED_FROM = 10  # volumes that a mask is computed from


@dataclass(frozen=True, eq=False)
class _Scan:
    """A run and its brain mask: a file, computed voxels, or None for all voxels."""

    file: BidsFile
    bold: Nifti
    mask: Path | np.ndarray | None
    fwhm: float | None


def open_volumes(
    dataset: Dataset, files: list[BidsFile], request: Request, log: Log, headers_only: bool
) -> list[Recording]:
    """Read the runs' headers and masks, and give every subject a feature space."""
    mask, chosen = request.path("mask"), request.path("mask") or request.path("atlas")
    scans = []
    for file, bold in [(file, open_nifti(file.path)) for file in files]:
        denoised = DENOISED.search(file.get("desc") or "")  # XCP-D writes no masks
        required = not (chosen or denoised or is_raw(file))
        own: Path | np.ndarray | None = _find_mask(dataset, file, required)
        if own is None and not (chosen or headers_only):
            own = (varying_voxels if denoised else compute_mask)(bold, _MASKED_FROM)
        scans.append(_Scan(file, bold, own, request.smoothing_fwhm))
    if is_raw(files[0]):
        log.warn(
            "These are raw series, not preprocessed: nothing corrects their motion, distortion or "
            "drift, or brings subjects into one space. For results to publish, run fMRIPrep."
        )
    space = files[0].entities.get("space", NATIVE)
    if space.lower() not in RUN_SPACES | SUBJECT_SPACES:
        name = "+".join(files[0].pick("space", "cohort").values())
        return _open_together(name, scans, mask, log)
    if chosen:
        grid = open_nifti(chosen).grid
        if all(scan.bold.grid == grid for scan in scans):
            log.note(f"All runs have the grid of {chosen.name}, so they are taken to share it.")
            return _open_together(space, scans, mask, log)
        raise InputError(
            f"One mask or atlas ({chosen}) cannot serve space {space}, which differs by subject. "
            "Drop it, or choose a template with space= (--space)."
        )
    subjects = _by_subject(scans)
    if space.lower() in RUN_SPACES and len(scans) > len(subjects):
        log.warn(
            f"In space {space} a subject's runs are not registered to each other, so a voxel may "
            "cover other tissue in each. Prefer T1w or a template, with space= (--space)."
        )
    return [
        recording
        for subject, runs in subjects.items()
        for recording in _open_together(f"{subject}_space-{space}", runs, None, log)
    ]


def _by_subject(scans: list[_Scan]) -> dict[str, list[_Scan]]:
    subjects: dict[str, list[_Scan]] = {}
    for scan in scans:
        subjects.setdefault(scan.file.subject, []).append(scan)
    return subjects


def _find_mask(dataset: Dataset, file: BidsFile, required: bool) -> Path | None:
    masks = dataset.beside(file, "mask", NIFTI)
    found = companion(
        file, (m for m in masks if m.get("desc") == "brain" and m.agrees(file, SPACE_ENTITIES))
    )
    if required and found is None:
        raise InputError(
            f"{file.path} has no *_desc-brain_mask.nii[.gz] beside it. Restore the mask, or give "
            f"one for all subjects with {MASK}."
        )
    return found


def _open_together(name: str, scans: list[_Scan], mask: Path | None, log: Log) -> list[Recording]:
    """Put scans of one coordinate system on one grid, with the same voxels as columns."""
    grid = _commonest(scan.bold.grid for scan in scans)
    if moved := [scan.file.path.name for scan in scans if scan.bold.grid != grid]:
        log.note(f"Resampled trilinearly to the commonest grid, {grid.shape}: {listing(moved)}.")
    own = {subject: _own_voxels(runs, grid) for subject, runs in _by_subject(scans).items()}
    chosen = read_mask(mask, grid) if mask else np.zeros(grid.size, dtype=bool)
    for voxels in () if mask else own.values():
        chosen[voxels] = True
    ids = np.flatnonzero(chosen)
    space = VolumeSpace(name, grid, ids, scans[0].file.pick(*SPACE_ENTITIES))
    covered = {subject: np.isin(ids, voxels) for subject, voxels in own.items()}
    if uncovered := [subject for subject, columns in covered.items() if not columns.any()]:
        raise InputError(
            f"No voxel lies in all the brain masks of {listing(uncovered)}"
            f"{f' and in {mask}' if mask else ''}. Check that the masks are in one space, "
            f"or leave the subject out with {PARTICIPANTS}."
        )
    return [
        Recording(
            scan.file,
            space,
            present=np.ones(scan.bold.n_volumes, dtype=bool),
            read=partial(space.read, scan.bold, scan.mask, scan.fwhm),
            covered=covered[scan.file.subject],
            header_tr=scan.bold.tr,
            sources=[path for path in (scan.mask, mask) if isinstance(path, Path)],
        )
        for scan in scans
    ]


def _commonest(grids: Iterable[Grid]) -> Grid:
    distinct: list[Grid] = []
    counts: list[int] = []
    for grid in grids:
        if grid not in distinct:
            distinct.append(grid)
            counts.append(0)
        counts[distinct.index(grid)] += 1
    return distinct[int(np.argmax(counts))]


def _own_voxels(scans: list[_Scan], grid: Grid) -> np.ndarray:
    """The ids of the voxels that every run of a subject covers."""
    inside = np.ones(grid.size, dtype=bool)
    for scan in scans:
        inside &= scan.bold.grid.resample_mask(read_mask(scan.mask, scan.bold.grid), grid)
    return np.flatnonzero(inside)
