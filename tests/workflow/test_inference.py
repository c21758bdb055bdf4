"""The statistics, through the command."""

import json
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from neuromvica import analyze
from neuromvica.cli import main
from neuromvica.metrics import match_components

EXAMPLES = Path(__file__).parents[2] / "bids_examples"


def run(root, out, line):
    assert main([str(root), str(out), "--mixing", "linear", *line.split()]) == 0
    tables = {path.stem.split("_")[-1]: path for path in out.glob("group/*mvica_*.tsv")}
    return {kind: pd.read_csv(path, sep="\t") for kind, path in tables.items()}


def test_every_test_reaches_its_table(tasks, tmp_path, capsys):
    line = "--task film --annotations cuts --lags -4:10 --replicate story --negative-control rest"
    tables = run(tasks[0], tmp_path, line)
    metrics, printed = tables["metrics"], capsys.readouterr()
    assert metrics.component.tolist() == list(tables["timeseries"])[2:] and len(metrics) == 3
    assert metrics.replicated.all() and (metrics.verdict == "stable").all()
    assert sorted(metrics.replication_component) == tables["replication"].component.tolist()
    assert len(tables["control"]) == 3 and not tables["control"].significant.any()
    assert (tables["order"].z > 4).sum() == 3

    column = match_components(tasks[1]["film"], tables["timeseries"].filter(like="mvica"))[0][0]
    (row,) = tables["annotations"].query("significant").itertuples()
    assert (row.component, row.regressor, row.lag) == (f"mvica_0{column}", "cuts", 4)
    assert tables["subjects"].query("shares_nothing").subject.tolist() == ["sub-9"]
    assert "share nothing with the others on held-out time: sub-9" in printed.err
    assert "3 of 3 are significantly shared" in printed.out and "follows cuts by 4 s" in printed.out
    record = json.loads(next(tmp_path.glob("group/*_decomposition.json")).read_text())
    assert (record["Control"]["significant"], record["Statistics"]["permutations"]) == (0, 1000)


def test_rest_and_a_control_that_is_none_are_called_out(tasks, tmp_path, capsys):
    line = "--task rest --n-components 3 --replicate film --negative-control story"
    metrics = run(tasks[0], tmp_path, line)["metrics"]
    assert len(metrics) == 3 and not (metrics.significant | metrics.replicated).any()
    said = capsys.readouterr().err
    assert "No component is significantly shared" in said and "story, has 3 significant" in said


def test_nothing_found_leaves_empty_tables_with_every_option(tasks, tmp_path):
    events = tmp_path / "events.tsv"
    events.write_text("onset\tduration\n10\t30\n")
    tables = run(tasks[0], tmp_path / "out", f"--task rest --replicate film --annotations {events}")
    assert tables["metrics"].empty and tables["annotations"].empty and len(tables["order"])


def test_no_permutations_leave_the_fit_alone(tasks, tmp_path, capsys):
    run(tasks[0], tmp_path, "--task story --permutations 20")
    tables = run(tasks[0], tmp_path, "--task story --permutations 0 --overwrite")
    assert set(tables) == {"components", "timeseries"}
    assert "No statistics were computed" in capsys.readouterr().out


@pytest.mark.filterwarnings("ignore::neuromvica.errors.FitWarning")
def test_the_statistical_images_agree_and_p_is_one_outside_the_brain(tmp_path):
    found = analyze(EXAMPLES / "parcels", tmp_path, n_components=2, mixing="linear")
    images = {kind: nib.load(found.group_files[kind]) for kind in ("maps", "t", "p", "thresholded")}
    maps, t, p, thresholded = (image.get_fdata() for image in images.values())
    assert (p <= 0.05).any() and (p[maps == 0] == 1).all()
    np.testing.assert_array_equal(thresholded, np.where(p <= 0.05, maps, 0))
    assert abs(t[p <= 0.05]).min() > abs(t[p > 0.05]).max()
    assert images["t"].header.get_intent()[:2] == ("t test", (20,))
    assert images["p"].header.get_intent()[0] == "p value"
