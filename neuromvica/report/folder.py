"""The output folder as a BIDS dataset: where it may be, and the files that describe it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import neuromvica
from neuromvica.errors import InputError
from neuromvica.report import files
from neuromvica.report.names import BIDSIGNORE, DESCRIPTION, IGNORED
from neuromvica.report.staging import check_writable, exclusive
from neuromvica.spaces.files import is_part_of, read_json

GENERATOR = "neuromvica"


def check_folder(root: Path, dataset: Path) -> None:
    """Raise an `InputError` unless results from `dataset` may be written to `root`."""
    if is_part_of(root, dataset):
        raise InputError(
            f"The output folder {root} is part of the input dataset. "
            f"Choose one outside it, or {dataset / 'derivatives' / GENERATOR}."
        )
    check_writable(root)
    with exclusive(root):
        _own_description(root)


def describe(stage: Path, root: Path, dataset: Path, links: Mapping[str, str]) -> None:
    """Stage the description and ignore list if they must change, keeping what others added."""
    earlier = _own_description(root)
    sources, source = earlier.get("SourceDatasets", []), {"URL": dataset.resolve().as_uri()}
    description = {
        "Name": "Shared independent components",
        "BIDSVersion": files.BIDS_VERSION,
        "DatasetType": "derivative",
        "GeneratedBy": [{"Name": GENERATOR, "Version": neuromvica.__version__}],
        **earlier,
        "SourceDatasets": sources if source in sources else [*sources, source],
        "DatasetLinks": {**links, **earlier.get("DatasetLinks", {})},
    }
    if description != earlier:
        files.write_json(stage / DESCRIPTION, description)
    ignore = root / BIDSIGNORE
    lines = ignore.read_text("utf-8", "replace").splitlines() if ignore.exists() else []
    if missing := [line for line in IGNORED if line not in lines]:
        files.write_text(stage / BIDSIGNORE, "\n".join([*lines, *missing, ""]))


def _own_description(root: Path) -> dict[str, Any]:
    path = root / DESCRIPTION
    if not (path.exists() or path.is_symlink()):
        return {}
    description = read_json(path)
    match description:
        case {"GeneratedBy": [{"Name": name}, *_]} if name == GENERATOR:
            return description
    raise InputError(
        f"{path} describes a dataset that is not a set of {GENERATOR} results. "
        "Choose a new output folder."
    )
