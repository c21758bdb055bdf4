"""The demo's scores fall when the results are wrong. The tutorial's test runs the demo itself."""

import numpy as np
import pandas as pd
import pytest

from neuromvica.demo import measure_recovery
from neuromvica.report.files import write_image, write_table
from neuromvica.report.names import component_names
from neuromvica.simulate import simulate_brain
from neuromvica.simulate.anatomy import to_image


@pytest.fixture(scope="module")
def truth():
    return simulate_brain(subjects=2, sources=3, voxel_size=14).truth


def score(folder, truth, series, maps):
    files = {"maps": folder / "maps.nii.gz", "timeseries": folder / "series.tsv"}
    write_image(files["maps"], to_image(truth.layout, maps))
    write_table(files["timeseries"], pd.DataFrame(series, columns=component_names(len(maps))))
    rows = measure_recovery(truth, files)
    return [r.component for r in rows], np.array([(r.time_course, r.spatial_map) for r in rows])


def test_order_and_sign_are_forgiven_and_a_missing_source_is_not(tmp_path, truth):
    matched, scores = score(tmp_path, truth, -truth.sources[:, [2, 0]], -truth.group_maps[[2, 0]])
    assert matched == ["mvica_01", None, "mvica_00"]
    np.testing.assert_allclose(scores, [[1, 1], [0, 0], [1, 1]], atol=1e-5)


def test_maps_must_go_with_their_time_courses(tmp_path, truth):
    maps = truth.group_maps[[1, 0, 2]] * np.float32([[1], [1], [-1]])
    _, scores = score(tmp_path, truth, truth.sources, maps)
    assert scores[0, 1] < 0.1 and scores[2, 1] == pytest.approx(-1)


def test_no_components_score_zero(truth):
    assert [row.time_course for row in measure_recovery(truth, {})] == [0, 0, 0]
