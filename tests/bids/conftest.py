"""Tiny derivatives, written file by file."""

import json

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

MOTION = [f"{kind}_{axis}" for kind in ("trans", "rot") for axis in "xyz"]


class Study:
    """Writes a dataset under `root`, and returns what it wrote for tests to compare with."""

    space = "space-MNI152NLin6Asym"
    shape = (4, 5, 3)
    affine = np.array([[3.0, 0, 0, -6], [0, 3, 0, -9], [0, 0, 3, 3], [0, 0, 0, 1]])
    regressors = (*MOTION, "csf", "white_matter", "cosine00", "cosine01")
    parcels = ("visual", "auditory", "motor", "default")

    def __init__(self, root):
        self.root, self.rng = root, np.random.default_rng(0)
        self.json("dataset_description.json", Name="test", DatasetType="derivative")
        self.json("task-film_bold.json", RepetitionTime=2.0)

    def path(self, name):
        folders = [part for part in name.split("_") if part.startswith(("sub-", "ses-"))]
        path = self.root.joinpath(*folders, "func" if folders else "", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def find(self, pattern):
        (path,) = self.root.rglob(pattern)
        return path

    def json(self, name, **content):
        self.path(name).write_text(json.dumps(content))
        return self.path(name)

    def table(self, name, columns):
        pd.DataFrame(columns).to_csv(self.path(name), sep="\t", index=False, na_rep="n/a")
        return self.path(name)

    def image(self, name, data, affine=affine, tr=2.0, unit="sec"):
        image = nib.Nifti1Image(data, affine)
        image.header["pixdim"][4] = tr
        image.header.set_xyzt_units("mm", unit)
        image.to_filename(self.path(name))
        return self.path(name)

    def noise(self, n=30, shape=shape):
        return (1000 + 10 * self.rng.standard_normal((*shape, n))).astype(np.float32)

    def volumes(self, scan, data=None, *, space=space, mask=None, affine=affine, **header):
        """Write a run and its mask; return its (time, voxels) values in NIfTI order."""
        data = self.noise() if data is None else data
        mask = np.ones(data.shape[:3]) if mask is None else mask
        stem = "_".join(filter(None, (scan, space)))
        self.image(f"{stem}_desc-preproc_bold.nii.gz", data, affine, **header)
        self.image(f"{stem}_desc-brain_mask.nii.gz", mask.astype(np.uint8), affine)
        return data.reshape(-1, data.shape[3], order="F").T.astype(float)

    def confounds(self, scan, n=30, *, suffix="timeseries", non_steady=(), **extra):
        """Write a run's confounds; return the default regressors."""
        values = self.rng.standard_normal((n, len(self.regressors))) * np.logspace(-4, 2, 10)
        columns = dict(zip(self.regressors, values.T, strict=True))
        columns["global_signal"] = self.rng.standard_normal(n)
        for count, row in enumerate(non_steady):
            columns[f"non_steady_state_outlier{count:02}"] = np.eye(n)[row]
        self.table(f"{scan}_desc-confounds_{suffix}.tsv", columns | extra)
        return values

    def series(self, scan, values=None, names=parcels, atlas="seg-Four_stat-mean"):
        values = self.rng.standard_normal((30, len(names))) if values is None else values
        name = f"{scan}_{self.space}_{atlas}_timeseries.tsv"
        self.table(name, dict(zip(names, values.T, strict=True)))
        return values

    def atlas(self, name="atlas-Four_dseg", column="name"):
        """Write an atlas whose labels are neither consecutive nor in the series' order."""
        labels = np.zeros(self.shape, dtype=np.int16)
        labels[:, 0, 0] = [40, 7, 2, 11]
        self.table(
            f"{name}.tsv", {"index": [2, 7, 11, 40], column: np.take(self.parcels, [2, 1, 3, 0])}
        )
        return self.image(f"{name}.nii.gz", labels)

    @staticmethod
    def cleaned(values, regressors=None):
        """The expected result, by least squares in float64."""
        design = np.column_stack(
            [np.ones(len(values)), *([] if regressors is None else [regressors])]
        )
        residual = values - design @ np.linalg.lstsq(design, values)[0]
        return pytest.approx(residual / residual.std(axis=0, ddof=1), abs=2e-4)


@pytest.fixture(scope="session")
def new_study(tmp_path_factory):
    # Entities in the folder's name must not leak into those of the files.
    return lambda: Study(tmp_path_factory.mktemp("fmriprep-23.2.0_task-x_run-9"))


@pytest.fixture
def study(new_study):
    return new_study()


@pytest.fixture
def fmriprep(study):
    """Two subjects with one run each. `expected` holds their cleaned data."""
    scans = [f"sub-0{n}_task-film" for n in (1, 2)]
    study.expected = [study.cleaned(study.volumes(s), study.confounds(s)) for s in scans]
    return study


@pytest.fixture
def parcellated(study):
    """Two subjects' parcel series. `expected` holds their cleaned data."""
    study.expected = [study.cleaned(study.series(f"sub-0{n}_task-film")) for n in (1, 2)]
    return study
