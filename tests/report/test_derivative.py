"""The writer, given a model whose every number is known."""

import errno
import json
import os
import shutil
import tracemalloc
from contextlib import suppress
from dataclasses import replace
from itertools import count
from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis.extra.numpy import array_shapes, arrays

from neuromvica.errors import InputError
from neuromvica.report.derivative import Derivative
from neuromvica.report.files import write_matrix
from neuromvica.report.names import Kind, Names, component_names
from neuromvica.report.staging import list_files
from neuromvica.runtime.lazy import Lazy
from neuromvica.spaces import ParcelSpace, VolumeSpace
from neuromvica.spaces.grid import Grid
from neuromvica.views import Views

GRID = Grid((2, 3, 4), np.diag([-2.0, 2, 2, 1]))
VOXELS = VolumeSpace("MNI", GRID, np.array([1, 4, 23]), {"space": "MNI", "res": "2"})
IJK = ([1, 0, 1], [0, 2, 2], [0, 0, 3])
GROUP = "group/task-film_desc-mvica"
IMAGE = "task-film_space-MNI_res-2_desc-mvica"


def known_model(k=2):
    rng = np.random.default_rng(0)
    maps = rng.standard_normal((2, k, 3)).astype(np.float32)
    series = rng.standard_normal((2, 4, k)).astype(np.float32)
    maps[1, :, 2] = series[1, 0] = np.nan
    return SimpleNamespace(
        n_components_=k,
        mixing_="linear",
        maps_=list(maps),
        group_maps_=np.nanmean(maps, axis=0),
        shared_response_=np.nanmean(series, axis=0),
        fit_summary_={"loss": float("nan"), "steps": np.int64(3)},
        transform=lambda views: series,
        save=lambda path: path.write_bytes(b"model"),
    )


@pytest.fixture
def derivative(tmp_path):
    views = Views(
        arrays=[np.zeros((4, 3), np.float32)] * 2,
        labels=["sub-01", "sub-b"],
        spaces=[VOXELS] * 2,
        runs=np.array(["run-1", "run-1", "run-2", "run-2"]),
        times=np.array([0.75, 2.25, 0.75, 2.25]),
        tr=1.5,
        entities={"task": "film"},
        provenance={"dataset": str(tmp_path / "in"), "exclusions": [{"subject": "sub-03"}]},
    )
    return Derivative(tmp_path / "out", views, {"bids_dir": "in", "n_components": "auto"})


def with_views(derivative, **changes):
    return replace(derivative, views=replace(derivative.views, **changes))


def with_settings(derivative, **changes):
    return replace(derivative, settings={**derivative.settings, **changes})


def contents(root):
    return {name: (root / name).read_bytes() for name in list_files(root)}


def read_table(path):
    return pd.read_csv(path, sep="\t", keep_default_na=False, na_values=["n/a"])


def test_the_files_have_their_documented_names(derivative):
    written = derivative.write(known_model())
    expected = [f"{GROUP}_{end}" for end in ("decomposition.json", "model.safetensors")]
    for start in ("group/", "sub-01/func/sub-01_", "sub-b/func/sub-b_"):
        expected += [f"{start}{IMAGE}_components.nii.gz", f"{start}{IMAGE}_coverage.nii.gz"]
        expected += [f"{start}task-film_desc-mvica_timeseries.tsv"]
    expected += [f"{name.partition('.')[0]}.json" for name in expected[2:]]
    assert written == [derivative.root / name for name in sorted(expected)]
    assert {*contents(derivative.root)} == {*expected, ".bidsignore", "dataset_description.json"}


def test_names_carry_session_atlas_and_label_in_bids_order():
    names = Names({"seg": "A", "space": "S", "task": "t", "ses": "1", "sub": "x"}, "K5")
    start = "sub-x/ses-1/func/sub-x_ses-1_task-t"
    assert names.path(Kind.MAPS) == f"{start}_space-S_seg-A_desc-mvicaK5_components.nii.gz"
    assert names.path(Kind.WEIGHTS) == f"{start}_seg-A_desc-mvicaK5_components.tsv"


def test_images_hold_the_maps_and_coverage_marks_absent_voxels(derivative):
    model = known_model()
    derivative.write(model, workers=2)
    for start, maps, coverage in [
        ("group/", model.group_maps_, [1, 1, 0.5]),
        ("sub-01/func/sub-01_", model.maps_[0], [1, 1, 1]),
        ("sub-b/func/sub-b_", np.nan_to_num(model.maps_[1]), [1, 1, 0]),
    ]:
        image = nib.load(derivative.root / f"{start}{IMAGE}_components.nii.gz")
        assert image.get_data_dtype() == np.float32
        np.testing.assert_array_equal(image.affine, GRID.affine)
        np.testing.assert_array_equal(image.get_fdata()[IJK].T, maps)
        covered = nib.load(derivative.root / f"{start}{IMAGE}_coverage.nii.gz").get_fdata()
        assert covered[IJK].tolist() == coverage and covered.sum() == sum(coverage)


def test_time_courses_are_exact_and_missing_samples_keep_their_rows(derivative):
    model = known_model()
    derivative.write(model)
    for start, series in [
        ("group/", model.shared_response_),
        ("sub-b/func/sub-b_", model.transform(None)[1]),
    ]:
        table = read_table(derivative.root / f"{start}task-film_desc-mvica_timeseries.tsv")
        assert list(table) == ["segment", "time", "mvica_00", "mvica_01"]
        assert table.iloc[2, :2].tolist() == ["run-2", 0.75]
        np.testing.assert_array_equal(table.iloc[:, 2:].to_numpy(np.float32), series)


def test_parcels_without_an_atlas_give_tables_that_keep_their_names(derivative):
    names, model = ["001", 'NA\t"é"', "[bold]x"], known_model()
    with_views(derivative, spaces=[ParcelSpace("A", names, {"seg": "A"})] * 2).write(model)
    assert not list(derivative.root.rglob("*.nii.gz"))
    table = read_table(derivative.root / "group/task-film_seg-A_desc-mvica_components.tsv")
    assert table["name"].tolist() == names and table["coverage"].tolist() == [1, 1, 0.5]
    np.testing.assert_array_equal(table.iloc[:, 2:].to_numpy(np.float32).T, model.group_maps_)
    own = read_table(next(derivative.root.glob("sub-b/func/*_components.tsv")))
    assert own["mvica_00"].isna().tolist() == [False, False, True]


def test_subjects_in_their_own_spaces_get_maps_and_the_group_none(derivative):
    model, other = known_model(), replace(VOXELS, grid=Grid((5, 5, 5), np.eye(4)))
    model.group_maps_ = None
    with_views(derivative, spaces=[VOXELS, other]).write(model)
    images = sorted(derivative.root.rglob("*_components.nii.gz"))
    assert [nib.load(path).shape for path in images] == [(2, 3, 4, 2), (5, 5, 5, 2)]


def test_the_record_is_strict_json(derivative):
    derivative.write(known_model(), ["Careful."])
    text = (derivative.root / f"{GROUP}_decomposition.json").read_text()
    record = json.loads(text, parse_constant=pytest.fail)
    assert record["Fit"] == {"loss": None, "steps": 3}
    assert record["Settings"] == derivative.settings
    assert (record["Warnings"], record["Exclusions"]) == (["Careful."], [{"subject": "sub-03"}])
    assert record["Versions"]["numpy"] == np.__version__


def test_a_rerun_gives_the_same_bytes_and_no_date(derivative):
    derivative.write(known_model())
    before = contents(derivative.root)
    with_settings(derivative, nprocs=None).write(known_model(), workers=3)
    after = contents(derivative.root)
    assert [name for name in before if after[name] != before[name]] == [
        f"{GROUP}_decomposition.json"
    ]
    assert after[f"group/{IMAGE}_components.nii.gz"][3:8] == bytes(5)


def test_no_components_leave_empty_tables_and_no_earlier_images(derivative):
    derivative.write(known_model())
    derivative.write(known_model(k=0))
    assert not list(derivative.root.rglob("*.nii.gz"))
    assert (derivative.root / f"{GROUP}_timeseries.tsv").read_text() == "segment\ttime\n"


def test_a_subject_who_is_gone_leaves_no_files(derivative):
    derivative.write(known_model())
    with_views(derivative, labels=["sub-01", "sub-02"]).write(known_model())
    assert sorted(path.name for path in derivative.root.glob("sub-*")) == ["sub-01", "sub-02"]


def test_other_settings_need_overwrite_or_a_label(derivative):
    derivative.write(known_model())
    before, other = contents(derivative.root), with_settings(derivative, n_components=1)
    with pytest.raises(InputError, match="n_components was 'auto' and is now 1"):
        other.write(known_model(1))
    with_settings(other, output_label="K1").write(known_model(1))
    with_views(other, entities={"task": "story"}).write(known_model(1))
    assert before.items() < contents(derivative.root).items()
    replace(other, overwrite=True).write(known_model(1))
    assert nib.load(derivative.root / f"group/{IMAGE}_components.nii.gz").shape[3] == 1


@pytest.mark.parametrize("end", ["timeseries.tsv", "decomposition.json"])
def test_an_unknown_file_in_the_way_needs_overwrite(derivative, end):
    path = derivative.root / f"{GROUP}_{end}"
    path.parent.mkdir(parents=True)
    path.write_text("mine")
    with pytest.raises(InputError, match=end):
        derivative.write(known_model())
    assert path.read_text() == "mine"
    assert path in replace(derivative, overwrite=True).write(known_model())


def test_a_failure_leaves_the_earlier_result(derivative):
    derivative.write(known_model())
    before, broken = contents(derivative.root), known_model(1)
    broken.save = lambda path: (path / "absent").write_bytes(b"")
    with pytest.raises(FileNotFoundError):
        derivative.write(broken)
    assert contents(derivative.root) == before


def test_additions_to_the_description_and_ignore_list_stay(derivative):
    derivative.write(known_model())
    path, ignore = derivative.root / "dataset_description.json", derivative.root / ".bidsignore"
    path.write_text(json.dumps({**json.loads(path.read_text()), "Authors": ["A. Name"]}))
    ignore.write_text("notes")
    with_views(derivative, provenance={"dataset": "other"}).write(known_model())
    description = json.loads(path.read_text())
    assert description["Authors"] == ["A. Name"] and len(description["SourceDatasets"]) == 2
    assert ignore.read_text().splitlines()[:3] == ["notes", "group", "*_components.*"]


def test_another_dataset_is_never_written_to(derivative):
    derivative.root.mkdir()
    (derivative.root / "dataset_description.json").write_text('{"GeneratedBy": [{"Name": "x"}]}')
    with pytest.raises(InputError, match="not a set of neuromvica results"):
        replace(derivative, overwrite=True).write(known_model())


@pytest.mark.parametrize("place", ["in", "in/results", "in/derivatives", "link/sub-01"])
def test_the_input_takes_results_only_under_derivatives(derivative, tmp_path, place):
    (tmp_path / "in").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "in")
    with pytest.raises(InputError, match="part of the input dataset"):
        replace(derivative, root=tmp_path / place).write(known_model())
    assert replace(derivative, root=tmp_path / "in/derivatives/neuromvica").check() == []


def test_a_report_and_the_place_of_work_are_no_other_settings(derivative):
    with_settings(derivative, report=False, work_dir=None).write(known_model())
    assert with_settings(derivative, report=True, work_dir="w", dask_scheduler="s").check()


def test_another_space_would_take_the_tables_names(derivative):
    with_settings(derivative, space="MNI").write(known_model())
    other = with_settings(derivative, space="T1w")
    other = with_views(other, spaces=[replace(VOXELS, entities={"space": "T1w"})] * 2)
    with pytest.raises(InputError, match="space was 'MNI'"):
        other.write(known_model())
    replace(other, overwrite=True).write(known_model())
    assert not list(derivative.root.rglob("*MNI*"))


def meanwhile(other):
    """A model during whose writing another job starts and ends."""
    model = known_model()
    model.save = lambda path: (path.write_bytes(b"model"), other.write(known_model(1)))
    return model


def test_two_jobs_at_once_keep_both_results_and_both_links(derivative):
    other = with_views(derivative, entities={"task": "story"}, provenance={"dataset": "other"})
    derivative.write(meanwhile(other))
    assert len(list(derivative.root.glob("group/*decomposition.json"))) == 2
    description = json.loads((derivative.root / "dataset_description.json").read_text())
    assert len(description["DatasetLinks"]) == 2


def test_of_two_jobs_that_clash_the_first_to_finish_stays(derivative):
    with pytest.raises(InputError, match="n_components was 1"):
        derivative.write(meanwhile(with_settings(derivative, n_components=1)))
    assert nib.load(derivative.root / f"group/{IMAGE}_components.nii.gz").shape[3] == 1


@pytest.fixture
def small(derivative):
    """Few files, so that every step of writing them can be tried."""
    space = ParcelSpace("A", ["a", "b", "c"], {})
    one = with_views(derivative, spaces=[space], labels=["sub-01"])
    model = known_model()
    model.maps_ = model.maps_[:1]
    return one, model


def before_each_change(monkeypatch, act):
    def hooked(real):
        return lambda *args, **more: (act(), real(*args, **more))[1]

    for name in ("mkdir", "rename", "unlink", "rmdir"):
        monkeypatch.setattr(os, name, hooked(getattr(os, name)))


def test_a_job_killed_at_any_point_leaves_a_whole_result_or_none(small, tmp_path, monkeypatch):
    derivative, model = small
    derivative.write(SimpleNamespace(**vars(model) | {"save": lambda path: path.write_text("old")}))
    old, remains, copying = contents(derivative.root), {}, []

    def copy():  # what a kill would leave, once for each distinct set of files
        if not copying and (state := tuple(list_files(derivative.root))) not in remains:
            copying.append(True)
            remains[state] = shutil.copytree(derivative.root, tmp_path / str(len(remains)))
            copying.clear()

    with monkeypatch.context() as patch:
        before_each_change(patch, copy)
        derivative.write(model)
    new, torn = contents(derivative.root), 0
    for root in remains.values():
        seen = {name: data for name, data in contents(root).items() if "-stage-" not in name}
        torn += seen not in (old, new)
        assert seen in (old, new) or f"{GROUP}_decomposition.json" not in seen
        replace(derivative, root=root).check()
        assert contents(root) in (old, new) and not list(root.glob(".neuromvica*"))
    assert torn > 10 and old != new


def test_a_disk_that_fills_at_any_point_needs_only_the_same_command(small, monkeypatch):
    derivative, model = small
    derivative.write(model)
    whole = contents(derivative.root)
    for last in count(0, 11):
        steps = count()

        def fill(steps=steps, last=last):
            if next(steps) >= last:
                raise OSError(errno.ENOSPC, "No space left on device")

        with monkeypatch.context() as patch, suppress(OSError):
            before_each_change(patch, fill)
            derivative.write(model)
        derivative.write(model)
        assert contents(derivative.root) == whole and not list(derivative.root.glob(".neuro*"))
        if next(steps) < last:
            break
    assert last > 50


def test_memory_is_flat_in_subjects(derivative):
    n, shape = 40, (10, 20_000)
    maps = Lazy(lambda view: np.full(shape, view, np.float32), range(n))
    model = known_model(10)
    model.maps_, model.group_maps_ = maps, maps[0]
    model.transform = lambda views: np.zeros((n, 4, 10))
    space = VolumeSpace("MNI", Grid((30, 30, 30), np.eye(4)), np.arange(shape[1]), {})
    many = with_views(derivative, labels=[f"sub-{i}" for i in range(n)], spaces=[space] * n)
    tracemalloc.start()
    many.write(model)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * maps[0].nbytes


@settings(max_examples=25, deadline=None, derandomize=True)
@given(arrays(np.float32, array_shapes(min_dims=2, max_dims=2), elements={"allow_infinity": False}))
def test_any_float32_survives_a_table(tmp_path_factory, values):
    path, names = tmp_path_factory.getbasetemp() / "table.tsv", component_names(values.shape[1])
    write_matrix(path, pd.DataFrame({"name": ["null, a"] * len(values)}), names, values)
    table = read_table(path)
    assert {*table["name"]} == {"null, a"}
    np.testing.assert_array_equal(table[names].to_numpy(np.float32), values)
