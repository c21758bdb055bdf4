"""Another modality reaches the right volumes, and what it shares with the brain is found."""

import gzip
import json
import re
import shutil
from pathlib import Path

import mne
import numpy as np
import pandas as pd
import pytest

from neuromvica import MultiViewICA, analyze, apply_model, evaluate, inspect_bids, load_bids
from neuromvica.bids.paired.physiology import heart_rate, respiratory_variation
from neuromvica.bids.paired.traces import Trace
from neuromvica.cli import main
from neuromvica.errors import DataWarning, InputError
from neuromvica.metrics import match_components
from neuromvica.simulate import simulate_dataset
from neuromvica.simulate.modalities import DELAY_S, DRIFT

EXAMPLE = Path(__file__).parents[2] / "bids_examples" / "eeg"
pytestmark = pytest.mark.filterwarnings("ignore::neuromvica.errors.FitWarning")


def continuous(study, name, columns, rate, start=0, **more):
    study.json(
        f"{name}.json", Columns=list(columns), SamplingFrequency=rate, StartTime=start, **more
    )
    text = pd.DataFrame(columns).to_csv(sep="\t", header=False, index=False, na_rep="n/a")
    study.path(f"{name}.tsv.gz").write_bytes(gzip.compress(text.encode()))


def slow(seconds):
    return np.sin(0.21 * seconds) + np.sin(0.47 * seconds + 1)


def follows(views, column, seconds):
    values = views[1][:, views.spaces[1].feature_names.index(column)]
    known = np.isfinite(values)
    return np.corrcoef(values[known], slow(seconds)[known])[0, 1]


@pytest.mark.parametrize("kind", ["eeg", "physio", "eyetrack", "stim"])
def test_simulated_sources_and_their_delay_are_recovered(tmp_path, kind):
    design = {"subjects": 6, "sources": 2, "voxel_size": 8, "parcels": 100}
    truth = simulate_dataset(tmp_path / "in", pair=kind, **design)
    found = analyze(tmp_path / "in", tmp_path / "out", pair=kind)
    driving = np.vstack([truth.sources] * 6 if kind == "stim" else truth.responses)
    series = pd.read_csv(found.group_files["timeseries"], sep="\t").filter(like="mvica")
    assert match_components(driving, series, "pearson")[1].min() > 0.9
    weights = pd.read_csv(found.group_files["channels"], sep="\t")
    assert (weights.lag[weights.filter(like="mvica").abs().idxmax()] == DELAY_S).all()
    table = found.evaluation.table
    assert table.significant.all() and table.isc_heldout[0] > table.global_signal_r[0] + 0.2
    # A stimulus is the same for everyone, and nothing else is.
    assert (table.isc_heldout[0] - table.wrong_person_r[0] > 0.15) == (kind != "stim")
    assert found.evaluation.record["held_out"] == ["subjects", "time"]
    assert found.group_files["maps"].name.count(f"recording-{kind}") == 1
    assert len(pd.read_csv(next(tmp_path.glob("out/sub-06/func/*.tsv")), sep="\t")) == 240
    if kind == "eeg":
        clocks = [own[0] for own in found.views.provenance["paired"].values()]
        assert np.mean([x["drift_ppm"] for x in clocks]) == pytest.approx(1e6 * DRIFT, rel=0.05)


def test_random_regressors_do_not_pass_by_way_of_a_shared_stimulus(tmp_path):
    simulate_dataset(tmp_path, subjects=6, sources=8, voxel_size=10, parcels=60, volumes=160)
    rng, tables = np.random.default_rng(0), []
    sidecar = {"Columns": list("abcdefghij"), "SamplingFrequency": 0.5, "StartTime": -20}
    (tmp_path / "task-movie_stim.json").write_text(json.dumps(sidecar))
    for _ in range(4):
        noise = pd.DataFrame(rng.standard_normal((190, 10))).rolling(4, 1).mean()
        noise.to_csv(tmp_path / "task-movie_stim.tsv.gz", sep="\t", header=False, index=False)
        views = load_bids(tmp_path, pair="stim")
        tables.append(evaluate(MultiViewICA(2, mixing="linear").fit(views), views, splits=0).table)
    table = pd.concat(tables)
    assert not table.significant.any() and abs(table.isc_heldout.mean()) < 0.1


@pytest.mark.parametrize(("subjects", "held_out"), [(1, ["time"]), (4, ["subjects"])])
def test_rest_is_validated_on_other_subjects_or_on_other_time(study, subjects, held_out):
    study.json("task-rest_bold.json", RepetitionTime=2)
    names, length = [f"p{index}" for index in range(600)], 1200 // subjects
    maps = study.rng.standard_normal(600)
    for subject in range(subjects):
        own, name = study.rng.standard_normal(length), f"sub-{subject}_task-rest"
        noise = 8 * study.rng.standard_normal((length, 600))
        study.series(name, (np.roll(own, 2)[:, None] * maps + noise).round(2), names)
        continuous(study, f"{name}_physio", {"skin": own, "trigger": np.ones(length)}, 0.5)
    views = load_bids(study.root, pair="physio", lags=(2, 6))
    assert views.spaces[1].feature_names == ["skin 2 s", "skin 4 s", "skin 6 s"]
    model = MultiViewICA(mixing="linear").fit(views)
    found = evaluate(model, views, splits=0)
    assert found.record["held_out"] == held_out and found.table.isc_heldout.tolist() > [0.85]
    assert model.n_components_ == 1 and abs(np.corrcoef(model.maps_[0], maps)[0, 1]) > 0.9
    assert (
        found.subjects.subject.tolist() == views.subjects
        and abs(found.table.wrong_person_r.fillna(0)[0]) < 0.1
    )


def test_resampling_removes_what_would_alias_and_the_response_is_causal():
    seconds, times = np.arange(0, 200, 0.02), np.arange(20, 180, 2.0)
    values = np.c_[slow(seconds) + 5 * np.cos(np.pi * seconds), abs(seconds - 100) < 0.5]
    trace = Trace([("a", ""), ("b", "")], values, 50, 0)
    lagged = trace.at(times, 2, np.array([3.0]))[:, 0, 0]
    np.testing.assert_allclose(
        lagged - lagged.mean(), slow(times - 3) - slow(times - 3).mean(), atol=0.06
    )
    assert times[trace.at(times, 2, None)[:, 1, 0].argmax()] in (104, 106)


@pytest.mark.parametrize("shape", ["pulse", "inverted ecg"])
def test_heart_rate_survives_a_second_wave_and_lost_beats(shape):
    seconds = np.arange(0, 120, 0.01)
    rate = 70 + 5 * slow(seconds)
    phase = np.cos(2 * np.pi * np.cumsum(rate) / 6000 - np.array([[0], [2.0]]))
    wave = np.exp((3 if shape == "pulse" else 60) * (phase[0] - 1)) + 0.3 * np.exp(
        5 * (phase[1] - 1)
    )
    wave[5000:5090] = 0
    found = heart_rate((1 if shape == "pulse" else -1) * wave + seconds, 100)
    assert np.nanmean(abs(found - rate)) < 0.5 and np.isfinite(found).mean() > 0.97
    depth = 3 + slow(seconds / 2)
    breaths = respiratory_variation(100 + depth * np.sin(2 * np.pi * seconds / 3), 100)
    np.testing.assert_allclose(breaths[300:-300], depth[300:-300] / 2**0.5, rtol=0.15)


def test_blinks_are_bridged_and_counted_and_other_recordings_are_kept_apart(study):
    study.series("sub-1_task-film", study.rng.standard_normal((100, 4)))
    seconds = np.arange(-10, 200, 0.02)
    pupil, stamps = 900 + 50 * slow(seconds), 5000 + 20 * np.arange(len(seconds))
    pupil[(seconds % 7 < 0.3) & (seconds < 100)] = 0
    pupil[abs(seconds - 150.1) < 0.1] = 90_000
    name = "sub-1_task-film_recording-eye1_physio"
    continuous(study, name, {"timestamp": stamps, "pupil_size": pupil}, 50, -10, RecordedEye="left")
    blink = {"onset": [stamps[8000]], "duration": 0.2, "trial_type": "blink"}
    continuous(study, f"{name}events", blink, 1, OnsetSource="timestamp")
    continuous(study, "sub-1_task-film_recording-belt_physio", {"skin": slow(seconds)}, 50, -10)
    views = load_bids(study.root, pair="eyetrack", lags=(0, 0))
    assert views.spaces[1].feature_names == ["pupil left 0 s", "blink left 0 s"]
    assert follows(views, "pupil left 0 s", views.times) > 0.995
    assert views[1][:50, 1].mean() > 0 > views[1][50:, 1].mean()
    views = load_bids(study.root, pair="physio", lags=(3, 3))
    assert follows(views, "skin 3 s", views.times - 3) > 0.999 and views[1].shape[1] == 1


@pytest.fixture
def eeg(tmp_path):
    """A copy of the example, a way to rewrite sub-01's markers, and its features as they were."""
    root = shutil.copytree(EXAMPLE, tmp_path / "in")
    path = next(root.glob("sub-01/eeg/*.vmrk"))
    head, *lines = re.split(r"Mk\d+=", path.read_text())

    def load(markers=lines, **options):
        path.write_text(head + "".join(f"Mk{n}={line}" for n, line in enumerate(markers, 1)))
        return load_bids(root, pair="eeg", participant_label="01", **options)[1]

    return root, lines, load, load()


def test_triggers_may_be_lost_renamed_or_have_dummies_before_them(eeg):
    root, lines, load, expected = eeg
    np.testing.assert_allclose(load(lines[:20] + lines[25:]), expected, atol=0.1)
    np.testing.assert_allclose(load([x.replace("R128", "V  1") for x in lines]), expected)
    early = [f"Response,R128,{int(lines[0].split(',')[2]) - 160 * n},1,0\n" for n in (2, 1)]
    for markers in (early + lines, lines[1:]):
        with pytest.raises(InputError, match=r"sub-01.*vhdr has 1\d\d .*R128 markers.*130 volumes"):
            load(markers)
    (root / "task-movie_bold.json").write_text('{"NumberOfVolumesDiscardedByUser": 2}')
    np.testing.assert_allclose(load(early + lines), expected)
    with pytest.raises(InputError, match=r"no marker 'T1'; it has Response/R128 \(130\)"):
        load(trigger="T1")


def test_shared_events_set_the_clock_where_there_are_no_triggers(eeg):
    root, lines, load, expected = eeg
    cues = [lines[volume].replace("Response,R128", "Comment,cue") for volume in (10, 60, 120)]
    with pytest.raises(InputError, match=r"Nothing sets the clock.*--trigger"):
        load(cues)
    events = root / "task-movie_events.tsv"
    events.write_text("onset\tduration\ttrial_type\n20\t0\tcue\n120\t0\tcue\n240\t0\tcue\n")
    np.testing.assert_allclose(load(cues), expected, atol=0.15)
    shutil.copy(events, root / "sub-01/eeg/sub-01_task-other_events.tsv")
    with pytest.raises(InputError, match="Nothing sets the clock"):
        load([])
    events.write_text(events.read_text().replace("120", "125"))
    with pytest.raises(InputError, match="not equally spaced"):
        load(cues)


def test_bad_time_is_missing_and_a_recording_serves_one_run(eeg):
    root, lines, load, _ = eeg
    (root / "sub-01/eeg/sub-01_task-movie_events.tsv").write_text("onset\tduration\n1\t1\n")
    with pytest.warns(DataWarning, match="covers only 5"):
        missing = np.isnan(load([*lines, "Bad Interval,move,8000,8000,0\n"])[:, 0])
    assert missing[48:90].all() and not missing[:40].any()
    for path in list(root.glob("sub-01/func/*")):
        shutil.copy(path, str(path).replace("movie", "movie_dir-PA"))
    with pytest.raises(InputError, match="fits several runs"):
        load()


@pytest.mark.parametrize(("task", "resting"), [("forrestgump", False), ("RestingState1", True)])
def test_only_rest_is_taken_to_have_no_stimulus(study, task, resting):
    study.series(f"sub-1_task-{task}")
    continuous(study, f"task-{task}_physio", {"skin": slow(np.arange(60))}, 1)
    assert (
        load_bids(study.root, pair="physio", lags=(0, 0), tr=2).joined.phases is None
    ) == resting


def test_bad_channels_and_absent_recordings_are_left_out(eeg):
    root = eeg[0]
    for table in root.glob("sub-0[12]/eeg/*channels.tsv"):
        table.write_text(table.read_text().replace("good", "bad", 1))
    assert "E1" not in set(load_bids(root, pair="eeg").spaces[1].table.channel)
    shutil.rmtree(root / "sub-02/eeg")
    with pytest.warns(DataWarning, match="no eeg: sub-02"):
        views = load_bids(root, pair="eeg", lags="hrf")
    assert views.subjects == ["sub-01", "sub-03"] and views.spaces[1].table.lag.isna().all()
    assert views.provenance["exclusions"][0]["subject"] == "sub-02"
    assert inspect_bids(root, pair="eeg").runs.paired.notna().tolist() == [True, False, True]
    next(root.glob("sub-03/eeg/*.eeg")).unlink()
    with pytest.raises(InputError, match=r"MNE cannot read .*sub-03"):
        load_bids(root, pair="eeg")
    with pytest.raises(InputError, match=r"no meg recording.*--raw-dir"):
        load_bids(root, pair="meg")


def test_meg_from_another_session_and_its_trigger_channel(study, new_study):
    study.series("sub-1_ses-mri_task-film", study.rng.standard_normal((60, 4)))
    seconds = np.arange(-15, 125, 0.01)
    rhythm = 1e-13 * np.exp(0.3 * slow(seconds)) * np.sin(2 * np.pi * 10 * seconds)
    pulses = 8 * ((seconds > -0.005) & (seconds < 119) & ((seconds + 0.005) % 2 < 0.05))
    info = mne.create_info(["MEG 0111", "STI 014"], 100, ["mag", "stim"])
    folder = (raw := new_study().root) / "sub-1/ses-meg/meg"
    folder.mkdir(parents=True)
    recording = mne.io.RawArray([rhythm, pulses], info, first_samp=777, verbose="error")
    recording.save(folder / "sub-1_ses-meg_task-film_meg.fif", verbose="error")
    views = load_bids(study.root, pair="meg", raw_dir=raw, lags=(4, 4))
    assert follows(views, "MEG 0111 alpha 4 s", views.times - 4) > 0.999


def test_nirs_becomes_haemoglobin(study, monkeypatch):
    study.series("sub-1_task-film", study.rng.standard_normal((60, 4)))
    seconds = np.arange(-10, 125, 0.2)
    info = mne.create_info(["S1_D1 760", "S1_D1 850"], 5, "fnirs_cw_amplitude")
    for channel, nanometres in zip(info["chs"], (760, 850), strict=True):
        channel["loc"][:10] = [0.015, 0, 0, 0, 0, 0, 0.03, 0, 0, nanometres]
    # Oxygenated blood absorbs more at 850 nm.
    light = np.exp(-0.01 * np.outer([0.55, 1], slow(seconds)))
    raw = mne.io.RawArray(light, info, verbose="error").set_annotations(
        mne.Annotations(10, 0, "go")
    )
    (path := study.root / "sub-1/nirs/sub-1_task-film_nirs.snirf").parent.mkdir()
    path.write_text("MNE writes no SNIRF, so this stands in for one")
    monkeypatch.setattr("mne_bids.read_raw_bids", lambda _: raw)
    monkeypatch.setattr("mne.io.read_raw", lambda _: raw)
    views = load_bids(study.root, pair="nirs", trigger="go")
    assert follows(views, "S1_D1 hbo 0 s", views.times) > 0.999


def test_the_example_runs_and_its_model_applies_to_one_subject(tmp_path, capsys):
    assert main([str(EXAMPLE), str(tmp_path / "fit"), "--pair", "eeg", "--lags", "0:8"]) == 0
    assert "The global signal alone" in capsys.readouterr().out
    model = next(tmp_path.glob("fit/group/*.safetensors"))
    apply_model(model, EXAMPLE, tmp_path / "new", participant_label="02")
    old, new = (
        pd.read_csv(next(tmp_path.glob(f"{x}/sub-02/func/*.tsv")), sep="\t") for x in ("fit", "new")
    )
    pd.testing.assert_frame_equal(old, new, atol=1e-4)
