"""Tab-separated tables, read strictly enough that no row can slip."""

import csv
import io
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from neuromvica.errors import InputError
from neuromvica.spaces.files import listing, read_text

MISSING = ("", "n/a", "N/A", "NA", "nan", "NaN", "NAN")


@dataclass(frozen=True)
class Table:
    """A table's column names and its unparsed rows, keyed by line number."""

    path: Path
    names: list[str]
    rows: dict[int, str]

    def __len__(self) -> int:
        return len(self.rows)

    def find(self, name: str) -> str | None:
        """Return the table's spelling of a column name, whatever its letter case."""
        if name in self.names:
            return name
        return next((own for own in self.names if own.casefold() == name.casefold()), None)

    def strings(self, name: str) -> list[str]:
        """Return a column's cells, with "" for a missing value."""
        (position,) = self._positions([name])
        cells = (_cells(row)[position] for row in self.rows.values())
        return ["" if cell in MISSING else cell for cell in cells]

    def spellings(self, name: str) -> list[str]:
        """Return a column's cells, each in the commonest letter case that it has there."""
        cells = self.strings(name)
        usual = {cell.casefold(): cell for cell, _ in reversed(Counter(cells).most_common())}
        return [usual[cell.casefold()] for cell in cells]

    def numbers(self, names: Sequence[str]) -> np.ndarray:
        """Return (rows, columns) float64 values, with NaN for a missing one."""
        positions = self._positions(names)
        if not (positions and self.rows):
            return np.empty((len(self), len(positions)))
        try:
            frame = pd.read_csv(
                io.BytesIO("\n".join(self.rows.values()).encode()),
                sep="\t",
                header=None,
                usecols=positions,
                dtype=np.float64,
                na_values=MISSING,
                keep_default_na=False,
                skipinitialspace=True,
                low_memory=False,
            )
        except ValueError as error:
            raise InputError(
                f"{self.path}: {self._first_non_number(names) or error}. Write numbers with a "
                "decimal point and nothing else, and n/a for a missing value."
            ) from error
        return frame.to_numpy()[:, frame.columns.get_indexer(pd.Index(positions))]

    def _positions(self, names: Sequence[str]) -> list[int]:
        known = {name: position for position, name in enumerate(self.names)}
        try:
            return [known[name if name in known else self.find(name) or name] for name in names]
        except KeyError as error:
            raise InputError(
                f"{self.path} has no column {error}; it has {listing(self.names)}. "
                "Add the column, or correct the header."
            ) from None

    def _first_non_number(self, names: Sequence[str]) -> str | None:
        positions = self._positions(names)
        for line, row in self.rows.items():
            cells = np.array(_cells(row), dtype=object)[positions]
            unread = pd.isna(pd.to_numeric(cells, errors="coerce")) & ~np.isin(cells, MISSING)
            for at in np.flatnonzero(unread).tolist():
                return f"line {line} has {cells[at]!r} in column {names[at]!r}, not a number"
        return None


def read_table(path: Path, *, timed: bool, names: list[str] | None = None) -> Table:
    """Read a tab-separated file with a header row.

    Parameters
    ----------
    path
        The file.
    timed
        Whether a row's position is its time. An empty row between others is then refused, since
        it could be either a lost sample or a stray line. Otherwise it is skipped.
    names
        The columns of a file that has no header row. A first row that repeats them is skipped.
    """
    rows = {n: row for n, row in enumerate(read_text(path).split("\n"), start=1) if row.strip()}
    if not rows:
        raise InputError(f"{path} holds only blank lines. Copy or write it again.")
    first, last = min(rows), max(rows)
    if names is None:
        names = _header(path, first, rows.pop(first))
    elif _cells(rows[first]) == names:
        del rows[first]
    else:
        first = 0
    _check_widths(path, len(names), rows)
    if timed and len(rows) < last - first:
        raise InputError(
            f"{path}: line {min(set(range(first + 1, last)) - set(rows))} is empty, so the time "
            "of later rows is unknown. Delete the line, or fill it with n/a if a volume was lost."
        )
    return Table(path, names, rows)


def _cells(row: str) -> list[str]:
    cells = next(csv.reader([row], delimiter="\t")) if '"' in row else row.split("\t")
    return [cell.strip() for cell in cells]


def _header(path: Path, line: int, row: str) -> list[str]:
    if "\0" in row:
        raise InputError(f"{path} is not UTF-8 text (it holds null bytes). Save it as UTF-8.")
    names = _cells(row)
    if not any(names[1:]) and (len(names) > 1 or any(mark in names[0] for mark in ",;| ")):
        raise InputError(
            f"{path}: line {line} ({row[:40]!r}) has no tabs between names. The first line must "
            "name the columns, with no title above it, and the separator must be a tab."
        )
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise InputError(
            f"{path}: line {line} repeats {listing(repeated)}. "
            "The first line must give each column a name of its own."
        )
    return names


def _check_widths(path: Path, width: int, rows: dict[int, str]) -> None:
    for line, row in rows.items():
        found = len(_cells(row)) if '"' in row else row.count("\t") + 1
        if found != width:
            raise InputError(
                f"{path}: line {line} has {found} tab-separated cell(s), but there are {width} "
                f"columns. Give every row one cell per column, and remove any title or note."
            )
