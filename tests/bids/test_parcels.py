import numpy as np
import pytest

from neuromvica.bids import load_bids
from neuromvica.errors import DataWarning, InputError

WEIGHTS = [1.0, 2.0, 3.0, 4.0]


def painted(views):
    data = views.to_image(WEIGHTS).get_fdata()
    assert data.sum() == data[:, 0, 0].sum()
    return data[:, 0, 0].tolist()


def test_parcels_are_matched_by_name_and_a_large_mean_is_harmless(study):
    values = study.series("sub-01_task-film")
    study.series("sub-02_task-film", values[:, ::-1] + 1e8, study.parcels[::-1])
    views = load_bids(study.root)
    assert list(views) == [study.cleaned(values)] * 2
    assert views.spaces[1].layout.ids.tolist() == list(study.parcels)
    assert views.spaces[1].entities == {"space": "MNI152NLin6Asym", "seg": "Four"}


def test_uncovered_parcels_are_absent_and_lost_rows_missing(parcellated):
    values = parcellated.rng.standard_normal((30, 4))
    values[:, 0], values[:, 2], values[4] = np.nan, 0.1, np.nan
    parcellated.series("sub-02_task-film", values)
    views = load_bids(parcellated.root)
    np.testing.assert_array_equal(np.isnan(views[1]), np.isnan(values) | [0, 0, 1, 0])
    assert np.delete(views[1], 4, 0)[:, 1::2] == parcellated.cleaned(
        np.delete(values, 4, 0)[:, 1::2]
    )
    assert views.provenance["coverage"] == {"sub-01": 1, "sub-02": 0.5}


def test_a_stray_missing_cell_does_not_drop_a_parcel_silently(parcellated):
    values = parcellated.rng.standard_normal((30, 4))
    values[9, 1] = np.nan
    parcellated.series("sub-02_task-film", values)
    with pytest.warns(DataWarning, match=r"sub-02.* infinite cells in auditory\."):
        assert np.isnan(load_bids(parcellated.root)[1]).sum(axis=0).tolist() == [0, 30, 0, 0]


def test_a_lacking_column_is_absent_but_other_names_are_an_error(parcellated):
    values = parcellated.series("sub-02_task-film", names=parcellated.parcels[1:])
    with pytest.warns(DataWarning, match="Only some tables have a column for visual"):
        array = load_bids(parcellated.root)[1]
    assert np.isnan(array[:, 0]).all()
    assert array[:, 1:] == parcellated.cleaned(values)
    parcellated.series("sub-02_task-film", names=["a", "b", "c", "d"])
    with pytest.raises(InputError, match=r"sub-02.*names its columns a, b, c"):
        load_bids(parcellated.root)


def test_series_are_never_denoised_twice(parcellated):
    with pytest.raises(InputError, match="never denoised twice"):
        load_bids(parcellated.root, confounds=["csf"])
    for subject in ("01", "02"):
        parcellated.confounds(f"sub-{subject}_task-film")
    with pytest.warns(DataWarning, match="denoised already"):
        assert list(load_bids(parcellated.root)) == parcellated.expected


@pytest.mark.parametrize("deleted", [True, False])
def test_censored_volumes_keep_their_place_in_time(study, deleted):
    values = study.rng.standard_normal((30, 4))
    flags = np.array([np.isin(np.arange(30), rows) for rows in ([0, 7, 8], [12, 29])])
    for subject, bad in zip(("01", "02"), flags, strict=True):
        study.series(
            f"sub-{subject}_task-film", values[~bad] if deleted else values, atlas="atlas-Four"
        )
        study.table(f"sub-{subject}_task-film_outliers.tsv", {"framewise_displacement": bad * 1})
    for array, bad in zip(load_bids(study.root), flags, strict=True):
        assert np.isnan(array[bad]).all()
        assert array[~bad] == study.cleaned(values[~bad])


def test_xcpd_series_need_outliers_tables_that_fit(parcellated):
    parcellated.json("dataset_description.json", GeneratedBy=[{"Name": "XCP-D"}])
    with pytest.raises(InputError, match=r"sub-01.* has no \*_outliers.tsv"):
        load_bids(parcellated.root)
    for subject in ("01", "02"):
        parcellated.table(
            f"sub-{subject}_task-film_outliers.tsv", {"framewise_displacement": [0] * 31}
        )
    with pytest.raises(InputError, match=r"lists 31 volumes.*series has 30"):
        load_bids(parcellated.root)


def test_the_tr_can_come_from_the_runs_image_sidecar(parcellated):
    parcellated.find("task-film_bold.json").unlink()
    with pytest.raises(InputError, match=r"No sidecar gives RepetitionTime.*--tr"):
        load_bids(parcellated.root)
    for subject in ("01", "02"):
        parcellated.json(f"sub-{subject}_task-film_desc-denoised_bold.json", RepetitionTime=0.72)
    assert load_bids(parcellated.root).tr == 0.72


@pytest.mark.parametrize("column", ["name", "label"])
def test_maps_are_painted_by_the_table_not_by_order(parcellated, column):
    parcellated.atlas(column=column)
    assert painted(load_bids(parcellated.root)) == WEIGHTS


def test_an_atlas_of_another_name_or_space_is_used_only_on_request(parcellated):
    parcellated.atlas("atlas-Four_space-MNI152NLin2009cAsym_dseg")
    image = parcellated.atlas("mine")
    views = load_bids(parcellated.root)
    assert not views.spaces[0].has_image
    with pytest.raises(InputError, match="--atlas"):
        views.to_image(WEIGHTS)
    assert painted(load_bids(parcellated.root, atlas=image)) == WEIGHTS


def test_an_atlas_without_its_table_is_never_guessed(parcellated):
    image = parcellated.atlas()
    parcellated.find("*dseg.tsv").unlink()
    with pytest.warns(DataWarning, match="no table says which label"):
        assert not load_bids(parcellated.root).spaces[0].has_image
    with pytest.raises(InputError, match=r"Add atlas-Four_dseg\.tsv"):
        load_bids(parcellated.root, atlas=image)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("motor", "hand"), "does not for 'motor'"),
        (("\n2\t", "\n0\t"), "whole number above 0"),
        (("\n2\t", "\n7\t"), "its own whole number"),
        (("index", "id"), "no column 'index'"),
    ],
)
def test_a_table_that_does_not_fit_is_an_error(parcellated, change, message):
    parcellated.atlas()
    table = parcellated.find("*dseg.tsv")
    table.write_text(table.read_text().replace(*change))
    with pytest.raises(InputError, match=f"dseg.tsv.*{message}"):
        load_bids(parcellated.root)


def test_a_parcel_without_voxels_is_reported(parcellated):
    parcellated.atlas()
    parcellated.table("atlas-Four_dseg.tsv", {"index": [40, 7, 3, 11], "name": parcellated.parcels})
    with pytest.warns(DataWarning, match="no voxel of motor"):
        assert painted(load_bids(parcellated.root)) == [1, 2, 0, 4]
