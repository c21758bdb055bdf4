"""Whatever the onsets, order and gaps, a row is the same moment of the stimulus in every view."""

import json
import warnings
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neuromvica import inspect_bids, load_bids, load_regressors
from neuromvica.bids.resampling import interpolation
from neuromvica.cli import main
from neuromvica.errors import DataWarning, InputError

pytestmark = pytest.mark.filterwarnings("ignore:.*missing samples")
NAMES = [f"p{index}" for index in range(12)]


def planted(stimulus, seconds):
    """(time, 12) smooth signals that depend only on the stimulus and the time in it."""
    rng = np.random.default_rng(list(stimulus.encode()))
    rates, phases = rng.uniform(0.05, 0.55, (2, 12, 6))
    return np.sin(rates * np.reshape(seconds, (-1, 1, 1)) + 100 * phases).sum(-1)


def scan(study, name, shown, times, events=True, lost=(), **sidecar):
    """Write a run that shows (stimulus, onset, duration) in turn. Each runs on a little unseen."""
    values = np.zeros((len(times), 12))
    for stimulus, onset, duration in shown:
        near = (times > onset - 8) & (times < onset + duration + 8)
        values[near] = planted(stimulus, times[near] - onset)
    values[list(lost)] = np.nan
    study.series(name, values, NAMES)
    study.json(f"{name}_timeseries.json", **sidecar or {"RepetitionTime": 2})
    if events:
        files, onsets, durations = zip(*shown, strict=True)
        columns = {"onset": onsets, "duration": durations, "stim_file": files}
        study.table(f"{name}_events.tsv", columns | {"trial_type": "story"})


def check(views, stimuli=None, floor=0.995):
    """Every view has the planted signal, up to each run's own mean and scale."""
    for segment in dict.fromkeys(views.runs):
        rows = views.runs == segment
        expected = planted(stimuli or segment, views.times[rows])
        for view in views:
            if (known := np.isfinite(view[rows][:, 0])).sum() > 5:
                r = np.corrcoef(view[rows][known].T, expected[known].T).diagonal(12)
                assert r.mean() > floor


RUN = st.fixed_dictionaries(
    {
        "order": st.permutations("abc").flatmap(lambda x: st.sampled_from([x, x[:2]])),
        "pauses": st.lists(st.floats(17, 30), min_size=3, max_size=3),
        "tr": st.sampled_from([2, 2, 1.5, 1.52, 0.8]),
        "start": st.sampled_from([0, 0.4]),
        "lost": st.sets(st.integers(0, 60), max_size=4),
    }
)


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.lists(RUN, min_size=2, max_size=4))
def test_any_onsets_order_rates_and_gaps_give_back_the_planted_signal(new_study, runs):
    study = new_study()
    for subject, run in enumerate(runs):
        onsets = np.cumsum(run["pauses"]) + 60 * np.arange(3)
        shown = [(name, onset, 60) for name, onset in zip(run["order"], onsets, strict=False)]
        times = run["start"] + np.arange(0, onsets[-1] + 70, run["tr"])
        timing = {"RepetitionTime": run["tr"], "StartTime": run["start"]}
        scan(study, f"sub-{subject}_task-film", shown, times, lost=run["lost"], **timing)
    views = load_bids(study.root)
    check(views)
    assert views.times.min() > -0.01 and views.times.max() < 60
    for view, run in zip(views, runs, strict=True):
        assert set(views.runs[np.isfinite(view[:, 0])]) == set(run["order"])
        assert np.isfinite(view[:, 0]).sum() >= len(run["order"]) * (60 // views.tr - 1) - 20


def test_a_missing_volume_is_never_filled_and_whole_offsets_copy_exactly():
    times, kept = np.arange(20.0), np.arange(20) != 9
    exact, between = (interpolation(times, kept, times + shift, 1).toarray() for shift in (2, 0.5))
    np.testing.assert_array_equal(exact, np.eye(20, k=2) * kept)
    np.testing.assert_allclose(between.sum(1), ~np.isin(times, [8, 9, 19]), atol=1e-6)


def test_a_faster_run_is_not_aliased():
    times, wanted = np.arange(400) / 2, np.arange(10, 190, 2.0)
    weights = interpolation(times, np.ones(400, bool), wanted, 2)
    assert abs(weights @ np.cos(2 * np.pi * 0.5 * times)).max() < 0.02
    np.testing.assert_allclose(weights @ np.sin(0.3 * times), np.sin(0.3 * wanted), atol=0.02)


def test_volume_timing_is_followed_and_its_pauses_are_missing(study):
    clustered = (np.arange(0, 120, 12)[:, None] + [0, 2, 4, 6]).ravel()
    scan(study, "sub-1_task-film", [("a", 0, 120)], np.arange(0, 120, 2.0), False)
    scan(
        study, "sub-2_task-film", [("a", 0, 120)], clustered, False, VolumeTiming=clustered.tolist()
    )
    views = load_bids(study.root)
    check(views, "a")
    assert views.times[np.isfinite(views[1][:, 0])].tolist() == clustered.tolist()


def test_parts_of_one_file_start_separately_and_events_come_from_the_raw_dataset(new_study):
    study, raw = new_study(), new_study()
    for subject, onset in enumerate([21, 21, 13.5]):
        name = f"sub-{subject}_task-film_run-"
        scan(study, f"{name}1", [("a", onset, 80)], np.arange(0, 120, 2.0), False)
        events = {"onset": [0, onset], "duration": [12, 80], "trial_type": ["music", "story"]}
        raw.table(f"{name}01_events.tsv", events | {"stim_file": "a.wav"})
    for options, name in [({}, "a.wav:story"), ({"align_event": "Story"}, "a.wav")]:
        views = load_bids(study.root, raw_dir=raw.root, **options)
        assert views.runs.tolist() == [name] * 40
        check(views, "a")
    with pytest.raises(InputError, match="no trial_type 'tale'; they have music, story"):
        load_bids(study.root, raw_dir=raw.root, align_event="tale")


def test_regressors_follow_each_subjects_onset(study):
    for subject, onset in enumerate([10, 30]):
        name = f"sub-{subject}_task-film"
        scan(study, name, [("a", onset, 80)], np.arange(0, 120, 2.0), False)
        events = {"onset": [onset, onset + 19], "duration": [80, 4], "trial_type": ["go", "cut"]}
        study.table(f"{name}_events.tsv", events)
    views = load_bids(study.root, align_event="go")
    assert views.times[load_regressors(views, "cut").cut > 0.99].tolist() == [20, 22]


def test_repeats_are_averaged_and_parts_that_only_look_like_repeats_are_refused(study):
    times = np.arange(0, 260, 2.0)
    for subject in range(3):
        for run in (1, 2)[: 1 + (subject > 0)]:
            scan(study, f"sub-{subject}_task-film_run-{run}", [("a", 2 * run, 240)], times)
    views = load_bids(study.root)
    assert len(views.times) == 120 and "averaged for sub-1, sub-2" in str(
        views.provenance["notices"]
    )
    check(views)
    for subject in (1, 2):
        scan(study, f"sub-{subject}_task-film_run-2", [("b", 4, 240)], times, False)
    with pytest.raises(InputError, match="they are not repeats"):
        load_bids(study.root)


@pytest.mark.parametrize("by", ["lengths", "stim_file", "table"])
def test_a_film_that_is_split_at_different_points_is_joined(study, by):
    rows = []
    for subject, cuts in enumerate([(0, 40, 130, 200), (0, 110, 200)]):
        for run, (first, last) in enumerate(pairwise(cuts), start=1):
            name = f"sub-{subject}_task-film_run-{run}"
            scan(study, name, [("a", -first, 200)], np.arange(0.0, last - first, 2), False)
            if by == "stim_file":
                study.table(
                    f"{name}_events.tsv", {"onset": [0], "duration": last - first, "stim_file": "a"}
                )
            rows.append({"subject": subject, "run": run, "segment": "a", "onset": -first})
    table = study.table("segments.tsv", rows) if by == "table" else None
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        views = load_bids(study.root, segments=table)
    assert len(views.times) == 100 and np.isfinite(views).all()
    assert len(caught) == (by == "lengths")
    check(views, "a", floor=0.93)


def test_the_table_overrides_events_and_its_mistakes_are_named(study):
    times = np.arange(0, 140, 2.0)
    for name, shown in [("01_task-film_run-15", "ab"), ("02_task-film_run-08", "ba")]:
        scan(study, f"sub-{name}", [(shown[0], 2, 50), (shown[1], 75, 50)], times, False)
    study.series("sub-02_task-film_run-09", study.rng.standard_normal((30, 12)), NAMES)
    study.table("task-film_events.tsv", {"onset": [0], "duration": 140, "stim_file": "wrong"})
    rows = ["sub-01\t15\ta\t2\t50", "01\t15\tb\t75\t50", "02\trun-8\tB\t2\t50", "02\t08\ta\t75\t50"]
    text = "\ufeffSubject\tRun\tsegment\tonset\tduration\r\n" + "\r\n\r\n".join(
        [*rows, "02\t1\tb\t0\t9"]
    )
    (path := study.path("segments.tsv")).write_text(text)
    with pytest.warns(DataWarning) as caught:
        views = load_bids(study.root, segments=path)
    assert "list sub-02_task-film_run-09" in str(caught[0].message)
    assert "no run fits line 10" in str(caught[1].message)
    check(views)
    assert "run-09" in views.provenance["exclusions"][0]["file"]
    for old, new, cause in [
        ("02\t", "2\t", "no row for a run of sub-02"),
        ("\t75\t", "\t75000\t", "line 4 has onset 75000"),
        ("run-8", "n/a", "line 6 fits"),
        ("\ta\t", "\t\t", "line 2 needs"),
        ("onset", "start", "no column 'onset'"),
    ]:
        path.write_text(text.replace(old, new))
        with pytest.raises(InputError, match=f"segments.tsv.*{cause}"):
            load_bids(study.root, segments=path)


def test_other_stimuli_under_one_task_are_never_mixed(study, capsys):
    for subject, story in enumerate(["vodka", "vodka", "original", "original"]):
        shown = [("intro", 0, 18), (story, 30, 150)]
        scan(study, f"sub-{subject}_task-film", shown, np.arange(0, 190, 2.0))
    message = "sub-0, sub-1 had vodka; sub-2, sub-3 had original"
    with pytest.raises(InputError, match=message):
        load_bids(study.root)
    with pytest.raises(InputError, match=message):
        load_bids(study.root, align_event="story")
    assert main(["inspect", str(study.root)]) == 0
    assert message in capsys.readouterr().out
    study.find("sub-1*events.tsv").unlink()
    with pytest.raises(InputError, match=r"stim_file for sub-1.*--segments"):
        load_bids(study.root)


def test_no_volume_is_used_twice_and_responses_are_no_stimuli(study):
    rows = [(10, 100, "video", "a"), (10.5, 100, "audio", "b"), (31, 0, "button_press", "a")]

    def load(*more):
        columns = ["onset", "duration", "trial_type", "stim_file"]
        study.table(
            "task-film_events.tsv", [dict(zip(columns, x, strict=True)) for x in (*rows, *more)]
        )
        return pd.Series(load_bids(study.root).runs).value_counts().to_dict()

    for subject in range(2):
        scan(study, f"sub-{subject}_task-film", [("a", 10, 100)], np.arange(0, 160, 2.0), False)
    assert load() == {"a": 50}
    assert load((100, 40, "video", "c")) == {"a": 45, "c": 20}
    with pytest.raises(InputError, match="c and a lie one within the other"):
        load((40, 40, "video", "c"))


def test_events_without_durations_keep_their_onsets(study):
    for subject, second in enumerate([70, 90]):
        name = f"sub-{subject}_task-film"
        scan(
            study, name, [("run-1", 10, 44), ("run-1_2", second, 44)], np.arange(0, 150, 2.0), False
        )
        study.table(f"{name}_events.tsv", {"onset": [10, second], "trial_type": "clip"})
    views = load_bids(study.root, align_event="clip")
    first, second = (view[(views.runs == "run-1_2") & (views.times < 44)] for view in views)
    assert np.corrcoef(first.T, second.T).diagonal(12).min() > 0.999


def test_a_split_film_with_an_early_end_is_refused(study):
    for subject, lengths in enumerate([(30, 70), (45, 55), (60, 40), (20, 70)]):
        for run, length in enumerate(lengths):
            study.series(
                f"sub-{subject}_task-film_run-{run}", study.rng.standard_normal((length, 4))
            )
    with pytest.raises(InputError, match=r"split at different points.*--segments"):
        load_bids(study.root)


def test_runs_in_another_order_are_refused_without_events(study):
    for subject, lengths in enumerate([(30, 50), (50, 30)]):
        for run, length in enumerate(lengths):
            study.series(
                f"sub-{subject}_task-film_run-{run}", study.rng.standard_normal((length, 4))
            )
    with pytest.raises(InputError, match=r"counterbalanced.*--raw-dir.*--segments"):
        load_bids(study.root)


def test_inspect_shows_subjects_by_segments_and_reads_no_voxels(fmriprep, capsys):
    for subject, onsets in [("01", [0, 30]), ("02", [5])]:
        events = {"onset": onsets, "duration": 20, "stim_file": ["[b]a", "b"][: len(onsets)]}
        fmriprep.table(f"sub-{subject}_task-film_events.tsv", events)
        path = fmriprep.find(f"sub-{subject}*bold.nii.gz")
        path.write_bytes(path.read_bytes()[:-500])
    assert main(["inspect", str(fmriprep.root)]) == 0
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["[b]a", "(10)", "b", "(10)"] in lines
    assert ["sub-01", "10", "@0", "10", "@30"] in lines and [
        "sub-02",
        "10",
        "@5~",
        "missing",
    ] in lines
    assert json.loads(inspect_bids(fmriprep.root).runs.to_json())["volumes"] == {"0": 30, "1": 30}
