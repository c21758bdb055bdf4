"""Small studies in each format, analysed once for the plotting, page and browser tests."""

import re
import shutil
import warnings
from functools import cache
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from nibabel import cifti2
from scipy.signal import lfilter

from neuromvica import Options, analyze

LENGTH = 120
HOSTILE = '</script><img src=x onerror="alert(1)">$\\nope{$ & {{7*7}}'
QUICK = {"n_components": 2, "mixing": "linear", "permutations": 40, "verbose": False}
TRAINED = {"mixing": "nonlinear", "options": Options(max_steps=40), "permutations": 0}
GRID = np.array([[12.0, 0, 0, -66], [0, 12, 0, -100], [0, 0, 12, -40], [0, 0, 0, 1]])
ELECTRODES = ("O1", "O2", "F3", "F4")
SHAPE = (12, 14, 10)


class Writer:
    """Two sources. In every format, the first is on the left and the second on the right."""

    def __init__(self, root, subjects=6):
        self.root, self.rng, self.subjects = root, np.random.default_rng(0), subjects
        self.sources = lfilter([1], [1, -0.3], self.rng.laplace(size=(LENGTH, 2)), axis=0)
        (root / "dataset_description.json").write_text('{"Name": "test"}')
        (root / "task-film_bold.json").write_text('{"RepetitionTime": 2}')

    def runs(self, ending, left, right, task="film", idle=()):
        """Each subject's path and (time, features) values."""
        maps = np.array([left, 0.6 * np.array(right)], np.float32).reshape(2, -1)
        for subject in range(1, self.subjects + 1):
            own = self.sources * (subject not in idle) + 0.5 * self.rng.normal(size=(LENGTH, 2))
            noise = self.rng.standard_normal((LENGTH, maps.shape[1]), np.float32)
            path = self.root / f"sub-{subject}/func/sub-{subject}_task-{task}_{ending}"
            path.parent.mkdir(parents=True, exist_ok=True)
            yield path, (own @ maps).astype(np.float32) + noise

    def volumes(self, space="MNI152NLin6Asym", flip=False):
        x, y, _ = nib.affines.apply_affine(GRID, np.moveaxis(np.indices(SHAPE), 0, -1)).T
        left, right = ((side * x > 25) & (abs(y + 20) < 30) for side in (-1, 1))
        for path, values in self.runs(f"space-{space}_desc-preproc_bold.nii", left.T, right.T):
            mask = path.with_name(path.name.replace("preproc_bold", "brain_mask"))
            for name, data in [(path, values.T.reshape(*SHAPE, -1)), (mask, np.ones(SHAPE, "u1"))]:
                image = nib.Nifti1Image(data, GRID)
                image.header["pixdim"][4] = 2
                (image.slicer[::-1] if flip else image).to_filename(name)

    def parcels(self, idle=()):
        names = [HOSTILE, *(f"parcel{n}" for n in range(1, 24))]
        left, right = np.eye(2, 6).repeat(4, 1) * [2, *[1] * 23]
        (self.root / "task-rest_bold.json").write_text('{"RepetitionTime": 2}')
        for task, resting in [("film", idle), ("rest", range(99))]:
            for path, values in self.runs("seg-A_timeseries.tsv", left, right, task, resting):
                rows = ["\t".join(map(str, row)) for row in [names, *values]]
                path.write_text("\n".join(rows))
        (onsets,) = np.nonzero(self.sources[2:, 0] > 1)
        rows = [f"{2 * onset}\t0\t{HOSTILE}" for onset in onsets]
        events = "\n".join(["onset\tduration\ttrial_type", *rows])
        (self.root / "task-film_events.tsv").write_text(events)

    def unusable_events(self):
        self.parcels()
        (self.root / "task-film_events.tsv").write_text("onset\tduration\n5\t-3\n")

    def cifti(self, size=32_492, parcellated=False):
        sides = [
            cifti2.BrainModelAxis.from_surface(np.arange(0, size, 16), size, f"Cortex{side}")
            for side in ("Left", "Right")
        ]
        deep = np.zeros(SHAPE)
        deep[3:5, 6:8, 3:6] = 1
        axis = sides[0] + sides[1] + cifti2.BrainModelAxis.from_mask(deep, "ThalamusLeft", GRID)
        left, right = (np.char.endswith(axis.name, side) for side in ("LEFT", "RIGHT"))
        left, right = left & (axis.vertex < size // 3), right & (axis.vertex < size // 3)
        if parcellated:
            parts = np.array_split(np.arange(len(axis)), 30)
            axis = cifti2.ParcelsAxis.from_brain_models([(f"p{p[0]}", axis[p]) for p in parts])
            left, right = ([side[part].all() for part in parts] for side in (left, right))
        ending = "seg-A_timeseries.ptseries" if parcellated else "den-91k_bold.dtseries"
        for path, values in self.runs(f"space-fsLR_{ending}.nii", left, right):
            nib.Cifti2Image(values, (cifti2.SeriesAxis(0, 2, LENGTH), axis)).to_filename(path)

    def named_electrodes(self):
        shutil.copytree(
            Path(__file__).parents[2] / "bids_examples/eeg", self.root, dirs_exist_ok=True
        )
        for path in [*self.root.rglob("*_channels.tsv"), *self.root.rglob("*.vhdr")]:
            text = path.read_text("utf-8")
            path.write_text(re.sub(r"\bE(\d)", lambda n: ELECTRODES[int(n[1]) - 1], text), "utf-8")

    def gifti(self):
        left, right = np.eye(2, 2).repeat(10_242, 1) * (np.arange(20_484) % 10_242 > 7000)
        for path, values in self.runs("hemi-{}_space-fsaverage5_bold.func.gii", left, right):
            for side, part in zip("LR", np.split(values, 2, 1), strict=True):
                arrays = [nib.gifti.GiftiDataArray(row, encoding="B64BIN") for row in part]
                nib.GiftiImage(darrays=arrays).to_filename(path.with_name(path.name.format(side)))


STUDIES = {
    "ras": (6, Writer.volumes, {}),
    "las": (3, lambda x: x.volumes(flip=True), {}),
    "own": (3, lambda x: x.volumes("T1w"), {}),
    "other": (2, lambda x: x.volumes("MNIInfant"), {"permutations": 0}),
    "parcels": (
        8,
        lambda x: x.parcels(idle=[8]),
        {"task": "film", "annotations": "all", "lags": (-4, 8), "negative_control": "rest"},
    ),
    "nothing": (6, Writer.parcels, {"task": "rest", "n_components": "auto", "mixing": "auto"}),
    "noise": (6, Writer.parcels, {"task": "rest", "negative_control": "film"}),
    "untested": (3, Writer.parcels, {"task": "film", "permutations": 0}),
    "bad events": (2, Writer.unusable_events, {"task": "film", "permutations": 0}),
    "dense": (2, Writer.cifti, {"permutations": 0}),
    "parcellated": (2, lambda x: x.cifti(parcellated=True), {"permutations": 0}),
    "unknown mesh": (2, lambda x: x.cifti(2000), {"permutations": 0}),
    "scalp": (3, Writer.named_electrodes, {"task": "movie", "pair": "eeg", "permutations": 0}),
    "gifti": (2, Writer.gifti, {"permutations": 0}),
}


@pytest.fixture(scope="session")
def analysed(tmp_path_factory, pytestconfig):
    """Gives the analysis of one of `STUDIES`, or of an example, by name."""

    @cache
    def run(name):
        root = pytestconfig.rootpath / "bids_examples" / name
        settings = {"eeg": {"pair": "eeg"}, "nonlinear": TRAINED}.get(name)
        if name in STUDIES:
            root = tmp_path_factory.mktemp("study") / "it's a <b>$study; true"
            root.mkdir()
            subjects, write, settings = STUDIES[name]
            write(Writer(root, subjects))
        with warnings.catch_warnings(action="ignore"):
            return analyze(root, tmp_path_factory.mktemp("result"), **QUICK | settings)

    return run


@pytest.fixture(scope="session")
def hostile():
    """The name of the first parcel, and of the events."""
    return HOSTILE
