"""The command, as a user types it."""

import json
import os
import runpy
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

import neuromvica
from neuromvica.cli import main
from neuromvica.demo import measure_recovery
from neuromvica.estimators import MultiViewICA
from neuromvica.simulate import load_truth, simulate_brain
from neuromvica.workflow import analysis as workflow

EXAMPLES = Path(__file__).parents[1] / "bids_examples"


def run(*words):
    return main([str(word) for word in words])


def group_files(root):
    ends = {"maps": "mvica_components.nii.gz", "timeseries": "timeseries.tsv", "record": "ion.json"}
    return {kind: path for kind, end in ends.items() for path in root.glob(f"group/*{end}")}


@pytest.mark.parametrize(
    ("name", "sources", "floor"), [("volumes", 3, 0.65), ("parcels", 4, 0.7), ("nonlinear", 3, 0.7)]
)
def test_the_examples_give_back_their_sources(tmp_path, capsys, name, sources, floor):
    assert run(EXAMPLES / name, tmp_path, "group", "--n-components", sources) == 0
    files = group_files(tmp_path)
    recovery = measure_recovery(load_truth(EXAMPLES / name), files)
    assert np.mean([row.time_course for row in recovery]) > floor
    assert np.mean([row.spatial_map for row in recovery]) > 0.5
    printed = capsys.readouterr().out
    assert f"Fitted {sources} components, as asked" in printed and files["maps"].name in printed


def test_the_examples_are_what_their_script_writes():
    script = runpy.run_path(str(EXAMPLES / "make_examples.py"))
    for name, settings in script["EXAMPLES"].items():
        saved, fresh = load_truth(EXAMPLES / name), simulate_brain(**settings).truth
        np.testing.assert_allclose(saved.responses, fresh.responses, atol=1e-4)


def test_every_option_reaches_the_analysis(tmp_path, capsys):
    filters, mask = tmp_path / "filters.json", next(EXAMPLES.glob("volumes/sub-01/*/*mask.nii.gz"))
    filters.write_text('{"bold": {"run": 2}}')
    line = (
        "--task movie --space MNI152NLin2009aSym --participant_label 04 sub-02 01 --tr 2 "
        "--confounds csf trans_x --n-components 2 --mixing linear --random-seed 7 "
        "--output-label K2 --device cpu --nprocs 1 --quiet --overwrite"
    )
    words = [*line.split(), "--mask", mask, "--bids-filter-file", filters]
    assert run(EXAMPLES / "volumes", tmp_path / "out", *words) == 0
    record = json.loads(
        (tmp_path / "out/group/task-movie_desc-mvicaK2_decomposition.json").read_text()
    )
    expected = {"task": "movie", "space": "MNI152NLin2009aSym", "tr": 2, "mixing": "linear"}
    expected |= {"random_seed": 7, "device": "cpu", "nprocs": 1, "mask": str(mask.resolve())}
    assert expected.items() < record["Settings"].items()
    assert record["Subjects"] == ["sub-01", "sub-02", "sub-04"]
    assert record["Cleaning"]["confounds"] == ["csf", "trans_x"]
    assert (record["NumberOfSamples"], record["NumberOfComponents"]) == (100, 2)
    assert capsys.readouterr().out == ""


def test_parcel_weights_are_painted_through_a_given_atlas(tmp_path, capsys):
    dataset, atlas = tmp_path / "in", EXAMPLES / "parcels/atlas-Simulated_dseg.nii.gz"
    shutil.copytree(EXAMPLES / "parcels", dataset, ignore=shutil.ignore_patterns("atlas-*"))
    words = [dataset, tmp_path / "out", "--n-components", "2", "--mixing", "linear"]
    assert run(*words) == 0
    assert "There is no atlas" in capsys.readouterr().out
    assert run(*words, "--atlas", atlas) == 1
    assert run(*words, "--atlas", atlas, "--overwrite") == 0
    weights = pd.read_csv(
        next(tmp_path.glob("out/group/*mvica_components.tsv")), sep="\t", index_col=0
    )
    painted = nib.load(group_files(tmp_path / "out")["maps"]).get_fdata()
    parcel = painted[nib.load(atlas).get_fdata() == 17]
    np.testing.assert_allclose(parcel[:, 1], weights.loc["parcel017", "mvica_01"], rtol=1e-6)


def test_finding_nothing_is_said_plainly_and_clears_the_earlier_maps(tmp_path, capsys):
    dataset, out = tmp_path / "[red]in", tmp_path / "[bold]out:smile:"
    simulation = ["--subjects", 5, "--volumes", 200, "--voxel-size", 14, "--parcels", 30]
    for sources in (2, 0):
        assert run("simulate", dataset, *simulation, "--sources", sources) == 0
        assert run(dataset, out, "--mixing", "linear") == 0
        assert bool(list(out.rglob("*.nii.gz"))) == bool(sources)
    printed = capsys.readouterr()
    assert "No shared component was found" in printed.out and f"Results are in {out}" in printed.out
    assert "Warning: " in printed.err and "FitWarning" not in printed.err
    assert pd.read_csv(group_files(out)["timeseries"], sep="\t").empty


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["--dask-scheduler", "nonsense://x"], 1, "No Dask scheduler answers"),
        (["--n-components", "0"], 1, "--n-components is '0'"),
        (["--n-components", "[/x]"], 1, "--n-components is '[/x]'"),
        (["--task", "rest"], 1, "The choices are movie"),
        (["--nprocs", "0"], 1, "--nprocs"),
        (["--bids-filter-file", "absent.json"], 1, "absent.json is not a file"),
        (["--permutations", "5"], 1, "--permutations is 5"),
        (["--permutations", "0", "--annotations"], 1, "turns all tests off"),
        (["--annotations"], 1, "has no events or _stim"),
        (["--annotations", "--lags", "-4"], 1, "--lags is '-4'"),
        (["--replicate", "story"], 1, "The choices are movie"),
        (["--negative-control", "movie"], 1, "different tasks"),
        (["--mixing", "cubic"], 2, "cubic"),
        (["--colour"], 2, "--colour"),
    ],
)
def test_mistakes_give_a_message_and_no_folder(tmp_path, capsys, words, status, message):
    assert run(EXAMPLES / "volumes", tmp_path / "out", *words) == status
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (OSError(28, "No space left on device", "a.nii"), 1, "a.nii: No space left on device"),
        (MemoryError(), 1, "Out of memory"),
        (RuntimeError("CUDA out of memory."), 1, "--device cpu"),
        (KeyboardInterrupt(), 130, "Interrupted"),
        (None, 130, "Interrupted"),
    ],
)
def test_failures_while_writing_leave_nothing(
    tmp_path, capsys, monkeypatch, error, status, message
):
    def fail(*_):
        if error is None:
            signal.raise_signal(signal.SIGTERM)
        raise error

    monkeypatch.setattr(MultiViewICA, "save", fail)
    words = ["--n-components", 1, "--mixing", "linear"]
    assert run(EXAMPLES / "parcels", tmp_path / "out", *words) == status
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_a_bug_is_not_passed_off_as_a_mistake(tmp_path, monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("a bug")

    monkeypatch.setattr(workflow, "load", fail)
    with pytest.raises(RuntimeError, match="a bug"):
        run(EXAMPLES / "parcels", tmp_path)


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "neuromvica", "--help"]
    done = subprocess.run(command, capture_output=True, check=True, encoding="utf-8")
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "cyclopts" in imported and not imported & {"torch", "numpy", "pandas", "bids"}
    assert "--n-components" in done.stdout


def test_version(capsys):
    assert run("--version") == 0
    assert capsys.readouterr().out.strip() == neuromvica.__version__


@pytest.mark.skipif("NEUROMVICA_DATA" not in os.environ, reason="NEUROMVICA_DATA is not set")
def test_subjects_of_a_real_film_follow_the_first_component(tmp_path):
    dataset = Path(os.environ["NEUROMVICA_DATA"]) / "partly-cloudy"
    assert run(dataset, tmp_path, "--n-components", 5) == 0
    own = [pd.read_csv(p, sep="\t")["mvica_00"] for p in tmp_path.glob("sub-*/*/*timeseries.tsv")]
    assert len(own) == 30
    assert np.corrcoef(np.mean(own[::2], axis=0), np.mean(own[1::2], axis=0))[0, 1] > 0.8
