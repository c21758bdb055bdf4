"""Arrays come back from disk as they went, and views on disk behave as arrays do."""

import copy
import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from safetensors.numpy import load_file
from scipy import sparse

from neuromvica import MultiViewICA, evaluate, load_bids, load_model
from neuromvica.runtime import store
from neuromvica.runtime.arrayfile import open_file, write_file
from neuromvica.runtime.matrix import Part, StoredView
from neuromvica.runtime.store import Scratch, make_key
from neuromvica.simulate import simulate_dataset

ARRAYS = arrays(st.sampled_from(["<f4", "<f8", "<i8", "?"]), array_shapes(min_side=0))


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.dictionaries(st.text("ab.é", min_size=1), ARRAYS, max_size=4))
def test_files_are_safetensors(tmp_path_factory, content):
    write_file(path := tmp_path_factory.mktemp("file") / "a", content, {"note": "é"})
    ours, metadata = open_file(path)
    for found in (ours, load_file(path)):
        assert found.keys() == content.keys() and metadata == {"note": "é"}
        for name, array in content.items():
            np.testing.assert_array_equal(found[name][...], array, strict=True)


def test_keys_tell_apart_what_only_looks_alike():
    zeros = np.zeros(4, np.float32)
    parts = [zeros, zeros.reshape(2, 2), zeros.view(np.int32), [[1], 2], [1, [2]], "1", 1, None]
    assert len({make_key("a", part) for part in parts}) == len(parts)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(1, 3), st.booleans())
def test_a_stored_view_is_the_sum_of_its_runs(seed, n_runs, resampled):
    rng, parts, total = np.random.default_rng(seed), [], np.zeros((12, 9))
    for _ in range(n_runs):
        run, columns = rng.normal(size=(15, 9)).astype(np.float32), rng.random(9) < 0.8
        rows = np.sort(rng.choice(12, rng.choice([3, 12]), replace=False))
        weights = np.eye(15)[np.sort(rng.choice(15, len(rows), replace=False))]
        weights = (weights + resampled * np.roll(weights, 1, 1) / 2).astype(np.float32)
        parts.append(Part("", run.T[columns], columns, rows, sparse.csr_array(weights)))
        total[rows] += weights @ run * columns
    view = StoredView("a", Scratch(), parts, 12, parts[0].columns & (rng.random(9) < 0.9))
    total[~view.rows] = total[:, ~view.columns] = np.nan
    np.testing.assert_allclose(view, total, atol=1e-5)


@pytest.mark.filterwarnings("ignore::neuromvica.errors.NeuromvicaWarning")
def test_a_study_on_disk_gives_the_results_of_one_in_memory(tmp_path, monkeypatch):
    simulate_dataset(tmp_path / "study", subjects=4, volumes=90, sources=2, voxel_size=13)

    def run():
        views = load_bids(tmp_path / "study")
        model = MultiViewICA(2, mixing="linear").fit(views[:3])
        maps = evaluate(model, views[:3], permutations=99, splits=0).t_maps
        model.add_view(views[[3]]).save(tmp_path / "model")
        model = copy.deepcopy(load_model(tmp_path / "model"))
        return views, model, [maps, np.array(model.maps_), model.transform(copy.deepcopy(views))]

    views, model, expected = run()
    assert views[0].flags.writeable and isinstance(model.maps_, list)
    monkeypatch.setattr(store, "_IN_MEMORY", 0)
    for module in ("bids.load", "estimators.maps"):
        monkeypatch.setattr(f"neuromvica.{module}.SMALL", 0)
    views, model, found = run()
    assert not (views[0].flags.writeable or isinstance(model.maps_, list))
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(one, other, atol=2e-3)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_a_forked_process_leaves_its_parents_arrays_alone(monkeypatch):
    monkeypatch.setattr(store, "_IN_MEMORY", 0)
    scratch, (wait, go) = Scratch(), os.pipe()
    scratch.keep(np.zeros(100))
    if not (child := os.fork()):
        os.read(wait, 1)
        scratch.keep(np.full(100, 2.0))
        os._exit(0)
    kept = scratch.keep(np.ones(100))
    os.write(go, b"!")
    os.waitpid(child, 0)
    assert (kept[...] == 1).all()
