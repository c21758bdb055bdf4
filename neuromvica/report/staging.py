"""Put a set of files in place whole or not at all, whatever stops the process.

Files are written to a hidden work folder, which its job keeps locked. The moves that swap them in
are listed in a journal first, and deleting the journal commits them. So a work folder that nobody
has locked belongs to a dead job, and whoever comes next undoes its moves and deletes it.
"""

import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from neuromvica.errors import InputError

STAGE_PREFIX = ".neuromvica-stage-"
_LOCK, _JOURNAL = "lock", "moves.json"


@contextmanager
def staged(root: Path, record: str, settle: Callable[[Path], Iterable[str]]) -> Iterator[Path]:
    """Yield an empty folder whose files move into `root` if the block ends without an error.

    Parameters
    ----------
    root
        The destination. Files in it that are neither replaced nor obsolete stay as they are.
    record
        The file that marks the set as whole: it is the first to leave and the last to arrive.
    settle
        Called with the folder just before the swap, while no other job can change `root`. It
        returns the obsolete files, relative to `root`, which are removed in the same step.
    """
    existed = root.exists()
    root.mkdir(parents=True, exist_ok=True)
    try:
        with ExitStack() as held:
            with exclusive(root):
                # Staging inside the destination keeps every move a rename on one file system.
                work = Path(tempfile.mkdtemp(prefix=STAGE_PREFIX, dir=root))
                held.enter_context(FileLock(work / _LOCK))
            (work / "new").mkdir()
            yield work / "new"
            with exclusive(root):
                _swap(root, work, record, settle(work / "new"))
    finally:
        with suppress(OSError), exclusive(root):
            pass  # This job has ended, so its folder is cleared. If that fails, the next job tries.
        if not existed:
            with suppress(OSError):
                root.rmdir()


@contextmanager
def exclusive(root: Path) -> Iterator[None]:
    """Keep other jobs out of `root`, if it exists, and clear up after those that have ended."""
    if not root.is_dir():
        yield
        return
    with FileLock(path := root / f"{STAGE_PREFIX}{_LOCK}"):
        try:
            for work in filter(Path.is_dir, sorted(root.glob(f"{STAGE_PREFIX}*"))):
                if not _in_use(work):
                    _undo(root, work)
                    shutil.rmtree(work, ignore_errors=True)
            yield
        finally:
            with suppress(OSError):  # Windows deletes it on release instead
                path.unlink()


def list_files(folder: Path) -> list[str]:
    """The files under `folder`, as sorted relative paths with forward slashes."""
    return sorted(p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file())


def check_writable(root: Path) -> None:
    """Raise an `InputError` unless files can be created in `root`, which need not exist yet."""
    nearest = next(p for p in (root, *root.absolute().parents) if p.exists() or p.is_symlink())
    if not nearest.is_dir():
        raise InputError(f"{nearest} is not a folder. Choose another output folder.")
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(
            f"Cannot write in {nearest} ({error.strerror}). Choose another output folder."
        ) from error


def _in_use(work: Path) -> bool:
    try:
        with FileLock(work / _LOCK, blocking=False):
            return False
    except (Timeout, PermissionError):  # another user's job is not ours to clear
        return True


def _inside(root: Path, name: str) -> Path:
    if Path(name).is_absolute() or ".." in Path(name).parts:
        raise InputError(
            f"The record of earlier files in {root} lists {name}, which lies outside that folder. "
            "Choose another output folder."
        )
    return root / name


def _swap(root: Path, work: Path, record: str, obsolete: Iterable[str]) -> None:
    arriving = sorted(list_files(work / "new"), key=lambda name: name == record)
    targets = {name: _inside(root, name) for name in [record, *obsolete, *arriving]}
    for folder in filter(Path.is_dir, targets.values()):
        raise InputError(f"{folder} is a folder, but a file goes by that name. Move it away.")
    # All old files leave before a new one arrives, so old and new never lie side by side.
    moves = [(x, f"{work.name}/old/{x}") for x in targets if os.path.lexists(targets[x])]
    moves += [(f"{work.name}/new/{name}", name) for name in arriving]
    (work / "draft").write_text(json.dumps(moves))
    (work / "draft").rename(work / _JOURNAL)
    try:
        for source, target in moves:
            _move(root / source, root / target)
        _prune(root, targets)
        (work / _JOURNAL).unlink()
    finally:
        _undo(root, work)


def _undo(root: Path, work: Path) -> None:
    """Reverse the moves that were made and not committed. It can itself be stopped and repeated."""
    if not (journal := work / _JOURNAL).exists():
        return
    moves = json.loads(journal.read_text())
    for names in reversed(moves):
        source, target = (_inside(root, name) for name in names)
        if os.path.lexists(target) and not os.path.lexists(source):
            _move(target, source)
    _prune(root, (target for _, target in moves))
    journal.unlink()


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(source, target)


def _prune(root: Path, names: Iterable[str]) -> None:
    """Remove the folders that some files have left empty, the deepest first."""
    for folder in sorted({x for name in names for x in Path(name).parents[:-1]}, reverse=True):
        with suppress(OSError):
            (root / folder).rmdir()
