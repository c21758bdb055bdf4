"""Write a simulated study as the derivative that fMRIPrep or XCP-D would leave."""

from dataclasses import asdict
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import neuromvica
from neuromvica.errors import InputError
from neuromvica.progress import track
from neuromvica.report import files
from neuromvica.report.staging import STAGE_PREFIX, check_writable, exclusive, list_files, staged
from neuromvica.simulate import parcels
from neuromvica.simulate.anatomy import SPACE, to_image
from neuromvica.simulate.brain import Brain, simulate_brain
from neuromvica.simulate.modalities import write_modality
from neuromvica.simulate.truth import RECORD, Truth, write_truth
from neuromvica.spaces.files import read_json

TASK = "movie"
ATLAS = "Simulated"


def simulate_dataset(output_dir: str | Path, *, verbose: bool = True, **settings: Any) -> Truth:
    """Write a preprocessed BIDS dataset with known shared sources.

    Parameters
    ----------
    output_dir
        A new or empty folder, or an earlier simulation, whose files are then replaced.
    verbose
        Whether to show a progress bar.
    **settings
        Any of ``subjects``, ``volumes``, ``sources``, ``runs``, ``voxel_size``, ``tr``,
        ``mixing``, ``parcels``, ``pair`` and ``seed``: see `Settings`.

    Returns
    -------
    The sources and maps, which `load_truth` can also read from the dataset.
    """
    root = Path(output_dir).expanduser()
    check_writable(root)
    with exclusive(root):
        earlier = _earlier_files(root)
    brain = simulate_brain(**settings)
    with staged(root, RECORD, lambda _: earlier) as stage:
        _write_scans(stage, brain, verbose)
        _write_description(stage, brain)
        write_truth(stage, brain.truth)
        record = {
            "Settings": asdict(brain.settings),
            "Sources": brain.truth.names,
            "Subjects": brain.truth.labels,
            "Files": list_files(stage),
        }
        files.write_json(stage / RECORD, record)
    return brain.truth


def _earlier_files(root: Path) -> list[str]:
    if (root / RECORD).is_file():
        return read_json(root / RECORD).get("Files", [])
    if any(not path.name.startswith(STAGE_PREFIX) for path in root.glob("*")):
        raise InputError(
            f"{root} is not empty and is not an earlier simulation. Choose a new or empty folder."
        )
    return []


def _write_scans(root: Path, brain: Brain, verbose: bool) -> None:
    settings = brain.settings
    atlas = _write_atlas(root, brain, settings.parcels) if settings.parcels else None
    scans = list(product(enumerate(brain.truth.labels), range(settings.runs)))
    for (subject, label), run in track(scans, "Simulating scans", show=verbose):
        name = f"{label}_task-{TASK}" + (f"_run-{run + 1}" if settings.runs > 1 else "")
        stem = root / label / "func" / name
        if atlas is None:
            _write_volumes(stem, brain, subject, run)
        else:
            series = parcels.parcel_series(brain.scan(subject, run, artefacts=False), atlas)
            path = Path(f"{stem}_space-{SPACE}_seg-{ATLAS}_stat-mean_timeseries.tsv")
            files.write_table(path, series, digits=4)
            files.write_json(path.with_suffix(".json"), {"RepetitionTime": settings.tr})
        if settings.pair:
            # A stimulus is the same for everyone.
            truth, rng = brain.truth, [settings.seed, 0, subject * (settings.pair != "stim"), run]
            driving = truth.sources if settings.pair == "stim" else truth.responses[subject]
            own = np.split(driving, settings.runs)[run]
            write_modality(stem, settings.pair, own, settings.tr, np.random.default_rng(rng))


def _write_volumes(stem: Path, brain: Brain, subject: int, run: int) -> None:
    scan, layout, tr = brain.scan(subject, run), brain.truth.layout, brain.settings.tr
    bold, mask = f"{stem}_space-{SPACE}_desc-preproc_bold", f"{stem}_space-{SPACE}_desc-brain_mask"
    # Whole numbers, as scanners store them, take a quarter of the disk space once compressed.
    stored = scan.bold.round().astype(np.int16)
    files.write_image(Path(f"{bold}.nii.gz"), to_image(layout, stored, tr))
    sidecar = {"RepetitionTime": tr, "SkullStripped": True, "SliceTimingCorrected": False}
    files.write_json(Path(f"{bold}.json"), {**sidecar, "TaskName": TASK})
    files.write_image(Path(f"{mask}.nii.gz"), to_image(layout, scan.mask.astype(np.uint8)))
    files.write_json(Path(f"{mask}.json"), {"Type": "Brain"})
    confounds = f"{stem}_desc-confounds_timeseries"
    files.write_table(Path(f"{confounds}.tsv"), scan.confounds, digits=6)
    files.write_json(Path(f"{confounds}.json"), {"framewise_displacement": {"Units": "mm"}})


def _write_atlas(root: Path, brain: Brain, count: int) -> np.ndarray:
    atlas = parcels.make_atlas(brain.anatomy, count)
    files.write_image(root / f"atlas-{ATLAS}_dseg.nii.gz", to_image(brain.truth.layout, atlas))
    files.write_table(root / f"atlas-{ATLAS}_dseg.tsv", parcels.atlas_table(atlas))
    return atlas


def _write_description(root: Path, brain: Brain) -> None:
    description = {
        "Name": "Simulated film watching",
        "BIDSVersion": files.BIDS_VERSION,
        "DatasetType": "derivative",
        "GeneratedBy": [{"Name": "neuromvica simulate", "Version": neuromvica.__version__}],
    }
    files.write_json(root / "dataset_description.json", description)
    files.write_text(root / ".bidsignore", "*_timeseries.*\natlas-*\n")
    participants = pd.DataFrame({"participant_id": brain.truth.labels})
    files.write_table(root / "participants.tsv", participants)
