import shutil

import pytest

from neuromvica.bids import load_bids
from neuromvica.errors import DataWarning, InputError


def unfetch(path):
    path.unlink()
    path.symlink_to("../../.git/annex/objects/absent")


@pytest.mark.parametrize(
    ("scan", "space", "message", "options"),
    [
        ("task-rest", "MNI152NLin6Asym", r"film, rest.*task= \(--task\)", {"task": "film"}),
        ("task-film", "T1w", r"MNI152NLin6Asym, T1w.*--space", {"space": "MNI152NLin6Asym"}),
        (
            "task-film",
            "MNI152NLin6Asym_res-2",
            r"res: 2, null.*bids_filters=.*--bids-filter-file",
            {"bids_filters": {"res": None}},
        ),
        (
            "task-film_acq-fast",
            "MNI152NLin6Asym",
            r"same session and run.*acquisition",
            {"bids_filters": {"bold": {"acquisition": None}, "t1w": {"session": "9"}}},
        ),
    ],
)
def test_an_open_choice_is_listed_and_can_be_made(fmriprep, scan, space, message, options):
    for subject in ("01", "02"):
        fmriprep.volumes(f"sub-{subject}_{scan}", space=f"space-{space}")
        if "acq" in scan:
            fmriprep.confounds(f"sub-{subject}_{scan}")
    with pytest.raises(InputError, match=message):
        load_bids(fmriprep.root)
    assert list(load_bids(fmriprep.root, **options)) == fmriprep.expected


def test_echoes_phase_and_other_descriptions_are_passed_over(fmriprep):
    for part in ("echo-1", "part-phase"):
        fmriprep.volumes(f"sub-01_task-film_{part}")
    fmriprep.image("sub-01_task-film_space-T1w_desc-denoised_bold.nii.gz", fmriprep.noise())
    assert list(load_bids(fmriprep.root)) == fmriprep.expected


def test_a_filter_file_chooses_a_session(study):
    values = {
        (n, session): study.series(f"sub-0{n}_ses-{session}_task-film")
        for n in (1, 2)
        for session in ("01", "02")
    }
    views = load_bids(study.root, bids_filters=study.json("filter.json", bold={"session": 2}))
    assert views[1] == study.cleaned(values[2, "02"])
    assert views.entities == {"ses": "02", "task": "film"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task": "flim"}, "has task flim. The choices are film.*--task"),
        ({"space": "native"}, "has space native. The choices are MNI152NLin6Asym"),
        ({"bids_filters": {"sesion": "1"}}, "has sesion 1"),
        ({"bids_filters": {"run": 1.5}}, "gives 1.5 for run"),
        ({"bids_filters": {"bold": "x"}}, "holds 'x'"),
        ({"bids_filters": {"task": "rest"}, "task": "film"}, "Choose it in one place"),
        ({"bids_filters": "absent.json"}, "absent.json is not a file"),
        ({"participant_label": ["01", "2"]}, "no selected series for sub-2"),
        ({"participant_label": "7"}, "has subject 7. The choices are 01, 02"),
        ({"participant_label": "sub-01"}, "at least 2 subjects"),
        ({"confounds": "csf"}, "--confounds.* is 'csf'"),
        ({"tr": 2000}, "--tr.* is 2000"),
        ({"nprocs": 0}, "--nprocs"),
    ],
)
def test_bad_options_are_explained(fmriprep, options, message):
    with pytest.raises(InputError, match=message):
        load_bids(fmriprep.root, **options)


def test_unfetched_files_matter_only_if_selected(fmriprep):
    fmriprep.volumes("sub-011_task-film")
    fmriprep.json("sub-011_task-film_bold.json")
    for path in list(fmriprep.root.glob("sub-011/func/*")):
        unfetch(path)
    assert list(load_bids(fmriprep.root, participant_label=["sub-02", "01"])) == fmriprep.expected
    with pytest.raises(InputError, match=r"sub-011.*datalad get"):
        load_bids(fmriprep.root)


def test_linked_folders_and_fetched_annex_links_load(fmriprep, tmp_path):
    fmriprep.find("task-film_bold.json").unlink()
    for subject in ("01", "02"):
        fmriprep.json(f"sub-{subject}_task-film_bold.json", RepetitionTime=0.7)
    shutil.move(fmriprep.root / "sub-01", tmp_path / "elsewhere")
    (fmriprep.root / "sub-01").symlink_to(tmp_path / "elsewhere")
    for count, path in enumerate(list(fmriprep.root.glob("sub-02/func/*"))):
        path.symlink_to(shutil.move(path, tmp_path / f"MD5E-{count}"))
    views = load_bids(fmriprep.root)
    assert (list(views), views.tr) == (fmriprep.expected, 0.7)


def test_subjects_that_are_left_out_are_recorded(fmriprep):
    fmriprep.volumes("sub-03_task-rest")
    fmriprep.confounds("sub-04_task-film")
    with pytest.warns(DataWarning, match="Left out sub-04"):
        views = load_bids(fmriprep.root, task="film")
    assert [entry["subject"] for entry in views.provenance["exclusions"]] == ["sub-03", "sub-04"]


@pytest.mark.parametrize("inner", ["xcp_d", "derivatives/fmriprep", "derivatives/out/fmriprep"])
def test_a_parent_folder_points_to_the_derivative(fmriprep, tmp_path, inner):
    shutil.copytree(fmriprep.root, tmp_path / inner)
    with pytest.raises(InputError, match=f"Point to the derivative inside it: .*{inner}"):
        load_bids(tmp_path)


def test_the_layout_before_fmriprep_21_is_entered(fmriprep, tmp_path):
    shutil.copytree(fmriprep.root, tmp_path / "fmriprep")
    assert list(load_bids(tmp_path)) == fmriprep.expected
