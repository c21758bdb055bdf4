"""Where a space's features lie. They are numbered from 1 here, and 0 means none."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import nibabel as nib
import numpy as np
from nibabel import cifti2

from neuromvica.plotting.templates import FSAVERAGE, FSLR
from neuromvica.views import Space

_CORTEX = {"L": "CIFTI_STRUCTURE_CORTEX_LEFT", "R": "CIFTI_STRUCTURE_CORTEX_RIGHT"}
# Each finer fsaverage mesh begins with the vertices of fsaverage5.
_FSAVERAGE_SIZES, _FSLR_SIZE = (10_242, 40_962, 163_842), 32_492


@dataclass(frozen=True, eq=False)
class Volume:
    """A 3-D array and its (4, 4) map to millimetres, in which x grows to the subject's right."""

    values: np.ndarray
    affine: np.ndarray

    def at(self, points: np.ndarray, outside: int = 0) -> np.ndarray:
        """The nearest voxel's value at (..., 3) points."""
        ijk = nib.affines.apply_affine(np.linalg.inv(self.affine), points)
        axes = np.moveaxis(np.floor(ijk + 0.5).astype(int), -1, 0)
        kept = tuple(axis.clip(0, n - 1) for axis, n in zip(axes, self.values.shape, strict=True))
        return np.where((axes == kept).all(0), self.values[kept], outside)

    def points(self) -> np.ndarray:
        """(voxels, 3) the centres of those that are not zero."""
        return nib.affines.apply_affine(self.affine, np.argwhere(self.values))


@dataclass(frozen=True, eq=False)
class Anatomy:
    """The numbers of a space's features in a `volume`, and on each hemisphere's `vertices`.

    Attributes
    ----------
    in_template
        Whether the volume is in the adult MNI space, so that standard anatomy fits it.
    mesh
        The standard mesh that the vertices belong to, if it is one that can be drawn.
    """

    volume: Volume | None
    in_template: bool
    vertices: dict[str, np.ndarray]
    mesh: str | None

    @classmethod
    def of(cls, space: Space) -> "Anatomy":
        """Have the space write its features' numbers as an image, and read that."""
        name, volume, vertices = space.entities.get("space", ""), None, {}
        numbers = np.arange(1, len(space.layout.ids) + 1, dtype=np.float32)
        image = space.to_image(numbers) if space.has_image else {}
        if isinstance(image, dict):
            vertices = {side: part.darrays[0].data.astype(np.int32) for side, part in image.items()}
        elif isinstance(image, nib.Cifti2Image):
            volume, vertices = _grayordinates(image)
        else:
            volume = Volume(np.asarray(image.dataobj).astype(np.int32), image.affine)
        sizes, mesh = {*map(len, vertices.values())}, None
        if name.startswith("fsaverage") and sizes and sizes <= {*_FSAVERAGE_SIZES}:
            mesh = FSAVERAGE
        elif name in ("fsLR", "") and sizes == {_FSLR_SIZE}:
            mesh = FSLR
        # The voxels of fsLR's grayordinates are in MNI152NLin6Asym.
        return cls(volume, name.startswith("MNI152") or mesh == FSLR, vertices, mesh)


def _grayordinates(image: Any) -> tuple[Volume | None, dict[str, np.ndarray]]:
    axis, numbers = image.header.get_axis(1), np.asarray(image.dataobj[0], np.int32)
    surfaces = {name: np.zeros(size, np.int32) for name, size in axis.nvertices.items()}
    voxels = np.zeros(axis.volume_shape or (0, 0, 0), np.int32)
    for name, places, own in _parts(axis, numbers):
        if name is None:
            voxels[tuple(places.T)] = own
        else:
            surfaces[name][places] = own
    sides = {side: surfaces[name] for side, name in _CORTEX.items() if name in surfaces}
    return Volume(voxels, axis.affine) if voxels.any() else None, sides


def _parts(axis: Any, numbers: np.ndarray) -> Iterator[tuple[str | None, np.ndarray, Any]]:
    """A surface's name and some vertices, or None and some voxels, with their numbers."""
    if isinstance(axis, cifti2.ParcelsAxis):
        for voxels, vertices, number in zip(axis.voxels, axis.vertices, numbers, strict=True):
            yield None, voxels.reshape(-1, 3), number
            yield from ((name, places, number) for name, places in vertices.items())
        return
    in_volume = axis.volume_mask
    yield None, axis.voxel[in_volume], numbers[in_volume]
    for name in axis.nvertices:
        yield name, axis.vertex[axis.name == name], numbers[axis.name == name]
