"""Checks on real recordings, in the folder that NEUROMVICA_DATA names."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from neuromvica.bids import load_bids
from neuromvica.bids.confounds import read_confounds
from neuromvica.bids.offsets import FALSE_ALARM_RATE, clear_offsets, coarsen, neighbourhoods
from neuromvica.errors import InputError

DATA = Path(os.environ.get("NEUROMVICA_DATA", ""))
pytestmark = pytest.mark.skipif(not os.environ.get("NEUROMVICA_DATA"), reason="no NEUROMVICA_DATA")


def caught(views, shift):
    """How many subjects, each shifted in turn, show a clear offset of over two volumes."""
    groups = neighbourhoods(views.spaces[0].layout)
    signals = np.array([coarsen(array, groups) for array in views])
    total, rate = signals.sum(axis=0), FALSE_ALARM_RATE / len(views)
    pairs = ([np.roll(own, shift, axis=0)[4:-4], (total - own)[4:-4]] for own in signals)
    return sum(abs(clear_offsets(pair, rate)[0]) > 2 for pair in pairs)


@pytest.mark.parametrize(
    ("folder", "task", "shape", "tr", "hits"),
    [
        ("song", "sitcomep1", (26, 1486, 200), 1, [46, 52]),
        ("song", "documentary", (27, 1281, 200), 1, [48, 54]),
        ("song", "rest1", (27, 600, 200), 1, [0, 0]),
        ("partly-cloudy", None, (30, 380, 268), 0.8, [46, 59]),
        ("sherlock-pmc", None, (17, 946, 481), 1.5, [32, 34]),
    ],
)
def test_recordings_load_and_only_planted_offsets_are_found(folder, task, shape, tr, hits):
    views = load_bids(DATA / folder, task=task, confounds="none")
    assert (np.shape(views.arrays), views.tr) == (shape, tr)
    image = views.to_image(np.arange(1, shape[2] + 1))
    assert len(np.unique(image.dataobj)) == shape[2] + 1
    assert [caught(views, size) + caught(views, -size) for size in (3, 4)] == pytest.approx(
        hits, rel=0.03
    )


def test_a_subject_who_starts_four_volumes_in_is_caught(tmp_path):
    root = shutil.copytree(DATA / "partly-cloudy", tmp_path / "copy", copy_function=shutil.copyfile)
    for path in root.glob("sub-*/func/*.tsv"):
        header, *rows = path.read_text().splitlines(keepends=True)
        path.write_text("".join([header, *(rows[4:] if "sub-07" in path.name else rows[:-4])]))
    with pytest.raises(InputError, match=r"others: sub-07 is 4 volume\(s\) \(3.2 s\) early"):
        load_bids(root)


def test_every_generation_of_confounds_is_read():
    paths = [
        p for p in DATA.glob("layouts/**/*desc-confounds_*.tsv") if p.exists() and p.stat().st_size
    ]
    assert len(paths) >= 6
    for path in paths:
        header, *rows = path.read_text().splitlines()
        values, steady = read_confounds(path, "default", len(rows), None)
        assert values.shape[1] == 8 + header.lower().count("cosine")
        assert (~steady).sum() == header.lower().count("steady")
