"""Vertices of GIFTI series as columns, one hemisphere after the other."""

import binascii
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from xml.etree.ElementTree import ParseError, iterparse
from xml.parsers.expat import ExpatError

import nibabel as nib
import numpy as np
from isal import isal_zlib
from nibabel.gifti import GiftiDataArray, GiftiMetaData

from neuromvica.errors import InputError
from neuromvica.spaces.files import content_size, copy_rows, damaged
from neuromvica.spaces.nifti import HEADER_ERRORS, MAX_GZIP_RATIO, MAX_VOLUMES
from neuromvica.views import Layout

_ERRORS = (*HEADER_ERRORS, ExpatError, ParseError, KeyError, StopIteration)
_USUAL = {
    "Encoding": "GZipBase64Binary",
    "DataType": "NIFTI_TYPE_FLOAT32",
    "Endian": "LittleEndian",
    "Dimensionality": "1",
}
_STRUCTURES = {"L": "CortexLeft", "R": "CortexRight"}


@dataclass(frozen=True, eq=False)
class GiftiSpace:
    """A surface mesh, with the number of `vertices` in each hemisphere."""

    name: str
    vertices: Mapping[str, int]
    entities: Mapping[str, str]

    feature_names = None
    has_image = True
    extension = ".func.gii"

    @property
    def hemispheres(self) -> Sequence[str]:
        """The keys of what `to_image` gives."""
        return list(self.vertices)

    @cached_property
    def layout(self) -> Layout:
        """What the columns are."""
        counts = tuple(self.vertices.values())
        return Layout(self.name, np.arange(sum(counts)), counts)

    def to_image(self, maps: np.ndarray) -> dict[str, nib.GiftiImage]:
        """Turn (features,) or (maps, features) values into a float32 image of each hemisphere."""
        values = np.nan_to_num(np.atleast_2d(maps)).astype(np.float32)
        return {
            side: nib.GiftiImage(
                meta=GiftiMetaData(AnatomicalStructurePrimary=_STRUCTURES[side]),
                # Maps of floats hardly compress, and trying is slow.
                darrays=[GiftiDataArray(row, "estimate", encoding="B64BIN") for row in part],
            )
            for side, part in zip(self.vertices, self._split(values), strict=True)
        }

    def read(self, paths: Sequence[Path], out: np.ndarray, rows: np.ndarray) -> None:
        """Read each hemisphere's file into its columns. See `copy_rows`."""
        for path, part in zip(paths, self._split(out), strict=True):
            try:
                values = _read_series(path)
            except _ERRORS as error:
                raise damaged(path, error) from error
            if values.shape != (len(rows), part.shape[1]):
                raise damaged(path, f"it holds {values.shape} values, unlike its header")
            copy_rows(values, part, rows)

    def _split(self, values: np.ndarray) -> list[np.ndarray]:
        return np.split(values, np.cumsum(list(self.vertices.values()))[:-1], axis=1)


def gifti_shape(path: Path) -> tuple[int, int]:
    """A series' volumes and vertices, from the start of its XML alone."""
    size = content_size(path)
    try:
        with path.open("rb") as file:
            elements = (element for _, element in iterparse(file, ["start"]))
            arrays = int(next(elements).attrib["NumberOfDataArrays"])
            first = next(element for element in elements if element.tag == "DataArray").attrib
            file.seek(max(size - 200, 0))
            if b"</GIFTI>" not in file.read():
                raise EOFError("its XML does not end")
        volumes, vertices = arrays * int(first.get("Dim1", 1)), int(first["Dim0"])
    except _ERRORS as error:
        raise damaged(path, error) from error
    if not (0 < volumes <= MAX_VOLUMES and 0 < volumes * vertices <= size * MAX_GZIP_RATIO):
        raise InputError(f"{path} claims {volumes:,} volumes of {vertices:,} vertices. Check it.")
    return volumes, vertices


def _read_series(path: Path) -> np.ndarray:
    """(volumes, vertices) values. The usual encoding is inflated by isal, twice as fast as zlib."""
    volumes = []
    with path.open("rb") as file:
        for array in (element for _, element in iterparse(file) if element.tag == "DataArray"):
            if any(array.get(key) != value for key, value in _USUAL.items()):
                return np.vstack([x.data.T for x in nib.GiftiImage.from_filename(path).darrays])
            packed = binascii.a2b_base64(array.findtext("Data", ""))
            volumes.append(np.frombuffer(isal_zlib.decompress(packed), "<f4"))
            array.clear()
    return np.vstack(volumes)
