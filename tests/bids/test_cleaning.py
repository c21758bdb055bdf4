import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neuromvica.bids import load_bids
from neuromvica.bids.cleaning import clean, nuisance_basis
from neuromvica.errors import DataWarning, InputError


def edit_confounds(study, change):
    path = study.find("sub-02*confounds*.tsv")
    study.table(path.name, change(pd.read_csv(path, sep="\t")))


@pytest.mark.parametrize("non_steady", [(), (0,), (29,), (0, 1, 29)])
def test_cleaning_agrees_with_nilearn_and_keeps_every_row_in_place(fmriprep, non_steady):
    from nilearn import signal

    data = fmriprep.noise() + 10_000
    data[..., non_steady] *= 1.5
    values = fmriprep.volumes("sub-02_task-film", data)
    regressors = fmriprep.confounds("sub-02_task-film", non_steady=non_steady)
    kept = np.delete(np.arange(30), non_steady)
    expected = signal.clean(
        values, confounds=regressors, sample_mask=kept, detrend=False, standardize="zscore_sample"
    )
    array = load_bids(fmriprep.root)[1]
    np.testing.assert_allclose(array[kept], expected, atol=1e-5)
    assert np.isnan(array[list(non_steady)]).all()


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 999), st.integers(0, 6), st.sets(st.integers(0, 299), max_size=20))
def test_residuals_are_standard_and_free_of_any_confounds(seed, rank, dropped):
    rng = np.random.default_rng(seed)
    independent = rng.standard_normal((300, rank))
    redundant = np.column_stack([independent * 1e4 + 1e5, independent * 1e-5, np.full(300, 0.1)])
    kept = ~np.isin(np.arange(300), list(dropped))
    data = rng.standard_normal((300, 1000)) + 9 * independent @ rng.standard_normal((rank, 1000))
    data[:, -1] = independent.sum(axis=1)
    data, basis = data.astype(np.float32), nuisance_basis(redundant, kept)
    assert basis.shape[1] == rank + 1
    assert np.flatnonzero(~clean(data, basis, kept)).tolist() == [999]
    assert np.isnan(data[~kept]).all()
    residual = data[kept, :-1]
    np.testing.assert_allclose(residual.std(axis=0, ddof=1), 1, atol=1e-5)
    np.testing.assert_allclose(residual.mean(axis=0), 0, atol=1e-4)
    np.testing.assert_allclose(independent[kept].T @ residual / 300, 0, atol=1e-4)


@pytest.mark.parametrize(
    ("scan", "series", "suffix"),
    [
        ("ses-a_task-film_acq-mb_dir-AP_run-0{}", "space-MNI152NLin6Asym", "timeseries"),
        ("task-film_run-{}", "part-mag_space-MNIPediatricAsym_cohort-2_res-2", "timeseries"),
        ("task-film_run-{}_part-mag", "space-T1w", "regressors"),
    ],
)
def test_each_scan_gets_its_own_confounds(study, scan, series, suffix):
    names = [f"sub-0{n}_{scan.format(run)}" for n in (1, 2) for run in (1, 2)]
    expected = [
        study.cleaned(
            study.volumes(name, space=series),
            study.confounds(name.replace("run-0", "run-"), suffix=suffix),
        )
        for name in names
    ]
    assert [run for array in load_bids(study.root) for run in np.split(array, 2)] == expected


def test_old_column_names_give_the_same_result(fmriprep):
    old = ["X", "Y", "Z", "RotX", "RotY", "RotZ", "CSF", "WhiteMatter", "Cosine00", "Cosine01"]
    edit_confounds(fmriprep, lambda table: table.set_axis([*old, "GlobalSignal"], axis=1))
    assert list(load_bids(fmriprep.root)) == fmriprep.expected


def test_listed_columns_may_start_with_a_missing_value(study):
    motion = study.rng.random(30)
    motion[0] = motion[1]
    for scan in ("sub-01_task-film", "sub-02_task-film"):
        values = study.volumes(scan)
        cosines = study.confounds(scan, dvars=[np.nan, *motion[1:]])[:, -2:]
    assert load_bids(study.root, confounds=["dvars"])[1] == study.cleaned(values, motion)
    views = load_bids(study.root, confounds=["dvars", "cosine"])
    assert views[1] == study.cleaned(values, np.column_stack([motion, cosines]))
    assert views.cleaning["confounds"] == ["dvars", "cosine"]


def test_without_any_confounds_the_data_are_only_z_scored(study):
    values = [study.volumes(f"sub-0{n}_task-film") for n in (1, 2)]
    with pytest.warns(DataWarning, match="No selected scan has a confounds table"):
        views = load_bids(study.root)
    assert list(views) == [*map(study.cleaned, values)]
    assert views.cleaning["confounds"] == "none"
    with pytest.raises(InputError, match="There is no"):
        load_bids(study.root, confounds=["csf"])


def test_one_scan_without_confounds_is_an_error(fmriprep):
    fmriprep.find("sub-02*confounds*").unlink()
    with pytest.raises(InputError, match=r"no \*_desc-confounds.*sub-02_task-film_space"):
        load_bids(fmriprep.root)


def test_denoised_volumes_are_not_denoised_again(fmriprep):
    raw = list(load_bids(fmriprep.root, confounds="none"))
    for path in list(fmriprep.root.rglob("*bold.nii.gz")):
        path.rename(path.with_name(path.name.replace("preproc", "smoothAROMAnonaggr")))
    with pytest.warns(DataWarning, match="denoised already"):
        np.testing.assert_array_equal(load_bids(fmriprep.root).arrays, raw)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table[1:], "has 29 rows, but its series has 30 volumes"),
        (lambda table: table.drop(columns="csf"), "has no column csf.*--confounds"),
        (lambda table: table.assign(csf=table.csf.where(table.index != 5)), "line 7 .* for csf"),
        (lambda table: table.assign(rot_x="0,5"), "line 2 has '0,5' in column 'rot_x'"),
    ],
)
def test_bad_confounds_are_named(fmriprep, change, message):
    edit_confounds(fmriprep, change)
    with pytest.raises(InputError, match=f"sub-02_task-film_desc-confounds.*{message}"):
        load_bids(fmriprep.root)


def test_two_generations_of_confounds_for_one_scan_are_ambiguous(fmriprep):
    fmriprep.confounds("sub-02_task-film", suffix="regressors")
    with pytest.raises(InputError, match="Keep only one"):
        load_bids(fmriprep.root)


def test_too_few_volumes_for_the_confounds(fmriprep):
    fmriprep.volumes("sub-02_task-film", fmriprep.noise(12))
    fmriprep.confounds("sub-02_task-film", 12)
    with pytest.raises(InputError, match=r"sub-02.* has 12 usable volume.*10 confounds needs 16"):
        load_bids(fmriprep.root)
