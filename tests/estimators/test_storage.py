"""Saved models open whole, today and in later releases."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import save_file

from neuromvica import MultiViewICA, Options, load_bids, load_model
from neuromvica.errors import InputError, InSampleWarning
from neuromvica.estimators import storage
from neuromvica.simulate import simulate_views

EXAMPLES, SAVED = Path(__file__).parents[2] / "bids_examples", Path(__file__).parent / "saved"
pytestmark = pytest.mark.filterwarnings("ignore::neuromvica.errors.FitWarning")


def check_round_trip(model, views, path):
    model.save(path)
    loaded = load_model(path)
    assert loaded.get_params() == model.get_params()
    for name in ("mixing_", "n_components_", "fit_summary_", "labels_", "cleaning_"):
        assert getattr(loaded, name) == getattr(model, name)
    pd.testing.assert_frame_equal(loaded.diagnostics_, model.diagnostics_)
    for get in (
        lambda m: [*m.maps_, m.shared_response_, m.transform(views), m.shared_response(views)],
        lambda m: m.inverse_transform(m.shared_response_),
    ):
        for ours, theirs in zip(get(loaded), get(model), strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-4)
    return loaded


@pytest.mark.parametrize("name", ["volumes", "parcels"])
def test_a_model_of_recordings_keeps_its_spaces(tmp_path, name):
    views = load_bids(EXAMPLES / name)
    model = MultiViewICA(2, mixing="linear", options=Options(n_blocks=3)).fit(views)
    loaded = check_round_trip(model, views[::-1], tmp_path / "new" / "model.safetensors")
    with pytest.warns(InSampleWarning):
        loaded.score(views)


def test_nonlinear_reference_and_empty_models(tmp_path, nonlinear):
    check_round_trip(nonlinear[0], nonlinear[2].views, tmp_path / "model")
    first, second = simulate_views(2, 2, 600, noise_sd=[0, 0.5]).views
    views = [first, np.c_[second, second**2]]
    check_round_trip(MultiViewICA(reference=0).fit(views), views, tmp_path / "model")
    views = [first, second[::-1]]
    empty = check_round_trip(MultiViewICA(mixing="linear").fit(views), views, tmp_path / "model")
    assert empty.n_components_ == 0


@pytest.mark.parametrize("path", sorted(SAVED.glob("*.safetensors")), ids=lambda path: path.stem)
def test_models_saved_by_earlier_releases_give_the_same_results(path):
    model, then = load_model(path), np.load(path.with_suffix(".npz"))
    np.testing.assert_allclose(model.transform(then["views"]), then["components"], atol=1e-3)
    np.testing.assert_allclose(model.shared_response(then["views"]), then["shared"], atol=1e-3)
    np.testing.assert_allclose(model.maps_, then["maps"], atol=1e-3)


def test_the_current_format_has_a_saved_example():
    assert list(SAVED.glob(f"format{storage.FORMAT}-*.safetensors"))


def test_a_failed_save_keeps_the_earlier_file(tmp_path, nonlinear, monkeypatch):
    def fill_the_disk(descriptor):
        raise OSError("No space left on device")

    (path := tmp_path / "model").write_bytes(b"earlier")
    monkeypatch.setattr("os.fsync", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        nonlinear[0].save(path)
    assert path.read_bytes() == b"earlier" and list(tmp_path.iterdir()) == [path]


def test_other_files_are_refused_by_name(tmp_path, nonlinear):
    nonlinear[0].save(tmp_path / "cut")
    (tmp_path / "cut").write_bytes((tmp_path / "cut").read_bytes()[:-10])
    save_file({"x": np.ones(1)}, tmp_path / "foreign")
    newer = {"neuromvica": json.dumps({"format": storage.FORMAT + 1, "version": "9"})}
    save_file({"x": np.ones(1)}, tmp_path / "newer", newer)
    causes = {
        "cut": "damaged",
        "foreign": "not a neuromvica",
        "newer": "Upgrade",
        "no": "not a file",
    }
    for name, cause in causes.items():
        with pytest.raises(InputError, match=f"{name} .*{cause}"):
            load_model(tmp_path / name)
