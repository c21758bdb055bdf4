"""Write single files. The same contents always give the same bytes."""

import json
from collections.abc import Collection, Mapping, Set
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from isal import igzip

BIDS_VERSION = "1.11.1"


def write_image(path: Path, image: Any) -> None:
    """Write a nibabel image. A gzip header gets no date or name."""
    if path.suffix != ".gz":
        _prepared(path).write_bytes(image.to_bytes())
        return
    with _prepared(path).open("wb") as raw, igzip.IGzipFile("", "wb", 1, raw, mtime=0) as packed:
        packed.write(image.to_bytes())


def write_table(path: Path, table: pd.DataFrame, digits: int = 9) -> None:
    """Write a BIDS table. Nine significant `digits` restore a float32 exactly."""
    table.to_csv(
        _prepared(path),
        sep="\t",
        na_rep="n/a",
        index=False,
        float_format=f"%.{digits}g",
        lineterminator="\n",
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
