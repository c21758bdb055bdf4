"""Voxel grids: moving values between two of them, and writing values on one as an image."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

import nibabel as nib
import numpy as np

from neuromvica.views import AFFINE_TOLERANCE_MM

ALIGNED, MNI = 2, 4  # NIfTI's codes for what an affine maps to
SNAP_VOXELS = 1e-3


@dataclass(frozen=True, eq=False)
class Grid:
    """A 3-D shape, its map to millimetres and the map's NIfTI code.

    A voxel's id is its position in the order that NIfTI stores, first axis fastest.
    """

    shape: tuple[int, ...]
    affine: np.ndarray
    code: int = ALIGNED

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Grid)
            and self.shape == other.shape
            and np.allclose(self.affine, other.affine, rtol=0, atol=AFFINE_TOLERANCE_MM)
        )

    @property
    def size(self) -> int:
        """The number of voxels."""
        return math.prod(self.shape)

    def resample_mask(self, mask: np.ndarray, target: "Grid") -> np.ndarray:
        """Return, for each voxel of `target`, whether the nearest voxel here is in `mask`."""
        if self == target:
            return mask
        nearest = np.floor(self._locate(target, np.arange(target.size)) + 0.5)
        return self._lookup(nearest, mask)[1]

    def resample_labels(self, labels: np.ndarray, target: "Grid", ids: np.ndarray) -> np.ndarray:
        """Return the nearest of some flat labels to the voxels `ids` of `target`, or 0 outside."""
        nearest, inside = self._lookup(np.floor(self._locate(target, ids) + 0.5), labels != 0)
        return np.where(inside, labels[nearest], 0)

    def smoother(self, fwhm: float, ids: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """Return a function that smooths a flat volume at the voxels `ids`, by `fwhm` mm.

        It equals scipy's Gaussian filter, with non-finite voxels as zero, but is a matrix product
        along each axis of the box around `ids`. Outside that box the result is undefined.
        """
        sigmas = fwhm / np.sqrt(8 * np.log(2)) / np.linalg.norm(self.affine[:3, :3], axis=0)
        shape = self.shape[::-1]
        axes = map(_kernel, shape, sigmas[::-1], np.unravel_index(ids, shape))
        (slabs, rows, columns), box, reach = zip(*axes, strict=True)

        def smooth(volume: np.ndarray) -> np.ndarray:
            values = volume.reshape(shape)[reach].astype(np.result_type(volume, np.float32))
            values[~np.isfinite(values)] = 0
            values = rows @ (values @ columns.T)
            whole = np.empty(shape, values.dtype)
            np.matmul(slabs, values.swapaxes(0, 1), out=whole[box].swapaxes(0, 1))
            return whole.ravel()

        return smooth

    def sampler(
        self, mask: np.ndarray, target: "Grid", ids: np.ndarray
    ) -> Callable[[np.ndarray], np.ndarray]:
        """Return a function from a flat volume here to its values at the voxels `ids` of `target`.

        Between grids it interpolates trilinearly from the voxels in `mask` alone, so that
        nothing from outside the brain leaks in.
        """
        if self == target:
            return lambda volume: volume.take(ids)
        from scipy import sparse

        points = self._locate(target, ids)
        corners = np.floor(points) + np.array([*itertools.product((0, 1), repeat=3)])[:, None]
        columns, usable = self._lookup(corners, mask)
        weights = (1 - np.abs(points - corners)).prod(axis=-1) * usable
        corner, row = np.nonzero(weights)
        values = weights[corner, row] / weights.sum(axis=0)[row]
        matrix = sparse.csr_array((values, (row, columns[corner, row])), (len(ids), self.size))
        return lambda volume: matrix @ volume

    def image(self, ids: np.ndarray, values: np.ndarray, space: str | None) -> nib.Nifti1Image:
        """Return a float32 image with `values`, (voxels,) or (maps, voxels), at the voxels `ids`.

        NaN and all other voxels become zero.
        """
        flat = np.zeros((*values.shape[:-1], self.size), dtype=np.float32)
        flat[..., ids] = np.where(np.isnan(values), 0, values)
        data = flat.T.reshape(self.shape + values.shape[:-1], order="F")
        image = nib.Nifti1Image(data, self.affine)
        code = MNI if space and space.startswith("MNI") else self.code
        image.set_qform(self.affine, code)
        image.set_sform(self.affine, code)
        image.header.set_xyzt_units("mm")
        image.header.set_intent("estimate")
        return image

    def _locate(self, target: "Grid", ids: np.ndarray) -> np.ndarray:
        """(ids, 3) positions of the target's voxels, in this grid's voxel coordinates."""
        ijk = np.column_stack(np.unravel_index(ids, target.shape, order="F"))
        points = nib.affines.apply_affine(np.linalg.solve(self.affine, target.affine), ijk)
        # Dropping the headers' float32 error makes a mere flip or crop an exact copy.
        return np.where(np.abs(points - points.round()) < SNAP_VOXELS, points.round(), points)

    def _lookup(self, ijk: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The ids of (..., 3) whole coordinates, and whether each is on the grid and in `mask`."""
        axes = tuple(np.moveaxis(ijk.astype(np.intp), -1, 0))
        ids = np.ravel_multi_index(axes, self.shape, mode="clip", order="F")
        return ids, ((ijk >= 0) & (ijk < self.shape)).all(axis=-1) & mask[ids]


def _kernel(size: int, sigma: float, wanted: np.ndarray) -> tuple[np.ndarray, slice, slice]:
    """A Gaussian along one axis as a matrix, with the places that it writes and reads."""
    from scipy.ndimage import gaussian_filter

    box = slice(wanted.min(), wanted.max() + 1)
    matrix = gaussian_filter(np.eye(size, dtype=np.float32), (sigma, 0))[box]
    (used,) = np.nonzero(matrix.any(axis=0))
    reach = slice(used[0], used[-1] + 1)
    return np.ascontiguousarray(matrix[:, reach]), box, reach
