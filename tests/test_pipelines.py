"""The scripts in pipelines/, run from their command lines."""

import os
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
import requests

from neuromvica.cli import main
from neuromvica.errors import InputError
from neuromvica.simulate import simulate_dataset

PIPELINES, EXAMPLES = (Path(__file__).parents[1] / name for name in ("pipelines", "bids_examples"))
pytestmark = pytest.mark.filterwarnings("ignore::neuromvica.errors.FitWarning")


@pytest.fixture
def script(monkeypatch, capsys, tmp_path):
    """Runs a script in this process and an empty folder, and returns its lines as words."""
    monkeypatch.syspath_prepend(PIPELINES)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("neuromvica.report.page.render", lambda *_: "")  # slow, and tested apart

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        with pytest.raises(SystemExit) as end:
            runpy.run_path(str(PIPELINES / name), run_name="__main__")
        assert not end.value.code
        return [line.split() for line in capsys.readouterr().out.splitlines()]

    return run


@pytest.fixture
def comparison(script):
    return runpy.run_path(PIPELINES / "group_comparison.py")


def test_a_shared_response_and_then_a_new_subject(script):
    five = ["--participant-label", "01", "02", "03", "04", "05"]
    _, *rows, report = script("shared_response.py", EXAMPLES / "parcels", "out", *five)
    assert len(rows) >= 3 and all(float(row[2]) <= 0.05 and "parcel" in row[-1] for row in rows)
    assert Path(report[-1]).is_file()
    (model,) = Path().glob("out/group/*.safetensors")
    _, row, _ = script("new_subject.py", model, EXAMPLES / "parcels", "new", five[0], "06")
    assert row[:3] == ["sub-06", "training", "stimulus"] and float(row[3]) > 0.3


def test_eeg_leads_by_the_simulated_delay(script):
    header, first, *_ = script("fmri_eeg.py", EXAMPLES / "eeg", "out")
    assert header[-1] == "lag" and float(first[-1]) == 4 and float(first[1]) > float(first[2])


def test_physiology_beats_the_global_signal(script):
    design = {"subjects": 3, "volumes": 160, "sources": 2, "voxel_size": 12, "parcels": 30}
    simulate_dataset("study", pair="physio", **design)
    _, first, *_ = script("fmri_physio.py", "study", "out")
    assert float(first[1]) > float(first[2]) + 0.2 and float(first[-1]) == 4


def test_a_group_with_more_noise_is_weaker(script):
    simulate_dataset("study", subjects=12, volumes=120, sources=2, voxel_size=12, parcels=30)
    for path in sorted(Path().glob("study/sub-*/func/*.tsv"))[6:]:
        series = pd.read_csv(path, sep="\t")
        noise = np.random.default_rng(int(path.name[4:6])).standard_normal(series.shape)
        (series + 2 * series.std().to_numpy() * noise).to_csv(path, sep="\t", index=False)
    rows = [f"sub-{n:02d}\t{'noisy' if n > 6 else 'clean'}\n" for n in range(12, 0, -1)]
    Path("study/participants.tsv").write_text("".join(["participant_id\tgroup\n", *rows]))
    script("group_comparison.py", "study", "out", "group", "--n-components", 2, "--save", "t.tsv")
    first = pd.read_csv("t.tsv", sep="\t").iloc[0]
    assert first.isc_clean > first.isc_noisy and first.t > 0 and first.p_corrected < 0.05


def test_the_comparison_is_calibrated_although_strengths_are_dependent(comparison):
    rng, first, least = np.random.default_rng(0), np.arange(10) < 4, []
    for _ in range(100):
        heldout = rng.normal(size=(40, 3)) * rng.uniform(size=(10, 1, 3))
        values = comparison["strengths"](heldout + rng.normal(size=heldout.shape))
        least.append(comparison["permutation_test"](values, first, 99).p_corrected.min())
    assert np.mean(np.array(least) <= 0.05) <= 0.09 and 0.4 < np.mean(least) < 0.6


@pytest.mark.parametrize(
    ("cells", "message"),
    [("aaabb", "does not for .'sub-5"), ("aaabbc", "two groups"), ("aaaabb", "3 or more")],
)
def test_groups_that_cannot_be_compared_are_refused(comparison, cells, message):
    rows = (f"sub-{number}\t{cell}\n" for number, cell in enumerate(cells))
    (path := Path("participants.tsv")).write_text("".join(["participant_id\tg\n", *rows]))
    with pytest.raises(InputError, match=message):
        comparison["read_groups"](path, "g", [f"sub-{number}" for number in range(6)])


def test_partly_cloudy_on_a_stand_in_for_the_download(script, monkeypatch):
    """nilearn finds its files in place, so all of the script runs but the transfer."""
    monkeypatch.setattr(requests.Session, "send", lambda *_, **__: pytest.fail("downloaded"))
    (cache := Path("cache/development_fmri")).mkdir(parents=True)
    people, rng = [f"sub-pixar{number}" for number in range(123, 127)], np.random.default_rng(0)
    signal = rng.exponential(size=(4, 4, 4, 2)) @ rng.laplace(size=(2, 168))
    confounds = pd.read_csv(next(EXAMPLES.glob("volumes/sub-01/func/*.tsv")), sep="\t").columns
    for person in people:
        values = (500 + signal + 3 * rng.normal(size=signal.shape)).astype(np.float32)
        name = f"{cache}/{person}_task-pixar"
        image = nib.Nifti1Image(values, np.diag([4, 4, 4, 1]))
        image.to_filename(f"{name}_space-MNI152NLin2009cAsym_desc-preproc_bold.nii.gz")
        table = pd.DataFrame(rng.normal(size=(168, len(confounds))), columns=confounds)
        table.to_csv(f"{name}_desc-confounds_regressors.tsv", sep="\t", index=False)
    about = {"Age": 25, "AgeGroup": "Adult", "Child_Adult": "adult", "Gender": "F"}
    table = pd.DataFrame({"participant_id": people, **about, "Handedness": "R"})
    table.to_csv(cache / "participants.tsv", sep="\t", index=False)
    *_, first, _, _ = script("partly_cloudy.py", "out", "--data-dir", "cache", "--n-components", 2)
    assert float(first[1]) > 0.3 and float(first[2]) <= 0.05
    series = pd.read_csv(next(Path().glob("out/results/group/*timeseries.tsv")), sep="\t")
    assert {*series.segment} == {"film"} and len(series) == 168 - 5


SBATCH = """#!/usr/bin/env bash
last=0
for word; do
    case $word in --array=0-*) last=${word#*-*-*-} ;; --dependency=*) echo "$word" >> log ;; esac
    [[ $word == --* ]] && shift || break
done
for ((n = 0; n <= last; n++)); do SLURM_ARRAY_TASK_ID=$n "$@"; done
echo "17;cluster"
"""


def test_the_slurm_array_runs_each_subject_and_then_the_group(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    recorder = '#!/usr/bin/env bash\nprintf "%q " "$@" >> log; echo >> log\n'
    for name, text in [("sbatch", SBATCH), ("neuromvica", recorder)]:
        Path(name).write_text(text)
        Path(name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    quick = ["--n-components", "2", "--mixing", "linear", "--permutations", "0", "--no-report"]
    folders = [EXAMPLES / "parcels", "my results; $HOME", "my work"]
    subprocess.run([PIPELINES / "slurm_array.sh", *folders, *quick], check=True)
    *jobs, dependency, group = map(shlex.split, Path("log").read_text().splitlines())
    assert [job[2:5:2] for job in jobs] == [["participant", f"sub-0{n}"] for n in range(1, 7)]
    assert dependency == ["--dependency=afterany:17"] and group[2] == "group"
    assert [main(job) for job in (*jobs, group)] == [0] * 7
    assert len(list(Path(folders[1]).glob("sub-*"))) == 6 and any(Path(folders[2]).iterdir())
