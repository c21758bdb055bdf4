"""Surfaces, grayordinates and raw volumes in, and the same format out."""

import shutil

import nibabel as nib
import numpy as np
import pytest
from nibabel import cifti2
from nilearn import image, maskers, signal
from nilearn.interfaces.fmriprep import load_confounds_strategy

from neuromvica import analyze, load_bids
from neuromvica.errors import DataWarning, InputError
from neuromvica.metrics import mcc

pytestmark = pytest.mark.filterwarnings("ignore::neuromvica.errors.FitWarning")
SCANS = ["sub-01_task-film", "sub-02_task-film"]
QUICK = {"n_components": 2, "mixing": "linear", "permutations": 40, "confounds": "none"}


def brain(n=10):
    left = cifti2.BrainModelAxis.from_surface(np.arange(1, n + 1), n + 2, "CortexLeft")
    return left + cifti2.BrainModelAxis.from_mask(np.ones((2, 2, 1)), "thalamus_left", np.eye(4))


def cifti(study, name, values, axis):
    time = cifti2.SeriesAxis(0, 2, len(values))
    nib.Cifti2Image(values.astype(np.float32), (time, axis)).to_filename(study.path(name))


def gifti(study, pattern, values):
    for side, part in zip("LR", np.array_split(values, 2, axis=1), strict=True):
        arrays = [nib.gifti.GiftiDataArray(row.astype(np.float32)) for row in part]
        nib.GiftiImage(darrays=arrays).to_filename(study.path(pattern.format(side)))


@pytest.mark.parametrize(
    "ending",
    [
        "space-fsaverage5_hemi-{}.func.gii",
        "space-fsaverage5_hemi-{}_bold.func.gii",
        "hemi-{}_space-fsaverage5_bold.func.gii",
        "space-fsLR_den-91k_bold.dtseries.nii",
    ],
)
def test_surfaces_are_cleaned_with_their_scans_confounds(fmriprep, ending):
    expected = []
    for scan in SCANS:
        values = fmriprep.noise(shape=(14,)).T
        expected.append(fmriprep.cleaned(values[:, 1:], fmriprep.confounds(scan)))
        values[:, 0] = 0 if "01" in scan else np.nan
        if "gii" in ending:
            gifti(fmriprep, f"{scan}_{ending}", values)
        else:
            cifti(fmriprep, f"{scan}_{ending}", values, brain())
    with pytest.raises(InputError, match="more than one space"):
        load_bids(fmriprep.root)
    views = load_bids(fmriprep.root, space="fsLR" if "fsLR" in ending else "fsaverage5")
    assert [view[:, 1:] for view in views] == expected and np.isnan(np.array(views)[..., 0]).all()


@pytest.mark.parametrize("kind", ["dscalar", "pscalar", "gifti"])
def test_results_go_out_in_the_inputs_format(study, tmp_path, kind):
    width = 40 if kind == "pscalar" else 1200
    # Neighbours are far apart in the file, as on an icosahedral mesh.
    maps = np.kron(np.ones(width // 10), np.eye(2, 10))
    sources, dense = study.rng.laplace(size=(120, 2)), brain(width - 4)
    for subject in range(6):
        values = sources @ maps + study.rng.standard_normal((120, width))
        name = f"sub-{subject}_task-film"
        if kind == "gifti":
            gifti(study, name + "_hemi-{}_space-fsaverage_bold.func.gii", values)
        elif kind == "dscalar":
            cifti(study, f"{name}_space-fsLR_den-91k_bold.dtseries.nii", values, dense)
        else:
            axis = cifti2.ParcelsAxis.from_brain_models(
                [(f"p{i}", dense[i : i + 1]) for i in range(40)]
            )
            cifti(study, f"{name}_space-fsLR_seg-A_stat-mean_timeseries.ptseries.nii", values, axis)
    found = analyze(study.root, tmp_path, **QUICK)

    def read(ending):
        images = map(nib.load, sorted(tmp_path.glob(f"group/*{ending}.*ii")))
        return np.hstack([x.agg_data() if kind == "gifti" else x.get_fdata() for x in images])

    np.testing.assert_array_equal(read("mvica_components"), found.model.group_maps_)
    assert mcc(maps.T, read("mvica_components").T, "pearson") > 0.9 and read("p_statmap").min() > 0
    own = sorted(path.name for path in tmp_path.glob("sub-0/func/*components.*ii"))
    if kind == "gifti":
        assert own == [
            f"sub-0_task-film_hemi-{x}_space-fsaverage_desc-mvica_components.func.gii" for x in "LR"
        ]
    else:
        intent = nib.load(found.group_files["maps"]).nifti_header["intent_code"]
        assert (
            own[0].endswith(f".{kind}.nii") and intent == {"dscalar": 3006, "pscalar": 3008}[kind]
        )


def test_native_surfaces_keep_their_own_vertices(study):
    for scan, width in zip(SCANS, (14, 20), strict=True):
        gifti(study, scan + "_hemi-{}_space-fsnative_bold.func.gii", study.noise(shape=(width,)).T)
    assert [view.shape[1] for view in load_bids(study.root, confounds="none")] == [14, 20]


def test_broken_surface_files_are_named_from_their_headers(study):
    for scan in SCANS:
        gifti(study, scan + "_hemi-{}_space-fsaverage5_bold.func.gii", study.noise(shape=(14,)).T)
        cifti(study, f"{scan}_space-fsLR_bold.dtseries.nii", study.noise(shape=(14,)).T, brain())

    def refused(space, cause, **options):
        with pytest.raises(InputError, match=cause):
            load_bids(study.root, space=space, confounds="none", **options)

    refused("fsLR", "--smoothing-fwhm.* is for voxels", smoothing_fwhm=4)
    cifti(study, f"{SCANS[1]}_space-fsLR_bold.dtseries.nii", study.noise(shape=(15,)).T, brain(11))
    refused("fsLR", "sub-02.* has 15 columns")
    for space, pattern in [("fsLR", "sub-02*.nii"), ("fsaverage5", "sub-02*hemi-R*")]:
        (path := study.find(pattern)).write_bytes(path.read_bytes()[:-40])
        refused(space, f"{path.name} is truncated")
    path.unlink()
    refused("fsaverage5", "sub-02.* lacks its other hemisphere")


def test_a_dlabel_atlas_parcellates_grayordinates(study, tmp_path):
    runs = [study.noise(shape=(14,)).T for _ in SCANS]
    for scan, values in zip(SCANS, runs, strict=True):
        cifti(study, f"{scan}_space-fsLR_bold.dtseries.nii", values, brain())
    names = {key: (name, (0, 0, 0, 0)) for key, name in enumerate(["???", "front", "back"])}
    axes = (
        cifti2.LabelAxis(["atlas"], names),
        cifti2.BrainModelAxis.from_mask(np.ones(12), "CortexLeft"),
    )
    nib.Cifti2Image(np.float32([[1] * 4 + [2] * 5 + [0] * 3]), axes).to_filename(
        tmp_path / "A.dlabel.nii"
    )
    views = load_bids(study.root, atlas=tmp_path / "A.dlabel.nii", confounds="none")
    assert views[0] == study.cleaned(np.c_[runs[0][:, :3].mean(1), runs[0][:, 3:8].mean(1)])
    assert views.to_image([5, 7]).get_fdata()[0].tolist() == [5] * 3 + [7] * 5 + [0] * 6


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_smoothing_and_parcellation_agree_with_nilearn(fmriprep):
    bold = fmriprep.find("sub-01*bold.nii.gz")
    smooth = image.smooth_img(bold, 5).get_fdata().reshape(-1, 30, order="F").T
    assert load_bids(fmriprep.root, confounds="none", smoothing_fwhm=5)[0] == fmriprep.cleaned(
        smooth
    )
    labels = np.arange(60, dtype=np.int16).reshape(fmriprep.shape) // 13 * 2
    atlas = fmriprep.image("atlas-Four_dseg.nii.gz", labels)
    fmriprep.table("atlas-Four_dseg.tsv", {"index": [8, 2, 4], "name": ["d", "a", "b"]})
    means = maskers.NiftiLabelsMasker(atlas, standardize=None).fit_transform(bold)
    views = load_bids(fmriprep.root, confounds="none", atlas=atlas)
    assert views[0] == fmriprep.cleaned(means)
    assert views.spaces[0].feature_names == ["a", "b", "parcel6", "d"]
    np.testing.assert_array_equal(views.to_image([2, 4, 6, 8]).get_fdata(), labels)


@pytest.mark.filterwarnings(
    "ignore::FutureWarning", "ignore::DeprecationWarning", "ignore::UserWarning"
)
@pytest.mark.parametrize("strategy", ["simple", "scrubbing", "compcor"])
def test_strategies_agree_with_nilearn(study, strategy):
    for scan in SCANS:
        values = study.volumes(scan, study.noise(120))
        names = [*study.regressors, *(f"a_comp_cor_0{i}" for i in range(8))]
        columns = {name: study.rng.standard_normal(120) for name in names}
        plain = dict(columns)
        for name in study.regressors[:8]:
            change = np.diff(columns[name], prepend=np.nan)
            columns |= {f"{name}_derivative1": change, f"{name}_power2": columns[name] ** 2}
            columns[f"{name}_derivative1_power2"] = change**2
        flags = {
            "framewise_displacement": np.r_[np.nan, np.isin(np.arange(1, 120), [3, 40, 44, 117])],
            "std_dvars": np.r_[np.nan, 2.0 * (np.arange(1, 120) == 70)],
        }
        # The first subject's table is an old one, without the expansions.
        study.table(
            f"{scan}_desc-confounds_timeseries.tsv", (plain if "01" in scan else columns) | flags
        )
        masks = {
            name: {"Mask": "WM" if name > "a_comp_cor_04" else "combined"} for name in names[10:]
        }
        study.json(f"{scan}_desc-confounds_timeseries.json", **masks)
    confounds, kept = load_confounds_strategy(str(study.find("sub-02*bold.nii.gz")), strategy)
    options = {"confounds": confounds, "sample_mask": kept, "standardize": "zscore_sample"}
    ours = load_bids(study.root, confounds=strategy)[1]
    np.testing.assert_array_equal(
        np.flatnonzero(np.isfinite(ours[:, 0])), range(120) if kept is None else kept
    )
    np.testing.assert_allclose(
        ours[np.isfinite(ours[:, 0])], signal.clean(values, detrend=False, **options), atol=2e-3
    )
    study.table(f"{SCANS[1]}_desc-confounds_timeseries.tsv", plain | flags)
    np.testing.assert_allclose(load_bids(study.root, confounds=strategy)[1], ours, atol=1e-4)


def test_censored_volumes_are_missing_and_shift_nothing(fmriprep):
    for scan in SCANS:
        values = fmriprep.volumes(scan)
        moved = np.isin(np.arange(30), [0, 7, 29])
        regressors = fmriprep.confounds(scan, framewise_displacement=0.2 + 0.4 * moved)
    views = load_bids(fmriprep.root, censor_fd=0.5)
    assert np.isnan(views[1][moved]).all()
    assert views[1][~moved] == fmriprep.cleaned(values[~moved], regressors[~moved])
    assert [0, 7, 29] in views.provenance["missing_volumes"].values()


def test_raw_series_get_a_computed_mask_and_a_warning(study, fmriprep, new_study):
    raw = new_study()
    for scan, side in zip(SCANS, (8, 9), strict=True):
        data = raw.noise(shape=(14, 14, 14)) / 100
        data[3 : 3 + side, 3:11, 3:11] *= 100
        nib.Nifti2Image(data, raw.affine).to_filename(raw.path(f"{scan}_bold.nii.gz"))
    with pytest.warns(DataWarning) as caught:
        views = load_bids(raw.root)
    assert "not preprocessed" in str(caught[0].message)
    assert 200 < views[0].shape[1] < views[1].shape[1] <= 9 * 64
    shutil.copytree(fmriprep.root, raw.root / "derivatives/fmriprep")
    with pytest.raises(InputError, match=r"is a raw dataset\. Point to the derivative"):
        load_bids(raw.root)


def test_denoised_volumes_need_no_mask_and_are_not_denoised_again(study):
    for scan in SCANS:
        data = (study.noise() - 1000) * (np.arange(4) > 0)[:, None, None, None]
        study.image(f"{scan}_{study.space}_desc-denoised_bold.nii.gz", data.astype(np.float32))
    expected = study.cleaned(data[1:].reshape(-1, 30, order="F").T)
    assert load_bids(study.root)[1] == expected
