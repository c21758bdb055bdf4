"""Opening parcel series: their common columns, and the atlas that maps are painted through."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from neuromvica.bids.messages import ATLAS, Log
from neuromvica.bids.names import NIFTI, BidsFile
from neuromvica.bids.recording import Recording
from neuromvica.bids.workers import Workers
from neuromvica.errors import InputError
from neuromvica.runtime.store import Kept, Store, as_bytes, from_bytes, make_key
from neuromvica.spaces.atlas import Atlas, read_atlas
from neuromvica.spaces.files import content_size, listing, stamp
from neuromvica.spaces.parcels import ParcelSeries, ParcelSpace, read_parcel_series

ATLAS_FOLDERS = (".", "atlases/*", "sourcedata/atlases/*")  # the root, then XCP-D's places


@dataclass(frozen=True, eq=False)
class _Table:
    """A `ParcelSeries` whose values are in the store."""

    key: str
    names: list[str]
    values: Kept
    present: np.ndarray
    patchy: list[str]

    def read(self, space: ParcelSpace, out: np.ndarray, rows: np.ndarray) -> None:
        space.read(ParcelSeries(self.names, np.asarray(self.values)), out, rows)


def open_parcels(
    root: Path, files: list[BidsFile], atlas: Path | None, workers: Workers, log: Log
) -> list[Recording]:
    """Read the runs' tables, and give all subjects one feature space."""
    runs = workers.map(partial(_open_table, workers.store), files, "Reading tables", portable=True)
    names = _all_names(files, runs, log)
    name = files[0].get("seg") or files[0].entities["atlas"]
    image = atlas or _find_image(root, name, files[0].get("space"))
    table = image and find_table(root, image)
    if image and not table:
        _lacks_table(image, atlas is not None, log)
    painter = _read_atlas(image, table, names, log) if image and table else None
    if image is None:
        log.note(f"No atlas-{name}_dseg.nii.gz was found, so maps need {ATLAS} to become images.")
    space = ParcelSpace(name, names, files[0].pick("space", "res") | {"seg": name}, painter)
    recordings, sources = [], [image, table] if image and table else []
    for file, run in zip(files, runs, strict=True):
        covered = np.isin(names, run.names)
        own = np.compress(covered, names).tolist()
        read = partial(run.read, replace(space, feature_names=own, atlas=None))
        recipe = make_key("", run.key, own)
        recordings.append(Recording(file, space, run.present, read, covered, recipe, None, sources))
    return recordings


def _open_table(store: Store, file: BidsFile) -> _Table:
    def parse() -> dict[str, np.ndarray]:
        series = read_parcel_series(file.path)
        return {"names": as_bytes(series.names), "values": series.values}

    entry = store.remember(key := make_key(file.subject, "table", stamp(file.path)), parse)
    series = ParcelSeries(from_bytes(entry["names"]), np.asarray(entry["values"]))
    return _Table(key, series.names, entry["values"], series.present, series.patchy)


def _all_names(files: list[BidsFile], runs: list[_Table], log: Log) -> list[str]:
    names = list(dict.fromkeys(name for run in runs for name in run.names))
    for file, run in zip(files, runs, strict=True):
        if 2 * len({*run.names} & {*runs[0].names}) <= max(len(run.names), len(runs[0].names)):
            raise InputError(
                f"{file.path} names its columns {listing(run.names, 3)}, but {files[0].path.name} "
                f"has {listing(runs[0].names, 3)}. Head all tables with the same parcel names."
            )
        if patchy := run.patchy:
            log.warn(
                f"{file.path} has missing or infinite cells in {listing(patchy)}. These parcels "
                "are left out for the subject; to drop a volume instead, make its whole row n/a."
            )
    if partial_names := {*names} - {*names}.intersection(*(run.names for run in runs)):
        log.warn(
            f"Only some tables have a column for {listing(sorted(partial_names))}. "
            "A parcel is left out for the subjects that lack it."
        )
    return names


def _find_image(root: Path, name: str, space: str | None) -> Path | None:
    paths = (path for folder in ATLAS_FOLDERS for path in sorted(root.glob(f"{folder}/*_dseg.*")))
    images = [
        file.path
        for file in map(BidsFile.parse, paths)
        if file.extension in NIFTI
        and name in file.pick("atlas", "seg").values()
        and {*file.pick("space", "tpl").values()} <= {space}
    ]
    if len(images) > 1:
        raise InputError(f"Several images show {name}: {listing(images)}. Choose with {ATLAS}.")
    return images[0] if images else None


def find_table(root: Path, image: Path) -> Path | None:
    """The table that names a label image's parcels, beside it or in `root`."""
    content_size(image)
    file = BidsFile.parse(image)
    twin = image.with_name(image.name.removesuffix(".gz")).with_suffix(".tsv")
    # A table that serves several spaces or resolutions has fewer entities than the image.
    general = [
        table.path
        for folder in (image.parent, root)
        for table in map(BidsFile.parse, sorted(folder.glob("*_dseg.tsv")))
        if table.pick("atlas", "seg") and table.agrees(file, tuple(table.entities))
    ]
    return twin if twin.exists() or twin.is_symlink() else next(iter(general), None)


def _lacks_table(image: Path, required: bool, log: Log) -> None:
    message = (
        f"Maps cannot be painted through {image}: no table says which label is which parcel. "
        f"Add {image.name.partition('.')[0]}.tsv beside it, with the columns index and name."
    )
    if required:
        raise InputError(message)
    log.warn(message)


def _read_atlas(image: Path, table: Path, names: list[str], log: Log) -> Atlas:
    atlas = read_atlas(image, table, names)
    if unseen := np.delete(names, np.unique(atlas.columns)).tolist():
        log.warn(f"{image} has no voxel of {listing(unseen)}, so images will not show them.")
    return atlas
