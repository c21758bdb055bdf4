"""Opening input files, with errors that name the file and the remedy."""

import gzip
import json
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from neuromvica.errors import InputError

MAX_TEXT_BYTES = 2**29


def listing(items: Iterable[object], most: int = 8) -> str:
    """Join items for a message, cutting a long list short."""
    words = [str(item) for item in items]
    rest = f" and {len(words) - most} more" if len(words) > most else ""
    return ", ".join(words[:most]) + rest


def content_size(path: Path) -> int:
    """Return a file's size in bytes, refusing one that is absent, unfetched or empty."""
    if path.is_symlink() and not path.exists():
        raise InputError(f"{path} is a link to content that is absent. Fetch it: `datalad get`.")
    if not path.is_file():
        raise InputError(f"{path} is not a file. Check the path.")
    if not (size := path.stat().st_size):
        raise InputError(f"{path} is empty (0 bytes). Copy or download it again.")
    return size


def stamp(path: Path) -> tuple[str, int, int, int]:
    """What changes when a file does. Tools can put back its modification time, but not `ctime`."""
    content_size(path)
    status = path.stat()
    return str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns


def is_part_of(folder: Path, dataset: Path) -> bool:
    """Whether a folder is inside a dataset, other than in one of its own under derivatives/."""
    place, source = folder.resolve(), dataset.resolve()
    return place.is_relative_to(source) and source / "derivatives" not in place.parents


def damaged(path: Path, cause: object) -> InputError:
    """The error for a file that cannot be read to its end."""
    return InputError(f"{path} is truncated or unreadable ({cause}). Copy or download it again.")


def copy_rows(values: np.ndarray, out: np.ndarray, rows: np.ndarray) -> None:
    """Write row i of `values` to ``out[rows[i]]``, unless that is -1, less the first row kept.

    Subtracting at the file's own precision keeps a large mean from using up float32's digits.
    """
    (kept,) = np.nonzero(rows >= 0)
    baseline = values[kept[0]].astype(np.result_type(values, np.float32))
    # Stretches of rows that follow each other on both sides are slices, which need no copy.
    breaks = np.flatnonzero((np.diff(kept) != 1) | (np.diff(rows[kept]) != 1)) + 1
    with np.errstate(invalid="ignore"):
        for part in np.split(kept, breaks):
            target = out[rows[part[0]] :][: len(part)]
            np.subtract(values[part[0] :][: len(part)], baseline, out=target)


def read_text(path: Path) -> str:
    """Return a UTF-8 file's text, inflated if its name ends in .gz, with plain line feeds."""
    size, text = content_size(path), ""
    try:
        if size <= MAX_TEXT_BYTES:
            with (gzip.open if path.suffix == ".gz" else open)(
                path, "rt", encoding="utf-8-sig"
            ) as f:
                text = f.read(MAX_TEXT_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is not a whole gzip file ({error}). Copy it again.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text ({error}). Save it as UTF-8.") from error
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error}). Check its permissions.") from error
    if max(size, len(text)) > MAX_TEXT_BYTES:
        raise InputError(
            f"{path} is too large: the limit for a text file is {MAX_TEXT_BYTES // 2**20} MiB. "
            "Check that it is the right file."
        )
    return text


def read_json(path: Path) -> dict[str, Any]:
    """Return the object that a JSON file holds."""
    try:
        content = json.loads(read_text(path))
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON ({error}). Correct it.") from error
    if not isinstance(content, dict):
        raise InputError(f'{path} holds no JSON object. Write it as {{"key": value, ...}}.')
    return content
