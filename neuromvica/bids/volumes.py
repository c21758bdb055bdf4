"""Opening volumes: each run's mask, and the grid and voxels that subjects share."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial, reduce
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
from neuromvica.runtime.store import Store, as_bytes, from_bytes, make_key
from neuromvica.spaces.files import listing, stamp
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

    @property
    def recipe(self) -> list[object]:
        header = self.bold.dtype.str, self.bold.offset, self.bold.slope, self.bold.grid.affine
        return [header, self.mask, float(self.fwhm or 0)]

    def read(
        self, space: VolumeSpace, covered: np.ndarray, out: np.ndarray, rows: np.ndarray
    ) -> None:
        replace(space, ids=space.ids[covered]).read(self.bold, self.mask, self.fwhm, out, rows)


def open_volumes(
    dataset: Dataset,
    files: list[BidsFile],
    request: Request,
    store: Store,
    log: Log,
    headers_only: bool,
) -> list[Recording]:
    """Read the runs' headers and masks, and give every subject a feature space."""
    mask, chosen = request.path("mask"), request.path("mask") or request.path("atlas")
    scans = []
    for file, bold in [(file, _open(file, store)) for file in files]:
        denoised = DENOISED.search(file.get("desc") or "")  # XCP-D writes no masks
        required = not (chosen or denoised or is_raw(file))
        own: Path | np.ndarray | None = _find_mask(dataset, file, required)
        if own is None and not (chosen or headers_only):
            own = _computed_mask(file, bold, varying_voxels if denoised else compute_mask, store)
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


def _open(file: BidsFile, store: Store) -> Nifti:
    """The header, which is stored so that a rerun opens no series."""

    def header() -> dict[str, np.ndarray]:
        bold = open_nifti(file.path)
        grid, rest = bold.grid, vars(bold) | {"path": None, "grid": None, "dtype": bold.dtype.str}
        return {"affine": grid.affine, "rest": as_bytes([grid.shape, grid.code, rest])}

    entry = store.remember(make_key(file.subject, "header", stamp(file.path)), header)
    shape, code, rest = from_bytes(entry["rest"])
    grid = Grid(tuple(shape), np.asarray(entry["affine"]), code)
    return Nifti(**rest | {"path": file.path, "grid": grid, "dtype": np.dtype(rest["dtype"])})


def _computed_mask(
    file: BidsFile, bold: Nifti, method: Callable[[Nifti, int], np.ndarray], store: Store
) -> np.ndarray:
    key = make_key(file.subject, method.__name__, stamp(file.path))
    return np.asarray(store.remember(key, lambda: {"mask": method(bold, _MASKED_FROM)})["mask"])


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
    if not mask:
        chosen |= _unpacked(reduce(np.bitwise_or, own.values()), grid)
    ids = np.flatnonzero(chosen)
    space = VolumeSpace(name, grid, ids, scans[0].file.pick(*SPACE_ENTITIES))
    covered = {subject: _unpacked(voxels, grid)[ids] for subject, voxels in own.items()}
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
            read=partial(scan.read, space, columns := covered[scan.file.subject]),
            covered=columns,
            recipe=make_key("", grid.shape, grid.affine, ids[columns], scan.recipe),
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
    """The voxels that every run of a subject covers, as bits, since there may be many subjects."""
    inside = np.ones(grid.size, dtype=bool)
    for scan in scans:
        inside &= scan.bold.grid.resample_mask(read_mask(scan.mask, scan.bold.grid), grid)
    return np.packbits(inside)


def _unpacked(bits: np.ndarray, grid: Grid) -> np.ndarray:
    return np.unpackbits(bits, count=grid.size).view(bool)
