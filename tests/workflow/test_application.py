"""`neuromvica apply`."""

import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from neuromvica import MultiViewICA, analyze, apply_model, load_bids, load_model
from neuromvica.cli import main
from neuromvica.errors import DataWarning, InputError
from neuromvica.metrics import match_components

EXAMPLES = Path(__file__).parents[2] / "bids_examples"
QUICK = {"n_components": 3, "mixing": "linear", "permutations": 0}
pytestmark = pytest.mark.filterwarnings("ignore::neuromvica.errors.FitWarning")


@pytest.fixture(scope="module")
def trained(tasks, tmp_path_factory):
    out = tmp_path_factory.mktemp("trained")
    return analyze(tasks[0], out, task="film", participant_label=list("123456"), **QUICK)


def series(root, folder):
    return pd.read_csv(next(root.glob(f"{folder}/*timeseries.tsv")), sep="\t").filter(like="mvica")


@pytest.mark.parametrize(
    ("line", "routes"),
    [
        ("--task film --participant-label 7", ["training stimulus"]),
        ("--task story --participant-label 1 2 7", ["model", "model", "model's subjects"]),
        ("--task story --participant-label 7 8", ["common filter"] * 2),
        ("--task film --participant-label 1 7 --new-subjects", ["training stimulus"] * 2),
    ],
)
def test_new_runs_and_subjects_get_the_models_components(tasks, trained, tmp_path, line, routes):
    (root, sources), path = tasks, trained.group_files["model"]
    before = path.read_bytes()
    assert main(["apply", str(path), str(root), str(tmp_path), *line.split()]) == 0
    table = pd.read_csv(next(tmp_path.glob("group/*subjects.tsv")), sep="\t")
    assert table["filter"].tolist() == routes and path.read_bytes() == before
    columns = match_components(sources["film"], trained.model.shared_response_)[0]
    for folder in ("group", "sub-7/func"):
        found, r = match_components(sources[line.split()[1]], series(tmp_path, folder))
        assert found.tolist() == columns.tolist() and r.min() > 0.65
    saved = load_model(next(tmp_path.glob("group/*.safetensors")))
    np.testing.assert_array_equal(saved.maps_[:6], trained.model.maps_)
    assert saved.labels_[-1] == table.subject.iloc[-1]


def test_a_subject_who_saw_something_else_gets_no_filter_from_noise(tasks, trained, tmp_path):
    with pytest.warns(DataWarning, match="sub-9 does not follow"):
        found = apply_model(
            trained.group_files["model"], tasks[0], tmp_path, task="film", participant_label="9"
        )
    assert found.tables["subjects"]["filter"].tolist() == ["common filter"]


def test_other_data_under_a_known_label_are_questioned(tasks, trained, tmp_path):
    root = shutil.copytree(tasks[0], tmp_path / "in")
    shutil.copy(*(next(root.glob(f"sub-{n}/func/*film*")) for n in (8, 1)))
    with pytest.warns(DataWarning, match="from sub-1.*--new-subjects"):
        apply_model(
            trained.group_files["model"], root, tmp_path / "out", task="film", participant_label="1"
        )


def test_volumes_are_cleaned_as_before_and_matched_by_voxel(tmp_path):
    root, first = EXAMPLES / "volumes", {"bids_filters": {"run": 1}, "confounds": ["csf"]}
    fitted = analyze(root, tmp_path / "fit", **first, **QUICK)
    chosen = {"bids_filters": {"run": 2}, "participant_label": "03"}
    found = apply_model(fitted.group_files["model"], root, tmp_path / "new", **chosen)
    views = load_bids(root, bids_filters={"run": 2}, confounds=["csf"])
    expected = fitted.model.transform(views)[2]
    np.testing.assert_allclose(series(tmp_path / "new", "sub-03/func"), expected, atol=1e-4)
    old, new = (next(x.output_dir.glob("sub-03/*/*components.nii.gz")) for x in (fitted, found))
    np.testing.assert_array_equal(nib.load(old).get_fdata(), nib.load(new).get_fdata())


def test_the_model_is_never_replaced_and_must_know_its_columns(tasks, trained, tmp_path):
    with pytest.raises(InputError, match="would replace"):
        apply_model(
            trained.group_files["model"], tasks[0], trained.output_dir, task="film", overwrite=True
        )
    MultiViewICA(2, mixing="linear").fit(list(trained.views)).save(tmp_path / "arrays")
    with pytest.raises(InputError, match="arrays was not fitted on data from load_bids"):
        apply_model(tmp_path / "arrays", tasks[0], tmp_path / "out", task="film")
