"""The template brain at a chosen voxel size."""

from dataclasses import dataclass
from functools import cache

import nibabel as nib
import numpy as np
from scipy import ndimage

from neuromvica.views import Layout

SPACE = "MNI152NLin2009aSym"
_CENTRE_MM = np.array([0.0, -17.0, 6.0])
_EXTENT_MM = np.array([156.0, 192.0, 164.0])


@dataclass(frozen=True, eq=False)
class Anatomy:
    """Tissue at each voxel that touches the brain.

    Attributes
    ----------
    layout
        The grid and the voxels.
    positions
        (voxels, 3) MNI coordinates in millimetres.
    brain, grey, white, fluid
        (voxels,) the fraction of each voxel that they fill.
    baseline
        (voxels,) mean image intensity.
    gradient
        (voxels, 3) change of the baseline per millimetre.
    """

    layout: Layout
    positions: np.ndarray
    brain: np.ndarray
    grey: np.ndarray
    white: np.ndarray
    fluid: np.ndarray
    baseline: np.ndarray
    gradient: np.ndarray

    def smooth_noise(self, rng: np.random.Generator, count: int, fwhm: float) -> np.ndarray:
        """(count, voxels) Gaussian fields of unit variance, smoothed by `fwhm` millimetres."""
        shape, affine = grid_of(self.layout)
        sigma = fwhm / 2.355 / affine[0, 0]
        x, y, z = (_smoother(size, sigma) for size in shape)
        fields = np.empty((count, len(self.positions)), np.float32)
        for field in fields:
            white = rng.standard_normal(shape[::-1], dtype=np.float32)
            field[:] = (z @ (y @ white @ x.T).reshape(len(z), -1)).ravel()[self.layout.ids]
        return fields


def grid_of(layout: Layout) -> tuple[tuple[int, ...], np.ndarray]:
    """The shape and affine of a layout of voxels."""
    assert layout.shape is not None and layout.affine is not None
    return layout.shape, layout.affine


def to_image(layout: Layout, values: np.ndarray, tr: float = 1.0) -> nib.Nifti1Image:
    """(voxels,) or (volumes, voxels) values as an MNI image of the same data type."""
    shape, affine = grid_of(layout)
    flat = np.zeros((*values.shape[:-1], np.prod(shape)), values.dtype)
    flat[..., layout.ids] = values
    image = nib.Nifti1Image(flat.reshape(*values.shape[:-1], *shape[::-1]).T, affine)
    image.set_sform(affine, code="mni")
    image.set_qform(affine, code="mni")
    image.header.set_xyzt_units("mm", "sec")
    image.header["pixdim"][4] = tr
    return image


@cache
def load_anatomy(voxel_size: float) -> Anatomy:
    """Average the tissue maps of the ICBM 152 template over voxels of `voxel_size` mm."""
    shape = tuple(np.ceil(_EXTENT_MM / voxel_size).astype(int).tolist())
    affine = np.diag([voxel_size] * 3 + [1.0])
    affine[:3, 3] = _CENTRE_MM - voxel_size * (np.array(shape) - 1) / 2
    brain, grey, white = _tissues(shape, affine)
    fluid = np.clip(brain - grey - white, 0, 1)
    baseline = 1000 * grey + 800 * white + 1300 * fluid
    ids = np.flatnonzero(brain.ravel("F") > 0.02)
    layout = Layout(SPACE, ids, shape, affine)
    volumes = {"brain": brain, "grey": grey, "white": white, "fluid": fluid, "baseline": baseline}
    tissues = {name: volume.ravel("F")[ids] for name, volume in volumes.items()}
    gradient = np.column_stack([g.ravel("F")[ids] for g in np.gradient(baseline, voxel_size)])
    return Anatomy(layout, np.asarray(layout.positions, np.float32), gradient=gradient, **tissues)


def _tissues(shape: tuple[int, ...], affine: np.ndarray) -> list[np.ndarray]:
    fine_affine, volumes = _templates()
    to_fine = np.linalg.solve(fine_affine, affine)
    width = 2 * round(to_fine[0, 0] / 2 - 0.01) + 1  # Odd, so that averaging shifts nothing.
    return [
        ndimage.affine_transform(ndimage.uniform_filter(v, width), to_fine, 0, shape, order=1)
        for v in volumes
    ]


@cache
def _templates() -> tuple[np.ndarray, list[np.ndarray]]:
    """The affine of a 2 mm grid, and the brain, grey matter and white matter on it."""
    from nilearn import datasets  # Takes seconds to import, and reading a truth does not need it.

    images = [datasets.load_mni152_gm_template(), datasets.load_mni152_wm_template()]
    grey, white = (np.asarray(image.dataobj, np.float32)[::2, ::2, ::2] for image in images)
    brain = ndimage.binary_fill_holes(ndimage.binary_closing(grey + white > 0.3, iterations=2))
    return images[0].affine @ np.diag([2, 2, 2, 1]), [brain.astype(np.float32), grey, white]


def _smoother(size: int, sigma: float) -> np.ndarray:
    """Gaussian smoothing along one axis, as a matrix whose rows keep unit variance."""
    steps = np.subtract.outer(np.arange(size), np.arange(size)) / sigma
    weights = np.where(np.abs(steps) < 4, np.exp(-(steps**2) / 2), 0)
    return (weights / np.linalg.norm(weights, axis=1, keepdims=True)).astype(np.float32)
