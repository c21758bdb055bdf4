"""Run a page's `python` and `sh` blocks in turn, in one process: run_examples.py PAGE FOLDER.

A block that follows a line such as <!-- not run: needs a GPU --> is left out, as are benchmarks.
"""

import contextlib
import re
import runpy
import shlex
import shutil
import sys
from glob import glob
from pathlib import Path
from unittest.mock import patch

from neuromvica.cli import main

ROOT = Path(__file__).resolve().parents[1]
BLOCK = re.compile(r"(<!-- not run: .+ -->\n+)?^```(\w*)\n((?s:.*?))^```$", re.M)


def run_page(page: Path, folder: Path) -> None:
    """Run the blocks in a new `folder` that has the examples, and a stand-in for a user's study."""
    blocks, names = BLOCK.findall(page.read_text("utf-8")), {}
    shutil.copytree(ROOT / "bids_examples", folder / "bids_examples")
    for place in ("study", "study/derivatives/fmriprep"):
        shutil.copytree(ROOT / "bids_examples/parcels", folder / place)
    with contextlib.chdir(folder):
        for skipped, language, code in blocks:
            if skipped or "pipelines/benchmarks/" in code:
                continue
            if language == "python":
                exec(compile(code, page.name, "exec"), names)
            elif language == "sh":
                for line in code.replace("\\\n", " ").splitlines():
                    words = shlex.split(line, comments=True)
                    run_command(*(x for word in words for x in glob(word) or [word]))  # noqa: PTH207


def run_command(program: str, *arguments: str) -> None:
    """Run neuromvica, or one of the project's scripts, without waiting for torch to load again."""
    status = f"{program} cannot be run here. Mark its block as not run."
    if program == "neuromvica":
        status = main(arguments)
    elif program == "python":
        script, status = ROOT / arguments[0], 0
        with patch.multiple(sys, argv=[*arguments], path=[str(script.parent), *sys.path]):
            try:
                runpy.run_path(str(script), run_name="__main__")
            except SystemExit as end:
                status = end.code
    if status:
        raise RuntimeError(f"{shlex.join([program, *arguments])} failed: {status}")


if __name__ == "__main__":
    run_page(*map(Path, sys.argv[1:]))
