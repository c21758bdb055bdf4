"""A fitted model as one safetensors file: arrays, and JSON metadata with a format version."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch

from neuromvica.core.encoder import Encoder
from neuromvica.core.fusion import Fusion
from neuromvica.core.model import Coder, Model
from neuromvica.core.newcomer import Template
from neuromvica.errors import InputError
from neuromvica.estimators.inputs import Inputs, Timeline
from neuromvica.estimators.shelving import ARRAYS, Shelved
from neuromvica.runtime.arrayfile import Stored, open_file, write_file
from neuromvica.runtime.lazy import Lazy
from neuromvica.runtime.store import Kept, Scratch
from neuromvica.views import Layout

FORMAT = 1
_KEY = "neuromvica"
_ENCODER = tuple(field.name for field in fields(Encoder))


@dataclass(frozen=True, eq=False)
class Fitted:
    """All that a fitted estimator holds. `summary` is JSON values."""

    model: Model
    inputs: Inputs
    shared: np.ndarray
    summary: dict[str, Any]
    # For views that are added: where they go, and what they start from once that is worked out.
    scratch: Scratch = field(default_factory=Scratch)
    template: Template | None = None

    @property
    def coders(self) -> Lazy[Coder]:
        """The model's, whose sources are `Shelved`."""
        assert isinstance(self.model.coders, Lazy)
        return self.model.coders


def save(path: Path, fitted: Fitted, params: Mapping[str, Any]) -> None:
    """Write the file whole, or leave any earlier one as it was."""
    model, inputs = fitted.model, fitted.inputs
    arrays: dict[str, Any] = {"shared": fitted.shared, "scale": model.scale, **vars(model.fusion)}
    for view, coder in enumerate(fitted.coders.sources):
        own = coder.arrays | vars(coder.encoder)
        own |= {"means": inputs.means.sources[view], "signatures": inputs.signatures[view]}
        arrays |= {f"view.{view}.{name}": value for name, value in own.items()}
    layouts = [_pack(x, f"view.{i}.ids", arrays) for i, x in enumerate(inputs.layouts or ())]
    names, numbers = np.unique(inputs.timeline.runs, return_inverse=True)
    arrays |= {"runs": numbers, "times": inputs.timeline.times}
    details = {
        "format": FORMAT,
        "version": version("neuromvica"),
        "params": params,
        "n_views": len(model.coders),
        "n_added": inputs.n_added,
        "runs": names.tolist(),
        "tr": inputs.timeline.tr,
        "entities": inputs.timeline.entities,
        "labels": inputs.labels,
        "layouts": layouts or None,
        "cleaning": inputs.cleaning,
        "summary": fitted.summary,
    }
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file, such as {path / 'model.safetensors'}.")
    plain = {name: x.numpy() if isinstance(x, torch.Tensor) else x for name, x in arrays.items()}
    write_file(path, plain, {_KEY: json.dumps(details, default=np.generic.item)})


def load(path: Path) -> tuple[Fitted, dict[str, Any]]:
    """Read what `save` wrote: the fitted state and the estimator's parameters."""
    if not path.is_file():
        raise InputError(f"{path} is not a file. Pass the path of a saved .safetensors model.")
    try:
        arrays, metadata = open_file(path)
        details = json.loads(metadata[_KEY])
        if details["format"] == FORMAT:
            return _unpack(arrays, details), details["params"]
        raise InputError(
            f"{path} has model format {details['format']}, from neuromvica "
            f"{details['version']}, and this release reads {FORMAT}. Upgrade neuromvica."
        )
    except InputError:
        raise
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} is damaged, or is not a neuromvica model ({error}). Copy or fit it again."
        ) from error


def _pack(layout: Layout, key: str, arrays: dict[str, Any]) -> dict[str, Any]:
    affine = None if layout.affine is None else layout.affine.tolist()
    numbered = layout.ids.dtype.kind in "iu"
    if numbered:
        arrays[key] = layout.ids
    names = None if numbered else layout.ids.tolist()
    return {"name": layout.name, "shape": layout.shape, "affine": affine, "ids": names}


def _unpack(arrays: Mapping[str, Stored], details: Mapping[str, Any]) -> Fitted:
    scratch, ids = Scratch(), [np.zeros(0)]

    def tensors(prefix: str, names: tuple[str, ...]) -> dict[str, torch.Tensor]:
        return {name: torch.from_numpy(arrays[prefix + name][...]) for name in names}

    def kept(name: str) -> Kept:
        return scratch.keep(arrays[name][...])  # a copy, as the file may be replaced

    def shared_ids(name: str) -> np.ndarray:
        """Views in one space share one array."""
        own = arrays[name][...]
        ids[0] = ids[0] if np.array_equal(own, ids[0]) else own
        return ids[0]

    prefixes = [f"view.{view}." for view in range(details["n_views"])]
    coders = [
        Shelved({name: kept(p + name) for name in ARRAYS}, Encoder(**tensors(p, _ENCODER)))
        for p in prefixes
    ]
    fusion = Fusion(**tensors("", ("loadings", "weights")))
    layouts = details["layouts"] and [
        Layout(
            layout["name"],
            shared_ids(prefix + "ids") if layout["ids"] is None else np.array(layout["ids"]),
            layout["shape"] and tuple(layout["shape"]),
            layout["affine"] and np.array(layout["affine"]),
        )
        for prefix, layout in zip(prefixes, details["layouts"], strict=True)
    ]
    means = Lazy(np.asarray, [kept(prefix + "means") for prefix in prefixes])
    signatures = [arrays[prefix + "signatures"][...] for prefix in prefixes]
    runs = np.array(details["runs"])[arrays["runs"][...]]
    timeline = Timeline(runs, arrays["times"][...], details["tr"], details["entities"])
    described = details["labels"], layouts, details["cleaning"]
    inputs = Inputs(*described, means, signatures, timeline, details["n_added"])
    model = Model(Lazy(Shelved.coder, coders), fusion, **tensors("", ("scale",)))
    return Fitted(model, inputs, arrays["shared"][...], details["summary"], scratch)
