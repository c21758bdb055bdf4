"""Arrays in a file, written and read a part at a time. Named files are in the safetensors format.

That library's own writer needs all of a file's arrays in memory at once.
"""

import json
import math
import mmap
import os
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from threading import Lock
from typing import IO, Any

import numpy as np

from neuromvica.errors import InputError

_CODES = {"F64": "<f8", "I64": "<i8", "F32": "<f4", "I32": "<i4", "U8": "|u1", "BOOL": "|b1"}
_NAMES = {np.dtype(dtype): code for code, dtype in _CODES.items()}
_METADATA = "__metadata__"


@dataclass(frozen=True)
class InParts:
    """An array that is made a few rows at a time, as `parts` is iterated."""

    dtype: np.dtype
    shape: tuple[int, ...]
    parts: Iterable[np.ndarray]

    @classmethod
    def of(cls, array: "np.ndarray | Stored | InParts") -> "InParts":
        """Any array as one of these."""
        if isinstance(array, InParts):
            return array
        return cls(array.dtype, array.shape, map(np.asarray, [array]))

    @property
    def nbytes(self) -> int:
        """Its size in a file."""
        return math.prod(self.shape) * self.dtype.itemsize

    def buffers(self) -> Iterator[memoryview]:
        """The bytes of each part."""
        return (np.ravel(part).view(np.uint8).data for part in self.parts)


Arrays = Mapping[str, np.ndarray | InParts]


class Spool:
    """A file without a name, which the system removes however the process ends."""

    def __init__(self, folder: Path) -> None:
        self.file, self._size, self._lock = TemporaryFile(dir=folder), 0, Lock()  # noqa: SIM115
        self.owner = os.getpid()
        weakref.finalize(self, self.file.close)

    def append(self, array: InParts) -> "Stored":
        """Write an array. Several threads may do so at once."""
        with self._lock:
            start = position = self._size
            self._size += array.nbytes + -array.nbytes % 64
        for buffer in array.buffers():
            with self._lock:
                self.file.seek(position)
                position += self.file.write(buffer)
                self.file.flush()
        return Stored(self, start, array.dtype, array.shape)


@dataclass(frozen=True, eq=False)
class Stored:
    """An array at an `offset` of a file. Indexing it, or `np.asarray`, reads a copy."""

    file: Path | Spool
    offset: int
    dtype: np.dtype
    shape: tuple[int, ...]

    def __getitem__(self, index: Any) -> np.ndarray:
        size, before = math.prod(self.shape), self.offset % mmap.ALLOCATIONGRANULARITY
        if not size:
            return np.empty(self.shape, self.dtype)[index]
        # Mapped anew each time, as the pages of a lasting map would count as the process's memory.
        with self._opened() as file:
            length, start = before + size * self.dtype.itemsize, self.offset - before
            mapped = mmap.mmap(file.fileno(), length, access=mmap.ACCESS_READ, offset=start)
        part = np.frombuffer(mapped, self.dtype, size, before).reshape(self.shape)[index]
        return part if part.flags.writeable else part.copy()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[...], dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        if isinstance(self.file, Spool):  # no other process can find it
            return np.asarray, (self[...],)
        return Stored, (self.file, self.offset, self.dtype, self.shape)

    @contextmanager
    def _opened(self) -> Iterator[IO[bytes]]:
        if isinstance(self.file, Spool):
            yield self.file.file
            return
        if not self.file.exists():
            raise InputError(f"{self.file} has been deleted. Load the data again.")
        with self.file.open("rb") as file:
            yield file


def write_file(
    path: Path, arrays: Mapping[str, np.ndarray | Stored | InParts], metadata: Mapping[str, str]
) -> None:
    """Write a file whole, or leave any earlier one as it was."""
    # The widest types come first, so that every array is aligned.
    named = sorted(
        ((name, InParts.of(array)) for name, array in arrays.items()),
        key=lambda entry: -entry[1].dtype.itemsize,
    )
    header: dict[str, Any] = {_METADATA: dict(metadata)}
    end = 0
    for name, array in named:
        span = [end, end := end + array.nbytes]
        header[name] = {"dtype": _NAMES[array.dtype], "shape": array.shape, "data_offsets": span}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.urandom(8).hex()}")
    try:
        with draft.open("wb") as file:
            file.write(len(text).to_bytes(8, "little") + text)
            for _, array in named:
                file.writelines(array.buffers())
            file.flush()
            os.fsync(file.fileno())  # network file systems report a full disk only now
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def drafts(path: Path) -> Iterator[Path]:
    """What writers of a file have begun, or left behind when they were killed."""
    return path.parent.glob(f".{path.name}.*")


def open_file(path: Path) -> tuple[dict[str, Stored], dict[str, str]]:
    """A file's arrays, still unread, and its metadata. One that is not whole is a `ValueError`."""
    size = path.stat().st_size
    with path.open("rb") as file:
        start = 8 + int.from_bytes(file.read(8), "little")
        if start > min(size, 2**28):
            raise ValueError("it has no header")
        header = json.loads(file.read(start - 8))
    arrays, end = {}, 0
    try:
        metadata = header.pop(_METADATA, {})
        for name, entry in sorted(header.items(), key=lambda item: item[1]["data_offsets"]):
            dtype, shape = np.dtype(_CODES[entry["dtype"]]), tuple(entry["shape"])
            arrays[name] = Stored(path, start + end, dtype, shape)
            end += math.prod(shape) * dtype.itemsize
    except (AttributeError, LookupError, TypeError) as error:
        raise ValueError("its header lists no arrays") from error
    if start + end != size:
        raise ValueError(f"its header claims {start + end:,} bytes, and it has {size:,}")
    return arrays, metadata
