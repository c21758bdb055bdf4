"""Put a set of files in place whole or not at all."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from neuromvica.errors import InputError

STAGE_PREFIX = ".neuromvica-"


@contextmanager
def staged(root: Path, obsolete: Iterable[str] = ()) -> Iterator[Path]:
    """Yield an empty folder whose files move into `root` if the block ends without an error.

    Parameters
    ----------
    root
        The destination. Files in it that are neither replaced nor obsolete stay as they are.
    obsolete
        Paths relative to `root` that are removed in the same step.
    """
    leaving = [_inside(root, name) for name in obsolete]
    existed = root.exists()
    root.mkdir(parents=True, exist_ok=True)
    # Staging inside the destination keeps every move a rename on one file system.
    work = Path(tempfile.mkdtemp(prefix=STAGE_PREFIX, dir=root))
    swapped = False
    try:
        (work / "new").mkdir()
        yield work / "new"
        _swap(root, work, leaving)
        swapped = True
    finally:
        # If even putting the old files back has failed, the only copies must not be deleted.
        if swapped or not list_files(work / "old"):
            shutil.rmtree(work, ignore_errors=True)
        if not existed:
            with suppress(OSError):
                root.rmdir()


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


def _inside(root: Path, name: str) -> Path:
    if Path(name).is_absolute() or ".." in Path(name).parts:
        raise InputError(
            f"The record of earlier files in {root} lists {name}, which lies outside that folder. "
            "Choose another output folder."
        )
    return root / name


def _swap(root: Path, work: Path, leaving: list[Path]) -> None:
    arriving = [(work / "new" / name, root / name) for name in list_files(work / "new")]
    targets = dict.fromkeys([*leaving, *(target for _, target in arriving)])
    for target in targets:
        if target.is_dir():
            raise InputError(f"{target} is a folder, but a file goes by that name. Move it away.")
    # All old files leave before a new one arrives, so old and new never lie side by side.
    present = [path for path in targets if path.exists() or path.is_symlink()]
    try:
        _move_all([(path, work / "old" / path.relative_to(root)) for path in present] + arriving)
    finally:
        _prune(root, targets)


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    begun = []
    try:
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            begun.append((source, target))
            shutil.move(source, target)
    except BaseException:
        for source, target in reversed(begun):
            if target.exists() or target.is_symlink():
                shutil.move(target, source)
        raise


def _prune(root: Path, files: Iterable[Path]) -> None:
    """Remove the folders that `files` have left empty."""
    for path in files:
        for folder in path.relative_to(root).parents[:-1]:
            with suppress(OSError):
                (root / folder).rmdir()
