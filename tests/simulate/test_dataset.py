"""The written dataset is the simulated brain, and never costs anyone their files."""

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from neuromvica import load_bids
from neuromvica.errors import InputError
from neuromvica.report.staging import list_files
from neuromvica.simulate import dataset, load_truth, simulate_brain, simulate_dataset

SMALL = {"subjects": 2, "volumes": 60, "sources": 2, "voxel_size": 14}
SPACE = "space-MNI152NLin2009aSym"


def contents(root):
    return {name: (root / name).read_bytes() for name in list_files(root)}


def test_files_hold_the_simulated_scans(tmp_path):
    truth = simulate_dataset(tmp_path, **SMALL, runs=2, tr=1.5)
    scan = simulate_brain(**SMALL, runs=2, tr=1.5).scan(1, 1)
    stem = tmp_path / "sub-02/func/sub-02_task-movie_run-2"
    bold = nib.load(f"{stem}_{SPACE}_desc-preproc_bold.nii.gz")
    assert bold.header.get_zooms() == (14, 14, 14, 1.5)
    np.testing.assert_allclose(truth.sample(bold), scan.bold, atol=0.5)
    mask = truth.sample(nib.load(f"{stem}_{SPACE}_desc-brain_mask.nii.gz"))
    np.testing.assert_array_equal(mask, scan.mask)
    table = pd.read_csv(f"{stem}_desc-confounds_timeseries.tsv", sep="\t")
    np.testing.assert_allclose(table, scan.confounds, rtol=1e-5)
    views = load_bids(tmp_path)
    assert (views.labels, views.tr, len(views.times)) == (truth.labels, 1.5, 120)
    assert "sourcedata" not in str(views.provenance["sources"])


@pytest.mark.parametrize("sources", [0, 1, 8])
def test_the_truth_reads_back_exactly(tmp_path, sources):
    written = simulate_dataset(tmp_path, **{**SMALL, "sources": sources})
    read = load_truth(tmp_path)
    assert (read.names, read.labels, read.layout) == (written.names, written.labels, written.layout)
    assert read.sources.shape == (60, sources)
    for name in ("sources", "responses", "maps"):
        np.testing.assert_array_equal(getattr(read, name), getattr(written, name))


def test_parcel_series_are_means_over_the_atlas(tmp_path):
    truth = simulate_dataset(tmp_path, **SMALL, parcels=20)
    atlas = truth.sample(nib.load(tmp_path / "atlas-Simulated_dseg.nii.gz"))
    assert set(atlas) == set(range(21))
    scan = simulate_brain(**SMALL).scan(0, artefacts=False)
    mean = scan.bold[:, (atlas == 7) & scan.mask].mean(axis=1)
    table = pd.read_csv(next(tmp_path.glob("sub-01/func/*_timeseries.tsv")), sep="\t")
    np.testing.assert_allclose(table["parcel007"], mean - mean.mean(), atol=0.01)
    assert load_bids(tmp_path).spaces[0].has_image


def test_a_rerun_gives_the_same_bytes_and_keeps_other_files(tmp_path):
    simulate_dataset(tmp_path / "fresh", **SMALL)
    simulate_dataset(tmp_path / "reused", **{**SMALL, "subjects": 3}, runs=2, seed=1)
    (tmp_path / "reused/notes.txt").write_bytes(b"mine")
    simulate_dataset(tmp_path / "reused", **SMALL)
    assert contents(tmp_path / "reused") == {**contents(tmp_path / "fresh"), "notes.txt": b"mine"}
    assert not (tmp_path / "reused/sub-03").exists()


def test_a_folder_with_other_files_is_refused(tmp_path):
    (tmp_path / "participants.tsv").write_bytes(b"mine")
    with pytest.raises(InputError, match="not an earlier simulation"):
        simulate_dataset(tmp_path, **SMALL)
    assert contents(tmp_path) == {"participants.tsv": b"mine"}


def test_an_interruption_leaves_the_earlier_simulation(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    simulate_dataset(tmp_path, **SMALL)
    before = contents(tmp_path)
    monkeypatch.setattr(dataset, "write_truth", interrupt)
    with pytest.raises(KeyboardInterrupt):
        simulate_dataset(tmp_path, **SMALL, seed=1)
    assert contents(tmp_path) == before


def test_too_many_parcels_leave_nothing(tmp_path):
    with pytest.raises(InputError, match="fewer parcels or smaller voxels"):
        simulate_dataset(tmp_path / "new", **SMALL, parcels=1000)
    assert not (tmp_path / "new").exists()


def test_the_truth_needs_a_simulation_and_its_grid(tmp_path):
    with pytest.raises(InputError, match="written by neuromvica simulate"):
        load_truth(tmp_path)
    truth = simulate_brain(**SMALL).truth
    mirrored = truth.layout.affine @ np.diag([-1, 1, 1, 1])
    with pytest.raises(InputError, match="not on the simulation's grid"):
        truth.sample(nib.Nifti1Image(np.zeros(truth.layout.shape), mirrored))
