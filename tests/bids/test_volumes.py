import json

import nibabel as nib
import numpy as np
import pytest

from neuromvica.bids import load_bids
from neuromvica.errors import DataWarning, InputError
from neuromvica.runtime import resources


def load(study, **options):
    return load_bids(study.root, confounds="none", **options)


def absent(array):
    assert (np.isnan(array).any(axis=0) == np.isnan(array).all(axis=0)).all()
    return np.flatnonzero(np.isnan(array[0])).tolist()


def test_default_load_describes_itself_and_leaves_the_input_alone(fmriprep):
    def contents():
        return {path: path.read_bytes() for path in fmriprep.root.rglob("*.*")}

    before, views = contents(), load_bids(fmriprep.root)
    assert contents() == before
    assert list(views) == fmriprep.expected
    assert views[0].dtype == np.float32
    assert (views.labels, views.tr, views.entities) == (["sub-01", "sub-02"], 2, {"task": "film"})
    assert views.times.tolist() == list(range(0, 60, 2))
    assert views.spaces[0].entities == {"space": "MNI152NLin6Asym"}
    assert views.cleaning["confounds"] == "default"
    provenance = json.loads(json.dumps(views.provenance))
    assert provenance["dataset"] == str(fmriprep.root)
    assert provenance["sources"]["sub-02"] == [
        f"sub-02/func/sub-02_task-film_{fmriprep.space}_desc-preproc_bold.nii.gz",
        "sub-02/func/sub-02_task-film_desc-confounds_timeseries.tsv",
        f"sub-02/func/sub-02_task-film_{fmriprep.space}_desc-brain_mask.nii.gz",
    ]


def test_threads_do_not_change_the_result(fmriprep):
    one, two = (load_bids(fmriprep.root, nprocs=n).arrays for n in (1, 2))
    np.testing.assert_array_equal(one, two)


def test_voxels_are_the_union_of_masks_and_absent_outside_a_subjects_own(study):
    first, second, third = np.ones((3, *study.shape))
    first[0, 0, 0] = second[0, 0, 0] = second[1, 0, 0] = third[2, 0, 0] = 0
    values = study.volumes("sub-01_task-film_run-1", mask=first)
    study.volumes("sub-01_task-film_run-2")
    study.volumes("sub-02_task-film_run-1", mask=second)
    study.volumes("sub-02_task-film_run-2", mask=third)
    views = load(study)
    assert views.spaces[0].layout == views.spaces[1].layout
    assert views.spaces[0].layout.ids.tolist() == list(range(1, 60))
    assert [absent(array) for array in views] == [[], [0, 1]]
    assert views[0][:30] == study.cleaned(values[:, 1:])
    assert views.provenance["coverage"] == {"sub-01": 1, "sub-02": 57 / 59}


def test_a_voxel_that_is_constant_or_non_finite_in_one_run_is_absent_from_all(study):
    spoilt = study.noise()
    spoilt[0, 0, 0], spoilt[1, 0, 0, 0], spoilt[2, 0, 0, 9] = 1234.567, np.nan, np.inf
    for scan in ("01_task-film_run-1", "02_task-film_run-1", "02_task-film_run-2"):
        study.volumes(f"sub-{scan}")
    values = study.volumes("sub-01_task-film_run-2", spoilt)
    views = load(study)
    assert [absent(array) for array in views] == [[0, 1, 2], []]
    assert views[0][30:, 3:] == study.cleaned(values[:, 3:])


def test_low_coverage_is_reported(fmriprep):
    mask = np.zeros(fmriprep.shape)
    mask[0] = 1
    fmriprep.volumes("sub-02_task-film", mask=mask)
    with pytest.warns(DataWarning, match=r"sub-02 \(25%\)"):
        load(fmriprep)


def test_a_users_mask_on_another_grid_chooses_the_voxels(study):
    values = [study.volumes(f"sub-0{n}_task-film") for n in (1, 2)]
    study.find("sub-01*mask.nii.gz").unlink()
    with pytest.raises(InputError, match=r"sub-01.*_bold.nii.gz has no .*mask.*--mask"):
        load(study)
    shifted = study.affine.copy()
    shifted[0, 3] += 6
    mask = study.image("roi.nii", np.ones((2, 1, 1), np.uint8), shifted)
    views = load(study, mask=mask)
    assert views.spaces[0].layout.ids.tolist() == [2, 3]
    assert list(views) == [study.cleaned(own[:, 2:4]) for own in values]


def test_a_mirrored_subject_is_put_on_the_commonest_grid(study):
    data, flip = study.noise(), np.diag([-1.0, 1, 1, 1])
    flip[0, 3] = study.shape[0] - 1
    mask = np.ones(study.shape)
    mask[0, 0, 0] = 0
    study.volumes("sub-01_task-film", data[::-1], mask=mask[::-1], affine=study.affine @ flip)
    for subject in ("02", "03"):
        values = study.volumes(f"sub-{subject}_task-film", data)
    views = load(study)
    np.testing.assert_array_equal(views.spaces[0].layout.affine, study.affine)
    assert absent(views[0]) == [0]
    assert views[0][:, 1:] == study.cleaned(values[:, 1:])
    assert "sub-01" in views.provenance["notices"][0]


@pytest.mark.parametrize(("space", "entity"), [("T1w", "space-T1w"), ("native", None)])
def test_subject_specific_spaces_are_never_common(study, space, entity):
    for subject, shape in (("01", (4, 5, 3)), ("02", (4, 5, 3)), ("03", (3, 3, 3))):
        study.volumes(f"sub-{subject}_task-film", study.noise(shape=shape), space=entity)
    views = load(study, space=space)
    assert [array.shape[1] for array in views] == [60, 60, 27]
    assert "sub-02" in views.spaces[1].layout.name
    assert not views.spaces[0].layout.matches(views.spaces[1].layout)
    with pytest.raises(InputError, match="differs by subject"):
        load(study, mask=study.find("sub-01*mask.nii.gz"))


def test_native_runs_are_not_silently_taken_as_registered(study):
    for scan in (f"sub-0{n}_task-film_run-{run}" for n in (1, 2) for run in (1, 2)):
        study.volumes(scan, space=None)
    with pytest.warns(DataWarning, match="not registered"):
        load(study)


@pytest.mark.parametrize(("dtype", "mean"), [("f4", 2**20), ("i4", 2**30), ("f8", 1e12)])
def test_a_large_mean_changes_nothing(study, dtype, mean):
    data = study.rng.integers(-20, 20, (*study.shape, 30))
    for subject, shift in (("01", 0), ("02", mean)):
        values = study.volumes(f"sub-{subject}_task-film", (data + shift).astype(dtype)) - shift
    assert list(load(study)) == [study.cleaned(values)] * 2


def test_uncompressed_nifti2_loads(fmriprep):
    path = fmriprep.find("sub-01*bold.nii.gz")
    nib.Nifti2Image(nib.load(path).get_fdata(), fmriprep.affine).to_filename(path.with_suffix(""))
    with pytest.raises(InputError, match=r"claim the same session and run.*extension"):
        load_bids(fmriprep.root)
    path.unlink()
    assert list(load_bids(fmriprep.root)) == fmriprep.expected


def test_a_flat_run_is_an_error(fmriprep):
    fmriprep.volumes("sub-02_task-film", np.zeros((*fmriprep.shape, 30), np.float32))
    with pytest.raises(InputError, match=r"Every feature of .*sub-02.* is constant"):
        load(fmriprep)


def test_a_truncated_run_is_named_from_its_thread(fmriprep):
    path = fmriprep.find("sub-02*bold.nii.gz")
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(InputError, match=f"{path.name} is truncated"):
        load(fmriprep, nprocs=2)


def test_a_run_beyond_memory_is_refused(fmriprep, monkeypatch):
    monkeypatch.setattr(resources, "free_memory", lambda: 1000)
    with pytest.raises(InputError, match=r"One run.*memory.*--mask"):
        load(fmriprep)
