"""The work folder, the participant level and clusters give what one plain run gives."""

import errno
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import nibabel as nib
import numpy as np
import pytest

from neuromvica import analyze, load_bids, prepare_participants
from neuromvica.cli import main
from neuromvica.errors import InputError
from neuromvica.runtime import resources
from neuromvica.simulate import simulate_dataset

QUICK = {"n_components": 2, "mixing": "linear", "permutations": 99, "report": False}
ARGUMENTS = "--n-components 2 --mixing linear --permutations 99 --no-report --quiet".split()  # noqa: SIM905
DIE_WHILE_WRITING = """
import os
calls = iter(range({}))
os.fsync = lambda _: next(calls, None) is None and os.kill(os.getpid(), 9)
"""
pytestmark = pytest.mark.filterwarnings("ignore::neuromvica.errors.FitWarning")


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    root = tmp_path_factory.mktemp("study")
    simulate_dataset(root, subjects=4, volumes=60, runs=2, sources=2, voxel_size=13)
    return root


@pytest.fixture(scope="module")
def expected(study, tmp_path_factory):
    return results(analyze(study, tmp_path_factory.mktemp("plain"), **QUICK).output_dir)


def results(root):
    paths = [path for path in root.glob("[gs]*/**/*") if path.suffix in (".gz", ".tsv")]
    assert len(paths) > 20
    return {path.name: path.read_bytes() for path in paths}


def entries(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*.safetensors")}


@pytest.fixture
def opened(monkeypatch):
    """The names of the files that are opened."""
    names = []
    monkeypatch.setattr(sys, "opened", names, raising=False)
    sys.addaudithook(
        lambda event, args: event == "open" and getattr(sys, "opened", []).append(str(args[0]))
    )
    return names


def test_parallel_participant_jobs_leave_no_scan_for_the_group(study, expected, tmp_path, opened):
    def job(label):
        return prepare_participants(study, tmp_path, participant_label=label, verbose=False)

    with ThreadPoolExecutor(4) as pool:
        (work,) = set(pool.map(job, ["01", "01", ["02", "01"], "03"]))
    assert main([str(study), str(tmp_path), "participant", "--participant-label", "04"]) == 0
    assert any(name.endswith("bold.nii.gz") for name in opened)
    assert [*tmp_path.iterdir()] == [work]
    before, opened[:] = entries(work), []
    assert results(analyze(study, tmp_path, **QUICK).output_dir) == expected
    after = entries(work)
    assert before.items() <= after.items() and len(after) == len(before) + 4  # their block sums
    analyze(study, tmp_path, **QUICK | {"n_components": 3, "overwrite": True})
    assert entries(work) == after and not any(name.endswith("bold.nii.gz") for name in opened)


def change_in_place(path, change):
    """As a careful tool would, with the same modification time."""
    before = path.stat()
    change(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def reverse_time(path):
    image = nib.load(path)
    nib.Nifti1Image(image.dataobj[..., ::-1], None, image.header).to_filename(path)


def halve(path):
    image = nib.load(path)
    values = image.get_fdata()
    values[::2] = 0
    nib.Nifti1Image(values, None, image.header).to_filename(path)


def swap_columns(path):
    text = path.read_text()
    path.write_text(text.replace("global_signal\t", "@").replace("csf\t", "global_signal\t"))
    path.write_text(path.read_text().replace("@", "csf\t"))


@pytest.mark.parametrize(
    ("pattern", "change", "setting"),
    [
        ("sub-02*run-2*bold.nii.gz", reverse_time, {}),
        ("sub-02*run-1*mask.nii.gz", halve, {}),
        ("sub-01*run-1*confounds*.tsv", swap_columns, {}),
        (None, None, {"confounds": "motion"}),
        (None, None, {"smoothing_fwhm": 20}),
        (None, None, {"censor_fd": 0.2}),
    ],
)
@pytest.mark.filterwarnings("ignore::neuromvica.errors.DataWarning")
def test_a_change_is_never_served_stale(study, tmp_path, pattern, change, setting):
    root, two = shutil.copytree(study, tmp_path / "study"), {"participant_label": ["01", "02"]}
    before = np.array(load_bids(root, work_dir=tmp_path / "work", **two))
    if pattern:
        change_in_place(next(root.rglob(pattern)), change)
    after = np.array(load_bids(root, work_dir=tmp_path / "work", **two, **setting))
    np.testing.assert_array_equal(after, load_bids(root, **two, **setting))
    assert not np.array_equal(after, before, equal_nan=True)


def test_a_changed_table_is_read_again(tasks, tmp_path):
    root = shutil.copytree(tasks[0], tmp_path / "study")
    before = load_bids(root, task="story", work_dir=tmp_path / "work")
    path = next(root.rglob("sub-1_task-story*"))
    change_in_place(path, lambda x: x.write_text(x.read_text().replace("p0\tp1\t", "p1\tp0\t")))
    after = load_bids(root, task="story", work_dir=tmp_path / "work")
    np.testing.assert_allclose(after[0], before[0], atol=1e-5)
    np.testing.assert_allclose(after[1][:, :2], before[1][:, 1::-1], atol=1e-5)


def test_a_full_disk_or_a_cut_entry_only_delays_the_result(study, expected, tmp_path, monkeypatch):
    room, work = iter(range(20)), tmp_path / "work"

    def sync(descriptor):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(InputError, match=r"No space.*same command"):
        patch.setattr(os, "fsync", sync)
        analyze(study, tmp_path / "out", work_dir=work, nprocs=1, **QUICK)
    assert len(entries(work)) == 20 and not [*work.rglob(".*.safetensors.*")]
    os.truncate(max(entries(work), key=os.path.getsize), 5000)
    assert results(analyze(study, tmp_path / "out", work_dir=work, **QUICK).output_dir) == expected


def test_a_job_that_is_killed_while_it_stores_a_run_resumes(study, expected, tmp_path):
    arguments = [str(study), str(tmp_path / "out"), "-w", str(tmp_path / "work"), *ARGUMENTS]
    script = DIE_WHILE_WRITING.format(10) + "from neuromvica.cli import main; main()"
    assert subprocess.run([sys.executable, "-c", script, *arguments]).returncode == -signal.SIGKILL
    assert [*tmp_path.rglob(".*.safetensors.*")] and main(arguments) == 0
    assert results(tmp_path / "out") == expected and not [*tmp_path.rglob(".*.safetensors.*")]


def test_lack_of_room_is_found_before_any_run_is_stored(study, tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)
    with monkeypatch.context() as patch, pytest.raises(InputError, match=r"cleaned runs.* is free"):
        patch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=10**6))
        analyze(study, tmp_path / "out", work_dir=tmp_path / "work", **QUICK)
    monkeypatch.setattr(resources, "free_memory", lambda: 10**6)
    with pytest.raises(InputError, match=r"A fit of 4 views.*memory"):
        analyze(study, tmp_path / "out", work_dir=tmp_path / "work", nprocs=1, **QUICK)
    assert max(map(os.path.getsize, entries(tmp_path))) < 1000


def test_the_work_folder_may_not_be_in_the_dataset(study):
    with pytest.raises(InputError, match="part of the input dataset"):
        load_bids(study, work_dir=study / "work")


def test_a_cluster_that_loses_a_worker_gives_the_local_result(study, expected, tmp_path):
    distributed = pytest.importorskip("distributed")
    root = tmp_path / "out"
    with ExitStack() as stack:
        local = {"host": "127.0.0.1", "dashboard_address": None, "n_workers": 0}
        address = stack.enter_context(distributed.LocalCluster(**local)).scheduler_address
        client = stack.enter_context(distributed.Client(address, set_as_default=False))
        command = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--nthreads", "1"]
        command += ["--no-nanny", "--no-dashboard", "--host", "127.0.0.1"]
        workers = [stack.enter_context(subprocess.Popen(command, cwd=tmp_path)) for _ in range(2)]
        for worker in workers:
            stack.callback(worker.kill)
        client.wait_for_workers(2, timeout=120)
        doomed = next(iter(client.scheduler_info()["workers"]))
        client.run(exec, DIE_WHILE_WRITING.format(1), {}, workers=[doomed])
        with distributed.get_task_stream(client) as stream:
            status = main([str(study), str(root), "--dask-scheduler", address, *ARGUMENTS])
        assert status == 0 and sorted(str(x.poll()) for x in workers) == ["-9", "None"]
    assert results(root) == expected
    # 8 runs, 4 sketches and 11 refits were done there, and none sent back as much as a run.
    jobs = [task for task in stream.data if "batch" in str(task["key"]) or "_apply" in task["key"]]
    assert len(jobs) >= 23 and max(task["nbytes"] for task in jobs) < 60 * 1000 * 4
