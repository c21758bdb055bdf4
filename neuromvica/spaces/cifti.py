"""Grayordinates or parcels of CIFTI series as columns."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.parsers.expat import ExpatError

import nibabel as nib
import numpy as np
from nibabel import cifti2

from neuromvica.errors import InputError
from neuromvica.spaces.files import content_size, copy_rows, damaged
from neuromvica.spaces.nifti import HEADER_ERRORS
from neuromvica.views import Layout

_ERRORS = (*HEADER_ERRORS, ExpatError, ElementTree.ParseError, KeyError, cifti2.Cifti2HeaderError)
_HEADER_BYTES, _XML_CODE = 540, 32
_BLOCK = 512  # columns read at once, few enough to be transposed in the cache


@dataclass(frozen=True, eq=False)
class CiftiSpace:
    """The columns of a dense or parcellated series, as its brain-model or parcels `axis`."""

    name: str
    axis: Any
    entities: Mapping[str, str]

    has_image = True
    hemispheres = ()

    @property
    def feature_names(self) -> Sequence[str] | None:
        """The parcels' names, if the columns are parcels."""
        return self.axis.name.tolist() if isinstance(self.axis, cifti2.ParcelsAxis) else None

    @property
    def extension(self) -> str:
        """That of the images."""
        return ".pscalar.nii" if self.feature_names else ".dscalar.nii"

    @cached_property
    def layout(self) -> Layout:
        """What the columns are."""
        names = self.feature_names
        return Layout(self.name, np.array(names) if names else grayordinates(self.axis))

    def to_image(self, maps: np.ndarray) -> nib.Cifti2Image:
        """Turn (features,) or (maps, features) values into a float32 scalar image."""
        values = np.nan_to_num(np.atleast_2d(maps)).astype(np.float32)
        names = cifti2.ScalarAxis([f"map {index}" for index in range(len(values))])
        image = nib.Cifti2Image(values, (names, self.axis))
        intent = "ConnParcelScalr" if self.feature_names else "ConnDenseScalar"
        image.nifti_header.set_intent(intent, name=intent)
        return image


@dataclass(frozen=True, eq=False)
class CiftiSeries:
    """A series whose header has been checked."""

    path: Path
    axis: Any
    n_volumes: int
    tr: float
    data: Any

    def read(self, out: np.ndarray, rows: np.ndarray) -> None:
        """See `copy_rows`."""
        try:
            for start in range(0, out.shape[1], _BLOCK):  # the file has one column after another
                part = np.s_[:, start : start + _BLOCK]
                copy_rows(np.ascontiguousarray(self.data[part]), out[part], rows)
        except _ERRORS as error:
            raise damaged(self.path, error) from error


def open_series(path: Path) -> CiftiSeries:
    """Read the header of a dtseries or ptseries file."""
    data, (time, columns) = _open(path)
    if not isinstance(time, cifti2.SeriesAxis):
        raise InputError(f"{path} is not a time series. Give a dtseries or ptseries file.")
    if isinstance(columns, cifti2.ParcelsAxis) and len(set(columns.name)) < len(columns):
        raise InputError(f"{path} repeats a parcel's name. Give each parcel its own.")
    return CiftiSeries(path, columns, len(time), float(time.step), data)


def read_labels(path: Path, axis: Any) -> tuple[np.ndarray, dict[int, str]]:
    """A dlabel file's number for each grayordinate of `axis`, or 0, and the numbers' names."""
    data, (maps, columns) = _open(path)
    if not isinstance(maps, cifti2.LabelAxis):
        raise InputError(f"{path} is not a dlabel file. Give one as the atlas of CIFTI series.")
    surfaces = columns.nvertices.items()
    if any(axis.nvertices.get(name, count) != count for name, count in surfaces):
        raise InputError(f"{path} is on another surface mesh than the series. Resample it.")
    ours, theirs = (Layout("", grayordinates(x)) for x in (axis, columns))
    numbers = np.nan_to_num(ours.take(np.asarray(data[0], float), theirs))
    return numbers.round().astype(int), {key: name for key, (name, _) in maps.label[0].items()}


def grayordinates(axis: Any) -> np.ndarray:
    """(columns,) a number for each, from its structure and its vertex or voxel."""
    names, structures = np.unique(axis.name, return_inverse=True)
    # A checksum of the name is the same in every file and release.
    codes = np.array([zlib.crc32(name.encode()) % 2**22 for name in names])
    places = np.where(axis.surface_mask, axis.vertex, axis.voxel @ [1, 2**12, 2**24])
    return codes[structures] * 2**40 + places


def _open(path: Path) -> tuple[Any, list[Any]]:
    """A file's unread values, and its two axes."""
    size = content_size(path)
    try:
        with path.open("rb") as file:
            is_nifti2 = nib.Nifti2Header.may_contain_header(file.read(_HEADER_BYTES))
            file.seek(0)
            header: Any = nib.Nifti2Header.from_fileobj(file) if is_nifti2 else None
        parts = [x.content for x in (header.extensions if header else ()) if x.code == _XML_CODE]
        if not parts or len(shape := header.get_data_shape()[4:]) != 2:
            raise InputError(f"{path} is not a CIFTI-2 file of two dimensions. Check its name.")
        axes = _axes(parts[0])
        data = nib.arrayproxy.ArrayProxy(path, header, mmap=False).reshape(shape)
    except _ERRORS as error:
        raise error if isinstance(error, InputError) else damaged(path, error) from error
    if (claimed := data.offset + shape[0] * shape[1] * data.dtype.itemsize) > size:
        raise damaged(path, f"its header claims {claimed:,} bytes, and it has {size:,}")
    if tuple(map(len, axes)) != shape:
        raise damaged(path, f"its axes do not describe its {shape} values")
    return data, axes


def _axes(xml: bytes) -> list[Any]:
    """Each axis is parsed apart, because the slow one is the same in all of a study's files."""
    texts = {
        int(dimension): ElementTree.tostring(element).strip()
        for element in ElementTree.fromstring(xml.rstrip(b"\0")).iter("MatrixIndicesMap")
        for dimension in element.attrib["AppliesToMatrixDimension"].split(",")
    }
    return [_axis(texts[dimension], dimension) for dimension in (0, 1)]


@lru_cache(maxsize=8)
def _axis(text: bytes, dimension: int) -> Any:
    xml = b'<CIFTI Version="2"><Matrix>%b</Matrix></CIFTI>' % text
    return cifti2.Cifti2Extension.from_bytes(xml).get_object().get_axis(dimension)
