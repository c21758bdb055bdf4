"""A fitted model as one safetensors file: arrays, and JSON metadata with a format version."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, fields
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

from neuromvica.core.encoder import Encoder
from neuromvica.core.fusion import Fusion
from neuromvica.core.model import Coder, Model
from neuromvica.errors import InputError
from neuromvica.estimators.inputs import Inputs, Timeline
from neuromvica.views import Layout

FORMAT = 1
_KEY = "neuromvica"
_CODER = ("filters", "patterns", "deviations", "points")
_ENCODER = tuple(field.name for field in fields(Encoder))


@dataclass(frozen=True, eq=False)
class Fitted:
    """All that a fitted estimator holds. `summary` is JSON values."""

    model: Model
    inputs: Inputs
    shared: np.ndarray
    summary: dict[str, Any]


def save(path: Path, fitted: Fitted, params: Mapping[str, Any]) -> None:
    """Write the file whole, or leave any earlier one as it was."""
    from safetensors.numpy import save_file

    model, inputs = fitted.model, fitted.inputs
    arrays: dict[str, Any] = {"shared": fitted.shared, "scale": model.scale, **vars(model.fusion)}
    for view, coder in enumerate(model.coders):
        own = {name: getattr(coder, name) for name in _CODER} | vars(coder.encoder)
        own |= {"means": inputs.means[view], "signatures": inputs.signatures[view]}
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
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=path.parent, prefix=".") as folder:
        draft = Path(folder, path.name)
        draft.touch()
        mode = draft.stat().st_mode  # safetensors would leave the file readable by its owner alone
        plain = {name: np.ascontiguousarray(np.asarray(value)) for name, value in arrays.items()}
        save_file(plain, draft, {_KEY: json.dumps(details, default=np.generic.item)})
        draft.chmod(mode)
        draft.replace(path)


def load(path: Path) -> tuple[Fitted, dict[str, Any]]:
    """Read what `save` wrote: the fitted state and the estimator's parameters."""
    from safetensors import SafetensorError, safe_open

    if not path.is_file():
        raise InputError(f"{path} is not a file. Pass the path of a saved .safetensors model.")
    try:
        with safe_open(path, "numpy") as file:
            details = json.loads((file.metadata() or {})[_KEY])
            if details["format"] != FORMAT:
                raise InputError(
                    f"{path} has model format {details['format']}, from neuromvica "
                    f"{details['version']}, and this release reads {FORMAT}. Upgrade neuromvica."
                )
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        return _unpack(arrays, details), details["params"]
    except (SafetensorError, LookupError, TypeError, json.JSONDecodeError) as error:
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


def _unpack(arrays: Mapping[str, np.ndarray], details: Mapping[str, Any]) -> Fitted:
    def tensors(prefix: str, names: tuple[str, ...]) -> dict[str, torch.Tensor]:
        return {name: torch.from_numpy(arrays[prefix + name]) for name in names}

    prefixes = [f"view.{view}." for view in range(details["n_views"])]
    coders = [
        Coder(encoder=Encoder(**tensors(p, _ENCODER)), **tensors(p, _CODER)) for p in prefixes
    ]
    fusion = Fusion(**tensors("", ("loadings", "weights")))
    layouts = details["layouts"] and [
        Layout(
            layout["name"],
            arrays[prefix + "ids"] if layout["ids"] is None else np.array(layout["ids"]),
            layout["shape"] and tuple(layout["shape"]),
            layout["affine"] and np.array(layout["affine"]),
        )
        for prefix, layout in zip(prefixes, details["layouts"], strict=True)
    ]
    means, signatures = ([arrays[p + name] for p in prefixes] for name in ("means", "signatures"))
    runs = np.array(details["runs"])[arrays["runs"]]
    timeline = Timeline(runs, arrays["times"], details["tr"], details["entities"])
    described = details["labels"], layouts, details["cleaning"]
    inputs = Inputs(*described, means, signatures, timeline, details["n_added"])
    model = Model(coders, fusion, torch.from_numpy(arrays["scale"]))
    return Fitted(model, inputs, arrays["shared"], details["summary"])
