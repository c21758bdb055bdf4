"""Checks on real recordings, in the folder that NEUROMVICA_DATA names."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from neuromvica.bids import load_bids
from neuromvica.bids.confounds import read_confounds
from neuromvica.errors import InputError

DATA = Path(os.environ.get("NEUROMVICA_DATA", ""))
pytestmark = pytest.mark.skipif(not os.environ.get("NEUROMVICA_DATA"), reason="no NEUROMVICA_DATA")


@pytest.mark.parametrize(
    ("folder", "task", "shape", "tr"),
    [
        ("song", "sitcomep1", (26, 1486, 200), 1),
        ("song", "documentary", (27, 1281, 200), 1),
        ("song", "rest1", (27, 600, 200), 1),
        ("partly-cloudy", None, (30, 380, 268), 0.8),
        ("sherlock-pmc", None, (17, 946, 481), 1.5),
    ],
)
def test_recordings_load_without_a_false_alarm(folder, task, shape, tr):
    views = load_bids(DATA / folder, task=task, confounds="none")
    assert (np.shape(views.arrays), views.tr) == (shape, tr)
    image = views.to_image(np.arange(1, shape[2] + 1))
    assert len(np.unique(image.dataobj)) == shape[2] + 1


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
        values, steady = read_confounds(path, "default", len(rows))
        assert values.shape[1] == 8 + header.lower().count("cosine")
        assert (~steady).sum() == header.lower().count("steady")
