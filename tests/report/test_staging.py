"""Files appear whole or not at all."""

import shutil
import subprocess
import sys

import pytest

from neuromvica.errors import InputError
from neuromvica.report.files import write_text
from neuromvica.report.staging import check_writable, exclusive, list_files, staged

OLD = {"a/replaced": "old", "b/obsolete": "old", "kept": "old"}


def texts(root):
    return {name: (root / name).read_text() for name in list_files(root)}


@pytest.fixture
def root(tmp_path):
    for name, text in OLD.items():
        write_text(tmp_path / name, text)
    return tmp_path


def publish(root, obsolete=("b/obsolete",)):
    with staged(root, "a/replaced", lambda _: obsolete) as stage:
        write_text(stage / "a/replaced", "new")
        write_text(stage / "c/added", "new")


def test_files_are_replaced_added_and_removed(root):
    publish(root)
    assert texts(root) == {"a/replaced": "new", "c/added": "new", "kept": "old"}
    assert sorted(path.name for path in root.iterdir()) == ["a", "c", "kept"]


def break_moves(monkeypatch, failing):
    move, calls = shutil.move, iter(range(100))

    def flaky(source, target):
        if next(calls) in failing:
            raise OSError("disk failure")
        move(source, target)

    monkeypatch.setattr(shutil, "move", flaky)


@pytest.mark.parametrize("step", range(4))
def test_a_failure_at_any_move_restores_the_old_files(root, monkeypatch, step):
    break_moves(monkeypatch, [step])
    with pytest.raises(OSError, match="disk failure"):
        publish(root)
    assert texts(root) == OLD
    assert sorted(path.name for path in root.iterdir()) == ["a", "b", "kept"]


def test_old_files_survive_even_if_they_cannot_be_put_back(root, monkeypatch):
    break_moves(monkeypatch, range(2, 100))
    with pytest.raises(OSError, match="disk failure"):
        publish(root)
    assert list(texts(root).values()).count("old") == 3
    monkeypatch.undo()
    with exclusive(root):
        pass
    assert texts(root) == OLD


def test_a_living_jobs_folder_is_left_and_a_killed_ones_is_cleared(root):
    script = (
        "import pathlib, sys; from neuromvica.report.staging import staged\n"
        "with staged(pathlib.Path(sys.argv[1]), 'x', list): print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, root], **pipes) as job:
        job.stdout.readline()
        publish(root)
        assert len(list(root.glob(".*"))) == 1
        job.kill()
    publish(root)
    assert not list(root.glob(".*"))


def test_a_link_is_replaced_and_its_target_left_alone(root):
    (root / "a/replaced").unlink()
    (root / "a/replaced").symlink_to(root / "kept")
    publish(root)
    assert texts(root) == {"a/replaced": "new", "c/added": "new", "kept": "old"}


def test_a_folder_in_the_way_is_not_deleted(root):
    write_text(root / "c/added/mine", "mine")
    with pytest.raises(InputError, match="is a folder"):
        publish(root)
    assert texts(root) == {**OLD, "c/added/mine": "mine"}


def test_nothing_outside_the_folder_is_removed(root):
    for name in ("../kept", str(root / "kept")):
        with pytest.raises(InputError, match="outside that folder"):
            publish(root / "a", [name])
    assert texts(root) == OLD


def test_a_file_is_no_output_folder(root):
    with pytest.raises(InputError, match="kept is not a folder"):
        check_writable(root / "kept/results")
