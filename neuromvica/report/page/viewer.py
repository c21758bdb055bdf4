"""The viewer's data: each map once, as bytes, and the numbers of the features at each place."""

import zlib
from base64 import b64encode
from typing import Any

import numpy as np

from neuromvica.plotting import brain
from neuromvica.plotting.anatomy import Volume
from neuromvica.plotting.templates import mni_template
from neuromvica.report.page.figures import Figures

ABSENT = -128
_MOST_VOXELS = 1_500_000


def viewer_data(figures: Figures) -> dict[str, Any] | None:
    """JSON values for viewer.js, or None if there are no maps."""
    maps, anatomy, scale = figures.maps, figures.anatomy, figures.scale
    if not len(maps):
        return None
    steps = np.nan_to_num(np.abs(maps)).max(1, keepdims=True).clip(1e-30) / 127
    names = figures.shown.space.feature_names
    data = {
        "values": _packed(np.nan_to_num(np.rint(maps / steps), nan=ABSENT), "Int8"),
        "steps": steps[:, 0].tolist(),
        "passed": None if figures.passed is None else _packed(figures.passed, "Uint8"),
        "names": names and list(names),
        "limit": scale.high,
        "colours": scale.table.ravel().tolist(),
    }
    if anatomy.volume is not None:
        data["volume"] = _volume(anatomy.volume, "Int32")
        data["bounds"] = brain.bounds(anatomy, anatomy.volume.points()).tolist()
        data["silhouette"] = brain.SILHOUETTE
        if anatomy.in_template:
            data["template"] = _volume(Volume(*mni_template()), "Uint8")
    if anatomy.vertices or anatomy.volume is None:
        sheet = figures.surface or _cells(maps.shape[1])
        numbers, shade = _packed(sheet.numbers, "Int32"), _packed(sheet.shade, "Uint8")
        data["sheet"] = {"numbers": numbers, "shade": shade, "cortex": bool(figures.surface)}
    return data


def _volume(volume: Volume, kind: str) -> dict[str, Any]:
    """A fine grid gives up every other voxel."""
    stride = int(np.ceil((volume.values.size / _MOST_VOXELS) ** (1 / 3)))
    to_voxels = np.linalg.inv(volume.affine)[:3] / stride
    return _packed(volume.values[::stride, ::stride, ::stride], kind) | {"to": to_voxels.tolist()}


def _cells(count: int) -> brain.Sheet:
    """Features that have no place, in rows like text."""
    width = int(np.ceil(2 * np.sqrt(count)))
    numbers = np.pad(np.arange(1, count + 1), (0, -count % width)).reshape(-1, width)
    return brain.Sheet(numbers, np.where(numbers > 0, 245, 255), ())


def _packed(values: np.ndarray, kind: str) -> dict[str, Any]:
    """An array, for the JavaScript array of that kind."""
    raw = values.astype(np.dtype(kind.lower()).newbyteorder("<")).tobytes()
    return {"kind": kind, "shape": values.shape, "data": b64encode(zlib.compress(raw, 1)).decode()}
