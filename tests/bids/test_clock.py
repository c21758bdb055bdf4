import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neuromvica.bids import load_bids
from neuromvica.errors import DataWarning, InputError

LABELS = [(1, 2), (1, 10), (2, 1), (10, 1)]
LENGTHS = st.dictionaries(st.sampled_from(LABELS), st.integers(10, 20), min_size=1)


@settings(max_examples=12, deadline=None, derandomize=True, database=None)
@given(st.lists(LENGTHS, min_size=1, max_size=2))
def test_any_gaps_lengths_and_padding_leave_each_run_at_its_label(new_study, others):
    study, subjects = new_study(), [dict.fromkeys(LABELS, 20), *others]
    values = {
        (n, session, run): study.series(
            f"sub-{n}_ses-{session:0{n + 1}}_task-film_run-{run:0{n + 1}}",
            study.rng.standard_normal((length, 4)),
        )
        for n, lengths in enumerate(subjects)
        for (session, run), length in lengths.items()
    }
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        views = load_bids(study.root)
    assert views.runs[::20].tolist() == [f"ses-{session}_run-{run}" for session, run in LABELS]
    assert views.times.tolist() == list(range(0, 40, 2)) * 4
    for (n, session, run), own in values.items():
        rows = views[n][views.runs == f"ses-{session}_run-{run}"]
        assert rows[: len(own)] == study.cleaned(own)
    assert [np.isfinite(array).sum() for array in views] == [4 * sum(s.values()) for s in subjects]


def test_missing_and_short_runs_are_reported(study):
    for scan, length in (
        ("1_task-film_run-1", 30),
        ("1_task-film_run-2", 30),
        ("2_task-film_run-2", 25),
    ):
        study.series(f"sub-{scan}", study.rng.standard_normal((length, 4)))
    with pytest.warns(DataWarning) as caught:
        load_bids(study.root)
    missing, short = (str(warning.message) for warning in caught)
    assert "no run-1 for sub-2" in missing
    assert "run-2 has 30 volumes, but fewer for sub-2 (25)" in short


def test_an_unlabelled_run_pairs_only_where_there_is_one_label(parcellated):
    first = parcellated.cleaned(parcellated.series("sub-03_task-film_run-01"))
    assert list(load_bids(parcellated.root)) == [*parcellated.expected, first]
    second = parcellated.cleaned(parcellated.series("sub-03_task-film_run-02"))
    with pytest.raises(InputError, match=r'no run label.*\{"run": \["1", null\]\}'):
        load_bids(parcellated.root)
    views = load_bids(parcellated.root, bids_filters={"run": [2, None]})
    assert list(views) == [*parcellated.expected, second]


def test_runs_numbered_per_subject_are_not_mixed(study):
    for subject, run in ((1, 15), (1, 16), (2, 16), (2, 17)):
        study.series(f"sub-{subject}_task-film_run-{run}")
    with pytest.raises(InputError, match="sub-1 has run-15, run-16; sub-2 has run-16, run-17"):
        load_bids(study.root)


@pytest.mark.parametrize("header", [0, 1, 1000])
def test_a_sidecar_wins_over_the_header_and_an_implausible_header_needs_one(fmriprep, header):
    fmriprep.volumes("sub-01_task-film", tr=header)
    assert load_bids(fmriprep.root).tr == 2
    fmriprep.find("task-film_bold.json").unlink()
    with pytest.raises(InputError, match=f"sub-01.*TR of {header} s cannot be trusted.*--tr"):
        load_bids(fmriprep.root)
    assert load_bids(fmriprep.root, tr=1.25).tr == 1.25


def test_a_plausible_header_serves_in_its_own_unit(fmriprep):
    fmriprep.find("task-film_bold.json").unlink()
    fmriprep.volumes("sub-01_task-film", tr=2000, unit="msec")
    assert load_bids(fmriprep.root).tr == 2


def test_deeper_sidecars_win_and_those_of_other_files_do_not_apply(parcellated):
    parcellated.json("task-film_bold.json", RepetitionTime=9, StartTime=0.75)
    for subject, tr in (("01", 1.5), ("02", 1.50000061)):
        parcellated.json(f"sub-{subject}_task-film_timeseries.json", RepetitionTime=tr)
        parcellated.json(f"sub-{subject}_task-film_cohort-2_timeseries.json", RepetitionTime=3)
    assert load_bids(parcellated.root).times[:3] == pytest.approx([0.75, 2.25, 3.75])
    with pytest.raises(InputError, match=r"--tr\) is 2 s, but .* gives RepetitionTime 1.5"):
        load_bids(parcellated.root, tr=2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"RepetitionTime": 2000}', "RepetitionTime in .*sub-02.* is 2000"),
        ('{"RepetitionTime": "2"}', "is '2'"),
        ('{"VolumeTiming": [0, 1, 5]}', "sub-02.* has 3 values"),
        ('{"VolumeTiming": [0, 5, 1]}', "rising seconds"),
        ('{"RepetitionTime": 2,}', "sub-02_task-film_bold.json is not valid JSON"),
        ("[2]", "holds no JSON object"),
    ],
)
def test_bad_timing_is_an_error(parcellated, text, message):
    parcellated.path("sub-02_task-film_bold.json").write_text(text)
    with pytest.raises(InputError, match=message):
        load_bids(parcellated.root)


PICTURES = {"onset": [0, 21], "duration": [1, 1], "stim_file": ["a.png", "b.png"]}
BLOCKS = {"onset": [0, 20, 40], "trial_type": ["face", "house", "face"]}


def with_events(study, usual, other):
    study.table("task-film_events.tsv", usual)
    study.table("sub-02_task-film_events.tsv", other)
    return study.root


@pytest.mark.parametrize(
    ("usual", "change", "message"),
    [
        (PICTURES, {"onset": [0, 15]}, "b.png at 15 s"),
        (PICTURES, {"stim_file": ["a.png", "c.png"]}, "differ in stim_file"),
        (BLOCKS, {"onset": [6, 26, 46]}, "differ in onsets"),
        (BLOCKS, {"onset": [60, 80, 100]}, "differ in onsets"),
    ],
)
def test_events_that_clearly_differ_are_an_error(parcellated, usual, change, message):
    with pytest.raises(InputError, match=f"sub-02_task-film_events.tsv.*{message}"):
        load_bids(with_events(parcellated, usual, usual | change))


@pytest.mark.parametrize(
    "other",
    [
        {"onset": [40.2, 0.1, 19.9], "trial_type": ["face", "face", "house"]},
        {
            "onset": [0, 20, 40, 5, 31, None],
            "trial_type": ["face", "house", "face", *["response"] * 2, "x"],
        },
    ],
)
def test_jitter_and_responses_are_no_difference(parcellated, other):
    assert list(load_bids(with_events(parcellated, BLOCKS, other))) == parcellated.expected


@pytest.mark.parametrize(
    "other",
    [
        BLOCKS | {"trial_type": ["house", "face", "house"]},
        BLOCKS | {"onset": [1.5, 21.5, 41.5]},
        {"onset": [0], "trial_type": ["face"]},
    ],
)
def test_another_order_a_small_delay_or_an_early_end_is_reported(parcellated, other):
    root = with_events(parcellated, BLOCKS, other)
    with pytest.warns(DataWarning, match="trial types in sub-02"):
        load_bids(root)


def test_events_pair_with_runs_whatever_their_padding(study):
    for subject, onset in ((1, 21), (2, 15)):
        study.series(f"sub-{subject}_task-film_run-1")
        study.table(f"sub-{subject}_task-film_run-01_events.tsv", PICTURES | {"onset": [0, onset]})
    with pytest.raises(InputError, match="differ in stim_file or its onset"):
        load_bids(study.root)
