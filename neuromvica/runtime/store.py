"""Arrays that are kept out of memory, each set under a key made of all that decides its values."""

import hashlib
import json
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from neuromvica.errors import InputError
from neuromvica.runtime.arrayfile import (
    Arrays,
    InParts,
    Spool,
    Stored,
    drafts,
    open_file,
    write_file,
)
from neuromvica.runtime.resources import require_disk

REVISION = 1  # raise it with any change to what is stored, or to how that is computed
_IN_MEMORY = 2**26  # bytes that a `Scratch` holds before it uses the disk
_scratch_folder: ContextVar[Path | None] = ContextVar("scratch_folder", default=None)

Kept = np.ndarray | Stored
Entry = Mapping[str, Kept]


def make_key(owner: str, *parts: Any) -> str:
    """The key of what some arrays, numbers, strings and nested lists of them decide.

    `owner`, such as a subject, names the folder of the entry.
    """
    digest = hashlib.sha256()

    def add(part: Any) -> None:
        if isinstance(part, np.ndarray):
            digest.update(f"{part.dtype}{part.shape}".encode() + part.tobytes())
        elif isinstance(part, list | tuple):
            digest.update(f"[{len(part)}]".encode())
            for item in part:
                add(item)
        else:
            digest.update(f"<{part!r}>".encode())

    add([REVISION, parts])
    return f"{owner}/{digest.hexdigest()[:32]}"


def as_bytes(content: Any) -> np.ndarray:
    """JSON values as an array, to be part of an entry."""
    return np.frombuffer(json.dumps(content).encode(), np.uint8)


def from_bytes(array: Kept) -> Any:
    """The reverse of `as_bytes`."""
    return json.loads(np.asarray(array).tobytes())


class Store:
    """Entries of named arrays. `shared` says whether other processes can use them too."""

    shared = False

    def recall(self, key: str) -> Entry | None:
        """The entry, if there is one."""
        raise NotImplementedError

    def write(self, key: str, arrays: Arrays) -> Entry:
        """Add an entry."""
        raise NotImplementedError

    def require(self, size: int, what: str) -> None:
        """Raise an `InputError` unless there is room for `size` more bytes."""
        raise NotImplementedError

    def remember(self, key: str, make: Callable[[], Arrays]) -> Entry:
        """The entry, which is made if there is none."""
        return self.recall(key) or self.write(key, make())


class Scratch(Store):
    """A store that ends with its last array. Beyond a little, it is in the temporary folder."""

    def __init__(self, share: float = 1) -> None:
        """`share` scales how much it holds in memory."""
        self._entries: dict[str, Entry] = {}
        self._room, self._lock = share * _IN_MEMORY, Lock()
        self._spool: Spool | None = None
        self._folder = _scratch_folder.get() or Path(tempfile.gettempdir())

    def __reduce__(self) -> tuple[Any, ...]:
        return Scratch, ()

    def keep(self, array: np.ndarray | InParts) -> Kept:
        """Take an array that needs no key."""
        try:
            with self._lock:
                self._room -= array.nbytes
                # A forked process may read its parent's file, but must write to one of its own.
                if self._room < 0 and not (self._spool and self._spool.owner == os.getpid()):
                    self._folder.mkdir(parents=True, exist_ok=True)
                    self._spool = Spool(self._folder)
                spool = self._spool
            if spool is not None:
                return spool.append(InParts.of(array))
        except OSError as error:
            raise _unwritable(self._folder, error, _ELSEWHERE) from error
        return np.concatenate([*array.parts]) if isinstance(array, InParts) else array

    def recall(self, key: str) -> Entry | None:
        return self._entries.get(key)

    def write(self, key: str, arrays: Arrays) -> Entry:
        self._entries[key] = {name: self.keep(array) for name, array in arrays.items()}
        return self._entries[key]

    def require(self, size: int, what: str) -> None:
        if size > max(self._room, 0):
            require_disk(self._folder, size, what, _ELSEWHERE)


@contextmanager
def scratch_in(folder: Path | None) -> Iterator[None]:
    """Have each new `Scratch` use a folder in place of the temporary one."""
    token = _scratch_folder.set(folder)
    try:
        yield
    finally:
        _scratch_folder.reset(token)


class Folder(Store):
    """A work folder. Entries appear whole and never change, so many jobs can share it."""

    shared = True

    def __init__(self, root: Path) -> None:
        self.root = root

    def recall(self, key: str) -> Entry | None:
        try:
            return open_file(self._path(key))[0]
        except (FileNotFoundError, ValueError):  # a damaged entry is made again
            return None

    def write(self, key: str, arrays: Arrays) -> Entry:
        path = self._path(key)
        try:
            self._mark()
            with suppress(FileNotFoundError):  # another job was first, and removed this draft
                write_file(path, arrays, {})
            entry = open_file(path)[0]
            for draft in drafts(path):
                draft.unlink(missing_ok=True)
        except OSError as error:
            raise _unwritable(self.root, error, _MORE_ROOM) from error
        return entry

    def require(self, size: int, what: str) -> None:
        require_disk(self.root, size, what, _MORE_ROOM)

    def _path(self, key: str) -> Path:
        return self.root / "neuromvica-cache" / f"{key}.safetensors"

    def _mark(self) -> None:
        """Keep subjects' data out of git and DataLad, wherever the folder is."""
        ignore = self._path("any").with_name(".gitignore")
        if not ignore.exists():
            ignore.parent.mkdir(parents=True, exist_ok=True)
            ignore.write_text("*\n")


_ELSEWHERE = "Free some space there, or set TMPDIR or work_dir= (--work-dir) to a larger disk."
_MORE_ROOM = (
    "Free some space there and run the same command, which goes on from where it was, or choose "
    "another work_dir= (--work-dir)."
)


def _unwritable(folder: Path, error: OSError, remedy: str) -> InputError:
    return InputError(f"Cannot write in {folder} ({error.strerror}). {remedy}")
