"""The JSON file beside each image and table: what it holds, and what it was made from."""

import hashlib
import re
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files
from pathlib import Path
from typing import Any
from urllib.parse import quote

from neuromvica.report.images import voxel_sizes
from neuromvica.report.names import ALGORITHM, Kind
from neuromvica.views import Space, Views

_IMAGES = (".nii", ".nii.gz", ".gii")


@dataclass(frozen=True, eq=False)
class Sources:
    """The input files of `views`, as BIDS URIs. `model` is a saved one that was applied."""

    views: Views
    dataset: Path
    model: str | None = None

    def uris(self, subject: str | None = None) -> list[str]:
        """One subject's files, or by default everyone's."""
        chosen = self._located.values() if subject is None else [self._located[subject]]
        places = dict.fromkeys(place for own in chosen for place in own)
        return [f"bids:{link_name(root)}:{quote(name, safe='/+')}" for root, name in places]

    @property
    def links(self) -> dict[str, str]:
        """``DatasetLinks``: where each name in the URIs points."""
        roots = [self.dataset, *(root for own in self._located.values() for root, _ in own)]
        return {link_name(root): root.resolve().as_uri() for root in dict.fromkeys(roots)}

    @cached_property
    def _located(self) -> dict[str, list[tuple[Path, str]]]:
        provenance, found = self.views.provenance, {}
        for subject in self.views.subjects:
            partners = [x["file"] for x in provenance.get("paired", {}).get(subject, ())]
            names = [*provenance.get("sources", {}).get(subject, ()), *partners, self.model]
            found[subject] = [self._locate(self.dataset / name) for name in names if name]
        return found

    def _locate(self, path: Path) -> tuple[Path, str]:
        """A file's dataset, or its folder if it has none, and its name in that."""
        roots = [self.dataset, self.views.provenance.get("raw_dataset"), path.parent]
        root = next(Path(root) for root in roots if root and path.is_relative_to(root))
        return root, path.relative_to(root).as_posix()


@cache
def link_name(root: Path) -> str:
    """A name that depends on the folder alone, so that jobs need not agree on who gets which."""
    place = root.resolve()
    digest = hashlib.sha256(place.as_uri().encode()).hexdigest()[:6]
    return f"{re.sub('[^A-Za-z0-9]', '', place.name) or 'dataset'}-{digest}"


def describe_file(kind: Kind) -> dict[str, str]:
    """A kind of file's ``Description``, and ``Units`` if all its values have the same."""
    entry = _entry(kind)
    return {key: entry[key] for key in ("Description", "Units") if key in entry}


def describe_columns(kind: Kind, columns: Iterable[str]) -> dict[str, dict[str, str]]:
    """The description and units of each column that has any."""
    entry, described = _entry(kind), {}
    known = _descriptions()["columns"] | entry.get("columns", {})
    for column in columns:
        if re.fullmatch(rf"{ALGORITHM}_\d+", column):
            described[column] = describe_file(kind) | {"Description": f"Component {column}."}
        elif text := known.get(column):
            described[column] = {"Description": text} if isinstance(text, str) else text
    return described


def describe_space(space: Space, sources: list[str]) -> dict[str, str]:
    """What BIDS asks of an image's space, and of its ``res`` and ``den`` entities."""
    fields = {}
    if reference := next((uri for uri in sources if uri.endswith(_IMAGES)), None):
        fields["SpatialReference"] = reference
    if label := space.entities.get("res"):
        sizes = " x ".join(f"{size:.4g}" for size in voxel_sizes(space))
        fields["Resolution"] = f"{sizes} mm" if sizes else f"That of the sources, res-{label}"
    if label := space.entities.get("den"):
        fields["Density"] = f"That of the sources, den-{label}"
    return fields


def _entry(kind: Kind) -> dict[str, Any]:
    """A table of maps is described as its image is."""
    name = "maps" if kind is Kind.WEIGHTS else kind.name.lower().removesuffix("_table")
    entry = _descriptions().get(name, {})
    return _descriptions().get(entry.get("like"), {}) | entry


@cache
def _descriptions() -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath("descriptions.toml").read_text("utf-8"))
