"""What a simulation put in the data, and its place in a dataset."""

from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd

from neuromvica.errors import InputError
from neuromvica.report.files import write_image, write_table
from neuromvica.simulate.anatomy import SPACE, to_image
from neuromvica.spaces.files import read_json
from neuromvica.views import Layout

# BIDS readers skip sourcedata/, so no analysis can see the answers.
FOLDER = "sourcedata/truth"
RECORD = f"{FOLDER}/simulation.json"


@dataclass(frozen=True, eq=False)
class Truth:
    """The sources of a simulated study.

    Attributes
    ----------
    names, labels
        A name for each source, and a label (``"sub-01"``) for each subject.
    sources
        (time, sources) shared responses, standardised in each run, the runs end to end.
    responses
        (subjects, time, sources) the shared responses plus each subject's own deviation from
        them, before any nonlinear mixing.
    maps
        (subjects, sources, voxels) per cent signal change per unit of response.
    layout
        The voxels. They include every subject's brain mask.
    """

    names: list[str]
    labels: list[str]
    sources: np.ndarray
    responses: np.ndarray
    maps: np.ndarray
    layout: Layout

    @property
    def group_maps(self) -> np.ndarray:
        """(sources, voxels) the mean of the subjects' maps."""
        return self.maps.mean(axis=0)

    def sample(self, image: nib.Nifti1Image) -> np.ndarray:
        """Read an image on the simulation's grid as (voxels,) or (volumes, voxels) values."""
        if not self.layout.matches(Layout(SPACE, self.layout.ids, image.shape[:3], image.affine)):
            raise InputError("The image is not on the simulation's grid. Pass one that is.")
        return _flatten(image)[..., self.layout.ids]


def write_truth(root: Path, truth: Truth) -> None:
    """Write the time courses and maps into the dataset at `root`."""
    folder = root / FOLDER
    write_image(folder / "mask.nii.gz", to_image(truth.layout, np.ones_like(truth.layout.ids, "B")))
    if not truth.names:
        return
    group = ("group", truth.sources, truth.group_maps)
    for label, series, maps in [
        group,
        *zip(truth.labels, truth.responses, truth.maps, strict=True),
    ]:
        write_table(folder / f"{label}_timeseries.tsv", pd.DataFrame(series, columns=truth.names))
        write_image(folder / f"{label}_maps.nii.gz", to_image(truth.layout, maps))


def load_truth(dataset: str | Path) -> Truth:
    """Read the truth of a dataset that `simulate_dataset` wrote.

    Parameters
    ----------
    dataset
        The dataset's root folder.
    """
    root = Path(dataset).expanduser()
    folder = root / FOLDER
    if not (root / RECORD).is_file():
        raise InputError(f"{root} has no {RECORD}. Pass a folder written by neuromvica simulate.")
    record = read_json(root / RECORD)
    names, labels = record["Sources"], record["Subjects"]
    mask = nib.Nifti1Image.from_filename(folder / "mask.nii.gz")
    layout = Layout(SPACE, np.flatnonzero(_flatten(mask)), mask.shape, mask.affine)
    time = record["Settings"]["runs"] * record["Settings"]["volumes"]
    series = np.empty((1 + len(labels), time, len(names)), np.float32)
    maps = np.empty((1 + len(labels), len(names), len(layout.ids)), np.float32)
    for i, label in enumerate(["group", *labels] if names else []):
        series[i] = pd.read_csv(folder / f"{label}_timeseries.tsv", sep="\t")
        image = nib.Nifti1Image.from_filename(folder / f"{label}_maps.nii.gz")
        maps[i] = _flatten(image)[:, layout.ids]
    return Truth(names, labels, series[0], series[1:], maps[1:], layout)


def _flatten(image: nib.Nifti1Image) -> np.ndarray:
    return np.asarray(image.dataobj, np.float32).T.reshape(*image.shape[3:], -1)
