"""The shared response to the film Partly Cloudy, in the public data that nilearn downloads.

python pipelines/partly_cloudy.py partly-cloudy

The data are from Richardson, Lisandrelli, Riobueno-Naylor and Saxe (2018), OpenNeuro ds000228,
preprocessed by fMRIPrep and reduced to 4 mm. They are for non-commercial research.
"""

import json
from pathlib import Path
from typing import Literal

import pandas as pd
from command_line import run
from nilearn.datasets import fetch_development_fmri, load_mni152_brain_mask
from sklearn.utils import Bunch

from neuromvica import analyze

FILM_ONSET_S = 10  # The download has no events; the raw dataset's README gives this.


def lay_out(download: Bunch, root: Path) -> None:
    """Link nilearn's flat folder of files into a BIDS dataset, and add what that lacks."""
    for path in map(Path, [*download.func, *download.confounds]):
        link = root / path.name.partition("_")[0] / "func" / path.name
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(path.absolute())
    description = {"Name": "Partly Cloudy", "BIDSVersion": "1.11.1", "DatasetType": "derivative"}
    (root / "dataset_description.json").write_text(json.dumps(description))
    (root / "task-pixar_bold.json").write_text(json.dumps({"RepetitionTime": download.t_r}))
    people = pd.DataFrame(download.phenotypic)
    people.to_csv(root / "participants.tsv", sep="\t", index=False, na_rep="n/a")
    film = {"subject": people.participant_id, "segment": "film", "onset": FILM_ONSET_S}
    pd.DataFrame(film).to_csv(root / "segments.tsv", sep="\t", index=False)
    load_mni152_brain_mask().to_filename(root / "mask.nii.gz")


def main(
    output_dir: Path,
    *,
    age_group: Literal["adult", "child", "both"] = "adult",
    n_subjects: int | None = None,
    n_components: int = 10,
    data_dir: Path | None = None,
    overwrite: bool = False,
    output_label: str | None = None,
) -> None:
    """Download the data, link them into OUTPUT_DIR/dataset, and analyse into OUTPUT_DIR/results.

    Parameters
    ----------
    n_subjects
        By default all of the age group: 33 adults, 122 children, or both.
    data_dir
        Where nilearn keeps its downloads. By default it is ~/nilearn_data.
    """
    download = fetch_development_fmri(
        n_subjects, reduce_confounds=False, data_dir=data_dir, age_group=age_group
    )
    lay_out(download, root := output_dir / "dataset")
    result = analyze(
        root,
        output_dir / "results",
        participant_label=list(download.phenotypic["participant_id"]),
        segments=root / "segments.tsv",
        mask=root / "mask.nii.gz",
        n_components=n_components,
        overwrite=overwrite,
        output_label=output_label,
    )
    table = result.evaluation.table[["isc_heldout", "p_corrected", "stability", "verdict"]]
    print(table.round(3).to_string())
    print(f"Report: {result.group_files['report']}")


if __name__ == "__main__":
    run(main)
