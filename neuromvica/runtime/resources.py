"""Free memory and disk, checked before the work that needs them."""

import ctypes
import os
import platform
import re
import shutil
from contextlib import suppress
from pathlib import Path

from neuromvica.errors import InputError

_GROUPS = Path("/sys/fs/cgroup")


def free_memory() -> float:
    """The bytes that the machine, container or cluster job has to give, or infinity if unknown."""
    limits = [float("inf")]
    if hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    limits += [1024 * int(size) for size in _find(r"MemAvailable:\s*(\d+)", Path("/proc/meminfo"))]
    for own in _find(r"(?m)^\d+:(?:memory)?:/(.*)", Path("/proc/self/cgroup")):
        for group in (Path(own), *Path(own).parents):
            for file in (group / "memory.max", "memory" / group / "memory.limit_in_bytes"):
                limits += map(int, _find(r"\d+", _GROUPS / file))
    return min(limits)


def release_memory() -> None:
    """glibc keeps what each thread has freed for that thread, so the stages' peaks would add up."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def require_memory(size: float, what: str, remedy: str) -> None:
    """Raise an `InputError` unless `size` bytes of memory are free."""
    if size > (free := free_memory()):
        raise InputError(
            f"{what} would take {_gb(size)} of memory, and {_gb(free)} is free. {remedy}"
        )


def require_disk(folder: Path, size: float, what: str, remedy: str) -> None:
    """Raise an `InputError` unless `size` bytes fit in a folder, which need not exist yet."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if size > (free := shutil.disk_usage(nearest).free):
        raise InputError(
            f"{what} would take {_gb(size)} in {folder}, and {_gb(free)} is free. {remedy}"
        )


def _find(pattern: str, path: Path) -> list[str]:
    with suppress(OSError):
        return re.findall(pattern, path.read_text())
    return []


def _gb(size: float) -> str:
    return f"{size / 1e9:.3g} GB"
