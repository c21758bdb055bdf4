"""`analyze` on the example datasets."""

import json
import shutil
import warnings
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
import torch

from neuromvica import analyze, load_model
from neuromvica.errors import DataWarning, InputError
from neuromvica.estimators import MultiViewICA, Options
from neuromvica.workflow import analysis as workflow

EXAMPLES = Path(__file__).parents[2] / "bids_examples"
QUICK = {"n_components": 3, "mixing": "linear", "device": "cpu", "permutations": 50}
pytestmark = pytest.mark.filterwarnings("ignore::neuromvica.errors.FitWarning")


@pytest.fixture(scope="module")
def analysis(tmp_path_factory):
    return analyze(EXAMPLES / "volumes", tmp_path_factory.mktemp("results"), **QUICK)


def read_series(path):
    return pd.read_csv(path, sep="\t").filter(like="mvica").to_numpy(np.float32)


def test_the_files_are_the_fitted_model(analysis):
    model, views, files = analysis.model, analysis.views, analysis.group_files
    assert set(files) == {
        *("maps", "coverage", "timeseries", "model", "record", "report"),
        *("metrics", "subjects", "order", "effect", "t", "p", "thresholded"),
    }
    np.testing.assert_allclose(read_series(files["timeseries"]), model.shared_response_, atol=1e-6)
    expected = views.to_image(model.group_maps_).get_fdata()
    np.testing.assert_array_equal(nib.load(files["maps"]).get_fdata(), expected)
    own = next(analysis.output_dir.glob("sub-03/func/*_timeseries.tsv"))
    reloaded = load_model(files["model"]).transform(views)
    np.testing.assert_allclose(read_series(own), reloaded[2], atol=1e-5)


def test_the_record_says_how_to_repeat_the_analysis(analysis, tmp_path):
    record = json.loads(analysis.group_files["record"].read_text())
    assert record["Subjects"] == [f"sub-0{number}" for number in range(1, 9)]
    assert all((Path(record["Dataset"]) / name).is_file() for name in record["Sources"]["sub-01"])
    settings = record["Settings"]
    settings["options"] = Options(**settings["options"])
    again = analyze(output_dir=tmp_path, **settings)
    assert [path.read_bytes() for path in again.files] == [p.read_bytes() for p in analysis.files]


def test_other_spellings_of_the_same_request_replace_its_result(tmp_path, monkeypatch):
    threads = torch.get_num_threads()
    first = analyze(EXAMPLES / "parcels", tmp_path, participant_label=["01", "02", "03"], **QUICK)
    monkeypatch.chdir(EXAMPLES)
    labels = ["sub-03", "01", "02"]
    second = analyze("parcels", tmp_path, participant_label=labels, task="movie", nprocs=1, **QUICK)
    assert second.files == first.files
    assert torch.get_num_threads() == threads


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"n_components": 2}, "n_components was 3 and is now 2"),
        ({"confounds": "none"}, "confounds was 'default' and is now 'none'"),
        ({"output_label": "../x"}, "only letters and digits"),
        ({"mixing": "cubic"}, "cubic"),
        ({"random_seed": -1}, "-1"),
        ({"device": "cuda:99"}, "cuda:99"),
    ],
)
def test_mistakes_are_found_before_any_scan_is_read(analysis, monkeypatch, changes, message):
    monkeypatch.setattr(workflow, "load", lambda *_, **__: pytest.fail("read the scans"))
    with pytest.raises(InputError, match=message):
        analyze(EXAMPLES / "volumes", analysis.output_dir, **{**QUICK, **changes})


def test_a_clash_of_other_subjects_is_found_before_the_fit(analysis, monkeypatch):
    monkeypatch.setattr(MultiViewICA, "fit", lambda *_: pytest.fail("fitted"))
    with pytest.raises(InputError, match="participant_label was None"):
        analyze(EXAMPLES / "volumes", analysis.output_dir, participant_label=["01", "02"], **QUICK)


def test_warnings_reach_the_caller_and_are_recorded_even_if_silenced(tmp_path):
    dataset = tmp_path / "in"
    shutil.copytree(EXAMPLES / "volumes", dataset, ignore=shutil.ignore_patterns("*confounds*"))
    with pytest.warns(DataWarning, match="confounds"):
        analyze(dataset, dataset / "derivatives/neuromvica", **QUICK)
    with warnings.catch_warnings(action="ignore"):
        silenced = analyze(dataset, dataset / "derivatives/neuromvica", **QUICK)
    assert "confounds" in json.loads(silenced.group_files["record"].read_text())["Warnings"][0]


@pytest.mark.filterwarnings("ignore:Some views are duplicates")
def test_a_subject_who_is_there_twice_stops_the_analysis(tmp_path):
    dataset = shutil.copytree(EXAMPLES / "parcels", tmp_path / "in")
    first, second = (next(dataset.glob(f"sub-0{i}/func/*timeseries.tsv")) for i in (2, 5))
    shutil.copy(first, second)
    with pytest.raises(InputError, match="sub-02 and sub-05 have the same recording"):
        analyze(dataset, tmp_path / "out", **QUICK)
    assert not (tmp_path / "out").exists()
