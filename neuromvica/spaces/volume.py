"""Voxels of NIfTI volumes as columns."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

import nibabel as nib
import numpy as np

from neuromvica.errors import InputError
from neuromvica.spaces.grid import Grid
from neuromvica.spaces.nifti import Nifti, open_nifti
from neuromvica.views import Layout


@dataclass(frozen=True, eq=False)
class VolumeSpace:
    """Chosen voxels of one grid.

    Attributes
    ----------
    name
        The coordinate system: a template, or a subject's own space with the subject in its name.
    grid
        The voxel grid.
    ids
        (features,) the chosen voxels' ids on the grid.
    entities
        The BIDS entities that name the space, such as ``space`` and ``res``.
    """

    name: str
    grid: Grid
    ids: np.ndarray
    entities: Mapping[str, str]

    feature_names = None
    has_image = True
    extension = ".nii.gz"
    hemispheres = ()

    @cached_property
    def layout(self) -> Layout:
        """What the columns are."""
        return Layout(self.name, self.ids, self.grid.shape, self.grid.affine)

    def to_image(self, maps: np.ndarray) -> nib.Nifti1Image:
        """Turn (features,) or (maps, features) values into a float32 image."""
        return self.grid.image(self.ids, maps, self.entities.get("space"))

    def read(
        self,
        bold: Nifti,
        mask: Path | np.ndarray | None,
        fwhm: float | None,
        out: np.ndarray,
        rows: np.ndarray,
    ) -> None:
        """Stream a run into a matrix, as changes from the first volume that is kept.

        Subtracting that volume at the file's own precision keeps a large mean from using up
        float32's digits.

        Parameters
        ----------
        bold
            The run, on any grid.
        mask
            The run's brain mask, if it has one. Resampling draws on these voxels only.
        fwhm
            Millimetres of Gaussian smoothing, which is applied to whole volumes.
        out
            (time, features) the matrix to fill.
        rows
            (volumes,) the row of `out` for each volume in the file, or -1 to skip it.
        """
        inside, baseline = read_mask(mask, bold.grid), None
        sample = bold.grid.sampler(inside, self.grid, self.ids)
        needed = self.ids if bold.grid == self.grid else np.flatnonzero(inside)
        smooth = bold.grid.smoother(fwhm, needed) if fwhm else np.asarray
        with np.errstate(invalid="ignore", over="ignore"):
            for volume, row in zip(bold.volumes(), rows, strict=True):
                if row < 0:
                    continue
                values = sample(smooth(volume))
                if baseline is None:
                    baseline = values.astype(np.result_type(values, np.float32))
                np.subtract(values, baseline, out=out[row])
                if bold.slope != 1:
                    out[row] *= bold.slope


def compute_mask(bold: Nifti, n_volumes: int) -> np.ndarray:
    """The head's voxels, from the mean of a run's first volumes."""
    from nilearn.masking import compute_epi_mask

    mean = np.mean(list(islice(bold.volumes(), n_volumes)), axis=0) * bold.slope + bold.intercept
    image = bold.grid.image(np.arange(len(mean)), mean, None)
    mask: np.ndarray = np.zeros(0, bool)
    with warnings.catch_warnings(action="ignore"):
        # Opening removes specks, but also a brain that is only a few voxels thick.
        for opening in (2, 0):
            if not mask.any():
                found = compute_epi_mask(image, opening=opening, connected=False)
                mask = np.asarray(found.dataobj).ravel(order="F") > 0
    if not mask.any():
        raise InputError(f"No brain stands out in {bold.path}. Give a mask with mask= (--mask).")
    return mask


def varying_voxels(bold: Nifti, n_volumes: int) -> np.ndarray:
    """The brain of a run that has lost its mean: the voxels that change in its first volumes."""
    first = np.array(list(islice(bold.volumes(), n_volumes)))
    return (first != first[0]).any(0) & np.isfinite(first[0])


def read_mask(path: Path | np.ndarray | None, grid: Grid) -> np.ndarray:
    """Return the voxels of `grid` where a mask exceeds one half, or all if there is no mask."""
    if isinstance(path, np.ndarray):
        return path
    if path is None:
        return np.ones(grid.size, dtype=bool)
    nifti = open_nifti(path)
    mask = nifti.only_volume() > 0.5
    if not mask.any():
        raise InputError(f"{path} is an empty mask: no voxel exceeds 0.5. Give a binary mask.")
    mask = nifti.grid.resample_mask(mask, grid)
    if not mask.any():
        raise InputError(f"{path} lies outside the images. Give a mask in the same space as them.")
    return mask
