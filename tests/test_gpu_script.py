"""The GPU benchmark runs from a bare checkout."""

import subprocess
import sys
from pathlib import Path

BARE = """
import importlib.metadata, runpy, sys
from importlib.machinery import PathFinder

ABSENT = "bids cyclopts isal jinja2 matplotlib nibabel nilearn pandas rich safetensors".split()

def find_spec(name, *more, found=PathFinder.find_spec):
    return None if name in ABSENT else found(name, *more)

def version(name, found=importlib.metadata.version):
    assert name != "neuromvica", "the package need not be installed"
    return found(name)

PathFinder.find_spec, importlib.metadata.version = find_spec, version
runpy.run_path("pipelines/benchmarks/gpu.py", run_name="__main__")
"""


def test_it_needs_only_the_numerical_libraries_and_its_baseline_is_the_same_step():
    command = [sys.executable, "-c", BARE, "--device", "cpu", "--small"]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    lines = done.stdout.splitlines()
    assert lines[0].startswith("no GPU")
    assert [line[:4] for line in lines if "gradient" in line or "Target 3" in line] == ["pass"] * 4
    assert sum("Target 1" in line or "Target 2" in line for line in lines) == 3
