"""Events and _stim files reach the right volumes."""

import gzip
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neuromvica import load_bids, load_regressors
from neuromvica.bids.stimuli import event_regressors
from neuromvica.errors import DataWarning, InputError

EXAMPLE = Path(__file__).parents[2] / "bids_examples" / "volumes"
EVENTS = "onset\tduration\ttrial_type\n9\t4\tface\n40\t0\tface\n19\t3\thouse\nn/a\t1\tlost\n"


@pytest.fixture(scope="module")
def views():
    return load_bids(EXAMPLE, participant_label=["01", "02"])


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode())
    return path


def stim(root, name, values, **sidecar):
    sidecar = {"Columns": ["loud"], "SamplingFrequency": 10, "StartTime": -3, **sidecar}
    write(root / f"{name}_stim.json", json.dumps(sidecar))
    return write(root / f"{name}_stim.tsv.gz", "\n".join(map(str, values)))


def nonzero(column):
    return {row: round(value, 6) for row, value in column.items() if abs(value) > 1e-9}


@pytest.mark.parametrize(
    "text", [EVENTS, "\ufeff" + EVENTS.replace("\n", "\r\n\r\n").replace("on", "On", 1)]
)
def test_events_fill_their_volumes_in_their_run(views, tmp_path, text):
    found = load_regressors(views, write(tmp_path / "run-02_events.tsv", text))
    assert list(found) == ["face", "house"] and found[:100].isna().all(axis=None)
    assert nonzero(found.face) == {105: 1, 106: 1, 120: 1}
    assert nonzero(found.house) == {110: 1, 111: 0.5}


def test_other_columns_are_regressors_and_subjects_files_are_averaged(views, tmp_path):
    text = "onset\tduration\tcondition\trating\n9\t40\tnarrating\t1\n99\t40\tsong\t{}\n"
    paths = [write(tmp_path / f"sub-{n}_task-movie_events.tsv", text.format(n)) for n in (2, 4)]
    found = load_regressors(views, paths)
    assert list(found) == ["condition.narrating", "condition.song", "rating"]
    np.testing.assert_allclose(found.rating[[10, 30, 60]], [1, np.nan, 3])
    with pytest.raises(InputError, match="line 3 has '2,5'"):
        load_regressors(views, write(paths[0], text.format("2,5")))


def test_a_raw_dataset_is_searched_by_inheritance(views, tmp_path):
    write(tmp_path / "task-movie_events.tsv", EVENTS)
    write(tmp_path / "task-other_events.tsv", EVENTS.replace("face", "cat"))
    write(tmp_path / "sub-02/func/sub-02_task-movie_run-1_events.tsv", EVENTS.replace("40", "60"))
    stim(tmp_path, "task-movie_recording-sound", np.arange(1500) / 10 - 3)
    found = load_regressors(views, [tmp_path, "Face", "sound"])
    assert nonzero(found.face) == {5: 1, 6: 1, 20: 0.5, 30: 0.5, 105: 1, 106: 1, 120: 1}
    seconds = np.where(views.times < 147, views.times, np.nan)
    np.testing.assert_allclose(found.loud, seconds, atol=0.03)
    assert list(load_regressors(views, [tmp_path, "stim"])) == ["loud"]


def test_the_dataset_itself_is_the_default_and_constants_are_left_out(tmp_path):
    root = shutil.copytree(EXAMPLE.with_name("parcels"), tmp_path / "in")
    rows = ["loud\tflat", "n/a\t1", *(f"{row}\t1" for row in range(1, 200))]
    stim(root, "task-movie", rows, Columns=["loud", "flat"], SamplingFrequency=0.5, StartTime=0)
    with pytest.warns(DataWarning, match="flat: constant"):
        found = load_regressors(load_bids(root))
    np.testing.assert_allclose(found, np.r_[np.nan, 1:200][:, None])


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.floats(-5, 45), st.floats(0.01, 20)), max_size=6))
def test_a_regressor_is_the_overlap_of_events_with_volumes(tmp_path_factory, events):
    events, edges = [(10.0, 1.0), *events], np.arange(21) * 2.0 - 1
    text = "onset\tduration\n" + "".join(f"{a!r}\t{b!r}\n" for a, b in events)
    found = event_regressors(write(tmp_path_factory.getbasetemp() / "e.tsv", text), edges, 50)
    expected = sum(np.diff(edges.clip(a, a + b)) for a, b in events) / 2
    np.testing.assert_allclose(found["event"], expected, atol=1e-9)


def test_mistakes_name_the_file_and_the_cause(views, tmp_path):
    whole = stim(tmp_path, "run-1_recording-cut", range(999))
    whole.write_bytes(whole.read_bytes()[:-20])
    cases = {
        "does not say which": write(tmp_path / "events.tsv", EVENTS),
        "separator must be a tab": write(tmp_path / "run-1_a.tsv", EVENTS.replace("\t", ",")),
        "onsets in seconds": write(tmp_path / "run-1_b.tsv", "onset\tduration\n9000\t500\n"),
        "needs a JSON sidecar": stim(tmp_path, "run-1", range(999), SamplingFrequency="10"),
        "line 3 is empty": stim(tmp_path, "run-2", [1, 2, "", 3]),
        "not a whole gzip": whole,
        "not a file": tmp_path / "run-1_absent.tsv",
    }
    for cause, path in cases.items():
        with pytest.raises(InputError, match=cause) as error:
            load_regressors(views, path)
        assert path.name in str(error.value)
    with pytest.raises(InputError, match=r"'cat'.* face, house"):
        load_regressors(views, [write(tmp_path / "task-movie_events.tsv", EVENTS), "cat"])
