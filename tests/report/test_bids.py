"""One folder of results from three datasets, as other tools and the standard see it."""

import json
import re
import subprocess
import sysconfig
from pathlib import Path
from urllib.parse import unquote, urlparse

import nibabel as nib
import pandas as pd
import pytest
from bids import BIDSLayout

from neuromvica import analyze, apply_model
from neuromvica.simulate import simulate_dataset

EXAMPLES = Path(__file__).parents[2] / "bids_examples"
QUICK = {"n_components": 2, "mixing": "linear", "permutations": 40, "report": False}
ORDER = ["sub", "ses", "task", "hemi", "space", "recording", "seg", "res", "den", "desc", "stat"]
pytestmark = pytest.mark.filterwarnings("ignore::neuromvica.errors.FitWarning")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root, study = tmp_path_factory.mktemp("results"), tmp_path_factory.mktemp("a study")
    simulate_dataset(study, subjects=6, volumes=80, sources=2, voxel_size=16, pair="stim")
    for path in study.glob("sub-*/func/*space-*"):
        path.rename(path.with_name(path.name.replace("_desc", "_res-16_desc")))
    brain = nib.load(next(study.glob("sub-01/func/*mask.nii.gz")))
    brain.slicer[:, :, 4:5].to_filename(mask := tmp_path_factory.mktemp("masks") / "slice.nii.gz")
    analyze(study, root, annotations="all", mask=mask, **QUICK)
    analyze(EXAMPLES / "eeg", root, pair="eeg", **QUICK)
    first = analyze(EXAMPLES / "parcels", root, **QUICK)
    apply_model(first.group_files["model"], EXAMPLES / "parcels", root, output_label="Applied")
    return root


def sidecar(path):
    return json.loads(path.with_name(path.name.partition(".")[0] + ".json").read_text())


def test_the_validator_finds_no_error(root):
    validator = Path(sysconfig.get_path("scripts"), "bids-validator-deno")
    done = subprocess.run([validator, root, "--format", "json"], capture_output=True, check=True)
    assert {issue["severity"] for issue in json.loads(done.stdout)["issues"]["issues"]} <= {
        "warning"
    }


def test_names_have_entities_in_order_and_belong_to_one_record(root):
    records = [json.loads(path.read_text()) for path in root.glob("group/*decomposition.json")]
    listed = sorted(root / name for record in records for name in record["Files"])
    assert len(records) == 4 and listed == sorted(root.rglob("*desc-*"))
    for path in listed:
        assert re.fullmatch(r"([a-z]+-[A-Za-z0-9+]+_)+[a-z]+\.[a-z.]+", path.name)
        keys = re.findall("([a-z]+)-", path.name)
        assert keys == [key for key in ORDER if key in keys]


def test_every_column_is_described(root):
    for path in root.rglob("*.tsv"):
        described = sidecar(path)
        columns = pd.read_csv(path, sep="\t")
        assert [name for name in columns if name not in described] == [], path.name
    assert sidecar(next(root.glob("group/*timeseries.tsv")))["time"]["Units"] == "s"


def test_images_say_what_they_hold_and_where(root):
    intents = {"stat-t": "t test", "stat-p": "p value", "coverage": "dimensionless"}
    for path in root.rglob("*.nii.gz"):
        header, described = nib.load(path).header, sidecar(path)
        intent = next((name for key, name in intents.items() if key in path.name), "estimate")
        assert (header.get_intent()[0], header["sform_code"]) == (intent, 4)
        assert len(described["MapNames"]) == (*header.get_data_shape(), 1)[3]
        assert described["SpatialReference"].endswith(".nii.gz") and described["Units"]
        assert described.get("Resolution") == ("16 x 16 x 16 mm" if "res-" in path.name else None)


def test_sources_resolve_through_the_dataset_links(root):
    links = json.loads((root / "dataset_description.json").read_text())["DatasetLinks"]
    endings = set()
    for path in [*root.rglob("*.tsv"), *root.rglob("*.nii.gz")]:
        sources = sidecar(path)["Sources"]
        subjects = {*re.findall(r"sub-\d+", " ".join(sources))}
        assert subjects == {path.name[:6]} if path.name[:3] == "sub" else len(subjects) > 2
        for _, name, inside in (uri.split(":") for uri in sources):
            assert Path(unquote(f"{urlparse(links[name]).path}/{inside}")).is_file()
            endings.add(Path(inside).suffix)
    assert endings == {".gz", ".tsv", ".vhdr", ".safetensors"}


def test_pybids_finds_the_maps_and_nilearn_plots_them(root):
    from nilearn import image, plotting

    layout = BIDSLayout(root, validate=False, is_derivative=True)
    (own,) = layout.get(subject="02", res="16", suffix="components", extension=".nii.gz")
    assert own.get_metadata()["MapNames"] == ["mvica_00", "mvica_01"]
    assert layout.get_subjects() == [f"0{number}" for number in range(1, 7)]
    assert len(layout.get(suffix="metrics", extension=".tsv")) == 3
    first = image.index_img(own.path, 0)
    display = plotting.plot_stat_map(first, None, [0], display_mode="z", colorbar=False)
    assert display.axes[0].ax.images
    display.close()
