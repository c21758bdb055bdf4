"""Write maps as NIfTI, CIFTI or GIFTI files that say what they hold."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from neuromvica.report.files import write_bytes
from neuromvica.views import Space

_NIFTI = ".nii.gz"
_remembered: Any = lru_cache(maxsize=2)  # by the identity of a space, which subjects often share


@dataclass(frozen=True)
class Meaning:
    """What maps hold: a NIfTI `intent`, its `parameters`, and the value where there is none."""

    intent: str = "estimate"
    parameters: tuple[float, ...] = ()
    blank: float = 0


def write_maps(
    paths: Sequence[Path], space: Space, maps: np.ndarray, names: Sequence[str], meaning: Meaning
) -> None:
    """Write (maps, features) values, or (features,) as a 3-D image, to a path per hemisphere."""
    maps = np.where(np.isnan(maps), meaning.blank, maps).astype(np.float32, copy=False)
    if space.hemispheres:
        sides = space.to_image(maps)
        for path, side in zip(paths, space.hemispheres, strict=True):
            write_bytes(path, [_gifti(sides[side], names, meaning)])
    elif space.extension == _NIFTI:
        write_bytes(paths[0], _nifti(space, maps, meaning))
    else:
        write_bytes(paths[0], _cifti(space, np.atleast_2d(maps), tuple(names), meaning))


def voxel_sizes(space: Space) -> tuple[float, ...]:
    """In millimetres, or none if the space's images are not volumes."""
    return _stencil(space)[0].header.get_zooms() if space.extension == _NIFTI else ()


@_remembered
def _stencil(space: Space) -> tuple[Any, np.ndarray, np.ndarray]:
    """An image in the space, the flat places in it that have a value, and each one's column."""
    image = space.to_image(np.arange(1, len(space.layout.ids) + 1, dtype=np.float32))
    numbers = np.asarray(image.dataobj).ravel(order="F")
    places = np.flatnonzero(numbers)
    return image, places, numbers[places].astype(np.intp) - 1


def _nifti(space: Space, maps: np.ndarray, meaning: Meaning) -> Iterator[Any]:
    """The header and then each volume, painted into one buffer: a 4-D array could take a GB."""
    image, places, columns = _stencil(space)
    header, start = image.header.copy(), io.BytesIO()
    header.set_data_shape(image.shape + maps.shape[:-1])
    header.set_intent(meaning.intent, meaning.parameters)
    header.set_slope_inter(1, 0)
    header.write_to(start)
    yield start.getvalue().ljust(header.get_data_offset(), b"\0")
    volume = np.full(image.dataobj.size, meaning.blank, np.float32)
    for row in np.atleast_2d(maps):
        volume[places] = row.take(columns)
        yield volume.data


def _cifti(space: Space, maps: np.ndarray, names: tuple[str, ...], meaning: Meaning) -> list[Any]:
    image, places, columns = _stencil(space)
    values = np.full((image.shape[1], len(maps)), meaning.blank, np.float32)
    values[places] = maps.T[columns]
    return [_cifti_header(space, names), values.data]


@_remembered
def _cifti_header(space: Space, names: tuple[str, ...]) -> bytes:
    """All that precedes the values. It is slow to make, and the same for every subject."""
    like = _stencil(space)[0]
    values = np.zeros((len(names), like.shape[1]), np.float32)
    axes = nib.cifti2.ScalarAxis(names), like.header.get_axis(1)
    return nib.Cifti2Image(values, axes, like.nifti_header).to_bytes()[: -values.nbytes]


def _gifti(image: nib.GiftiImage, names: Sequence[str], meaning: Meaning) -> bytes:
    for array, name in zip(image.darrays, names, strict=True):
        array.intent = nib.nifti1.intent_codes.code[meaning.intent]
        array.meta["Name"] = name
        array.meta.update({f"intent_p{n}": f"{x:g}" for n, x in enumerate(meaning.parameters, 1)})
    return image.to_bytes()
