"""NIfTI files, checked from their headers and then streamed one volume at a time."""

import os
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import nibabel as nib
import numpy as np
from isal import igzip, isal_zlib
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError

from neuromvica.errors import InputError
from neuromvica.spaces.files import content_size, damaged
from neuromvica.spaces.grid import Grid

MAX_VOXELS = 2**27
MAX_VOLUMES = 100_000
MAX_GZIP_RATIO = 1032  # the most that DEFLATE can compress
_RELEASE = 16  # volumes
SECONDS_PER_UNIT = {16: 1e-3, 24: 1e-6}  # by the time bits of xyzt_units
# isal's type stub declares its error class as an instance.
READ_ERRORS = (OSError, EOFError, zlib.error, cast(type[Exception], isal_zlib.error))
HEADER_ERRORS = (*READ_ERRORS, ImageFileError, HeaderDataError, ValueError)


@dataclass(frozen=True)
class Nifti:
    """What a NIfTI file's header says. A value is ``stored * slope + intercept``."""

    path: Path
    grid: Grid
    n_volumes: int
    tr: float
    dtype: np.dtype
    offset: int
    slope: float
    intercept: float

    def volumes(self) -> Iterator[np.ndarray]:
        """Yield each volume, flat and as stored."""
        size = self.grid.size * self.dtype.itemsize
        try:
            with self.path.open("rb") as file, ExitStack() as stack:
                stream = stack.enter_context(igzip.open(file)) if _is_gzip(self.path) else file
                stream.read(self.offset)
                for count in range(self.n_volumes):
                    if len(buffer := stream.read(size)) < size:
                        raise EOFError(f"it ends after {count} of {self.n_volumes} volumes")
                    yield np.frombuffer(buffer, self.dtype)
                    # A series is read once, and must not push cleaned runs out of the cache.
                    if count % _RELEASE == _RELEASE - 1 and hasattr(os, "posix_fadvise"):
                        os.posix_fadvise(file.fileno(), 0, file.tell(), os.POSIX_FADV_DONTNEED)
                stream.read(1)  # gzip verifies its checksum only on reaching the end
        except READ_ERRORS as error:
            raise damaged(self.path, error) from error

    def only_volume(self) -> np.ndarray:
        """Return the flat, scaled values of a mask or label image."""
        if self.n_volumes != 1:
            raise InputError(f"{self.path} has {self.n_volumes} volumes. Give a 3-D image.")
        (volume,) = self.volumes()
        return volume * np.float32(self.slope) + np.float32(self.intercept)


def open_nifti(path: Path) -> Nifti:
    """Read and check the header of a NIfTI-1 or NIfTI-2 volume, but none of its voxels."""
    size = content_size(path)
    try:
        image: Any = nib.load(path)
    except HEADER_ERRORS as error:
        raise damaged(path, error) from error
    if not (isinstance(image, nib.Nifti1Image) and path.suffix.lower() in (".nii", ".gz")):
        raise InputError(f"{path} is not a NIfTI volume. Give a .nii or .nii.gz volume.")
    data: Any = image.dataobj
    header = image.header
    nifti = Nifti(
        path,
        _grid(path, image),
        n_volumes=(*image.shape, 1)[3],
        tr=float(header["pixdim"][4]) * SECONDS_PER_UNIT.get(int(header["xyzt_units"]) & 56, 1),
        dtype=data.dtype,
        offset=data.offset,
        slope=data.slope,
        intercept=data.inter,
    )
    _check_content(nifti, size)
    return nifti


def _grid(path: Path, image: Any) -> Grid:
    shape = tuple(map(int, image.shape))
    if len(shape) < 3 or min(shape) < 1 or max(shape[4:], default=1) > 1:
        raise InputError(f"{path} has shape {shape}. Give a 3-D or 4-D image.")
    code = int(image.header["sform_code"] or image.header["qform_code"])
    if not (code and np.isfinite(image.affine).all() and np.linalg.det(image.affine)):
        raise InputError(
            f"{path} has no valid sform or qform, so its orientation is unknown. Repair the header."
        )
    return Grid(shape[:3], image.affine, code)


def _check_content(nifti: Nifti, file_size: int) -> None:
    if nifti.grid.size > MAX_VOXELS or nifti.n_volumes > MAX_VOLUMES:
        raise InputError(
            f"{nifti.path} claims {nifti.n_volumes:,} volume(s) of {nifti.grid.shape} voxels. The "
            f"limits are {MAX_VOLUMES:,} volumes and {MAX_VOXELS:,} voxels. Check its header."
        )
    if nifti.dtype.kind not in "iuf":
        raise InputError(f"{nifti.path} holds {nifti.dtype} values. Give an image of real numbers.")
    if nifti.offset < nib.Nifti1Header.single_vox_offset:
        raise damaged(nifti.path, f"its header puts the voxels at byte {nifti.offset}")
    claimed = nifti.offset + nifti.n_volumes * nifti.grid.size * nifti.dtype.itemsize
    if claimed > file_size * (MAX_GZIP_RATIO if _is_gzip(nifti.path) else 1):
        raise damaged(nifti.path, f"its header claims {claimed:,} bytes, and it has {file_size:,}")


def _is_gzip(path: Path) -> bool:
    return path.suffix.lower() == ".gz"
