"""Open the selected series in whichever format they have."""

from neuromvica.bids.dataset import Dataset
from neuromvica.bids.messages import Log, option
from neuromvica.bids.names import BidsFile
from neuromvica.bids.parcellation import parcellate
from neuromvica.bids.parcels import open_parcels
from neuromvica.bids.recording import Recording
from neuromvica.bids.request import Request
from neuromvica.bids.surfaces import open_cifti, open_gifti
from neuromvica.bids.volumes import open_volumes
from neuromvica.bids.workers import Workers
from neuromvica.errors import InputError

_TAKES = {
    "volumes": ("mask", "atlas", "smoothing_fwhm"),
    "CIFTI": ("atlas",),
    "parcel series": ("atlas",),
}


def open_recordings(
    dataset: Dataset,
    files: list[BidsFile],
    request: Request,
    workers: Workers,
    log: Log,
    headers_only: bool,
) -> list[Recording]:
    """One recording for each scan, each with its subject's feature space."""
    kind, atlas = files[0].format or "", request.path("atlas")
    for name in _TAKES["volumes"]:
        if getattr(request, name) and name not in _TAKES.get(kind, ()):
            raise InputError(f"{option(name)} is for voxels, but the input is {kind}. Drop it.")
    if kind == "parcel series":
        return open_parcels(dataset.root, files, atlas, workers, log)
    if kind == "GIFTI":
        return open_gifti(files)
    if kind == "volumes":
        recordings = open_volumes(dataset, files, request, workers.store, log, headers_only)
    else:
        recordings = open_cifti(files)
    return parcellate(recordings, atlas, log) if atlas else recordings
