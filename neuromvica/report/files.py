"""Write single files. The same contents always give the same bytes."""

import json
from collections.abc import Collection, Iterable, Mapping, Set
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pandas as pd
from isal import igzip

BIDS_VERSION = "1.11.1"


def write_bytes(path: Path, parts: Iterable[Any]) -> None:
    """Write buffers in turn, compressed if the name ends in .gz. Its header has no date or name."""
    with _prepared(path).open("wb") as file:
        if path.suffix != ".gz":
            file.writelines(parts)
            return
        with igzip.IGzipFile("", "wb", 1, file, mtime=0) as packed:
            packed.writelines(parts)


def write_image(path: Path, image: Any) -> None:
    """Write a nibabel image."""
    write_bytes(path, [image.to_bytes()])


def write_table(path: Path, table: pd.DataFrame, digits: int = 9) -> None:
    """Write a BIDS table. Nine significant `digits` restore a float32 exactly."""
    write_text(path, _tabulated(table, digits, "\n"))


def write_matrix(path: Path, leading: pd.DataFrame, names: list[str], values: np.ndarray) -> None:
    """Write a BIDS table of some `leading` columns and then (rows, names) float32 `values`.

    orjson gives the shortest digits that restore each value, many times faster than pandas.
    """
    numbers = np.ascontiguousarray(values, np.float32)
    text = orjson.dumps(numbers, option=orjson.OPT_SERIALIZE_NUMPY).decode()[2:-2]
    rows = ["\t".join(names), *text.replace("null", "n/a").replace(",", "\t").split("]\t[")]
    starts = _tabulated(leading, 9, "\t\n").split("\t\n")[:-1]
    write_text(path, "".join(f"{a}\t{b}\n" for a, b in zip(starts, rows, strict=True)))


def _tabulated(table: pd.DataFrame, digits: int, end: str) -> str:
    return table.to_csv(
        sep="\t", na_rep="n/a", index=False, float_format=f"%.{digits}g", lineterminator=end
    )


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 with the same line ends on every platform."""
    _prepared(path).write_text(text, encoding="utf-8", newline="\n")


def write_json(path: Path, content: Any) -> None:
    """Write strict JSON, in which NaN and infinities become null."""
    write_text(path, json.dumps(as_json(content), indent=2, allow_nan=False) + "\n")


def as_json(content: Any) -> Any:
    """`content` as it reads back from `write_json`."""
    return json.loads(json.dumps(content, default=_plain), parse_constant=lambda _: None)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Path):
        return str(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Collection):
        return sorted(value, key=str) if isinstance(value, Set) else list(value)
    raise TypeError(f"A {type(value).__name__} cannot be written as JSON.")


def _prepared(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
