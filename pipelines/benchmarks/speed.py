"""Time neuromvica and its peers in turn on the same inputs, with each whole process's peak memory.

Simulated inputs are written to FOLDER, and dropped from the system's cache before each run. All
of them take 35 GB, and the largest run needs 35 GB more. The real recordings are used if
NEUROMVICA_DATA is set. It needs Linux.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
import warnings
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

from studies import study

HERE = Path(__file__).parent
FIT_ALONE = ["--permutations", "0", "--no-report"]
INFLATE = """
import concurrent.futures, pathlib, sys, isal.igzip
def inflate(path):
    with isal.igzip.open(path) as file:
        while file.read(1 << 20): pass
paths = pathlib.Path(sys.argv[1]).rglob("*bold.nii.gz")
list(concurrent.futures.ThreadPoolExecutor(2).map(inflate, paths))
"""
Cost = tuple[float, float]  # seconds and gigabytes


@dataclass(frozen=True)
class Bench:
    folder: Path
    repeats: int

    def run(
        self, title: str, *arguments: object, peer: Cost | None = None, repeats: int = 0
    ) -> Cost:
        """Print the median time and the peak memory of a Python process, and their ratios."""
        costs = [self._once([*map(str, arguments)]) for _ in range(repeats or self.repeats)]
        cost = median(seconds for seconds, _ in costs), max(size for _, size in costs)
        ratios = (
            f"  {cost[0] / peer[0]:5.2f} and {cost[1] / peer[1]:.2f} of the first" if peer else ""
        )
        print(f"{title:48}{cost[0]:8.2f} s {cost[1]:5.2f} GB{ratios}", flush=True)
        return cost

    def ours(self, title: str, name: str, subjects: int | None, *options: object, **more) -> Cost:
        """Analyse some of a study's subjects at 20 components."""
        root = study(self.folder, name)
        labels = ["--participant-label", *sorted(x.name for x in root.glob("sub-*"))[:subjects]]
        command = "-m", "neuromvica", root, self.folder / "out", "--n-components", 20, "--quiet"
        return self.run(title, *command, *options, *labels, **more)

    def _once(self, arguments: list[str]) -> Cost:
        shutil.rmtree(self.folder / "out", ignore_errors=True)
        os.sync()
        for root in (Path(x) for x in arguments if Path(x).parent == self.folder):
            for path in (path for path in root.rglob("*") if path.is_file()):
                with path.open("rb") as file:
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        # A child starts with its parent's peak memory, so a small process is put between them.
        watch = (
            "import os, sys; _, status, used = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], "
            "sys.argv[1:]), 0); print(used.ru_maxrss); sys.exit(status > 0)"
        )
        command = [sys.executable, "-S", "-c", watch, sys.executable, *arguments]
        started, done = time.perf_counter(), subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)
        return time.perf_counter() - started, int(done.stdout.split()[-1]) * 1024 / 1e9


def files(bench: Bench) -> None:
    root = study(bench.folder, "fmriprep")
    peer = bench.run("Peer pipeline", HERE / "peer_pipeline.py", root, bench.folder / "out")
    bench.run("Inflating alone", "-c", INFLATE, root, peer=peer)
    bench.ours("The fit alone", "fmriprep", None, *FIT_ALONE, peer=peer)
    bench.ours("With statistics and report", "fmriprep", None, peer=peer)
    work = "--work-dir", bench.folder / "work"
    shutil.rmtree(work[1], ignore_errors=True)
    bench.ours("Participant level", "fmriprep", None, "participant", *work, peer=peer, repeats=1)
    bench.ours(
        "The fit alone, from the work folder", "fmriprep", None, *FIT_ALONE, *work, peer=peer
    )
    shutil.rmtree(work[1])


def arrays(bench: Bench) -> None:
    from common import timed
    from peers import brainiak_srm, fast_srm, srm_multiviewica
    from recordings import FILMS, recording

    from neuromvica import MultiViewICA

    srms = brainiak_srm, partial(fast_srm, iterations=10)
    fits = [partial(srm_multiviewica, k=20, srm=srm) for srm in srms]
    fits += [MultiViewICA(20, mixing=mixing, verbose=False).fit for mixing in ("linear", "auto")]
    for name in FILMS if "NEUROMVICA_DATA" in os.environ else ():
        with warnings.catch_warnings(action="ignore"):
            rounds = [
                [timed(fit, recording(name))[1] for fit in fits] for _ in range(bench.repeats)
            ]
        *peers, linear, default = map(median, zip(*rounds, strict=True))
        ours = (f"{x:.2f} s, {min(peers) / x:.1f} times as fast" for x in (linear, default))
        print(
            f"{name}: peer {min(peers):.2f} s; linear {next(ours)}; default {next(ours)}",
            flush=True,
        )


def subjects(bench: Bench) -> None:
    for name, few in (("many", 10), ("parcels", 30)):
        for title, options in (("the fit alone", FIT_ALONE), ("everything", [])):
            first = bench.ours(f"{name}: {few} subjects, {title}", name, few, *options)
            bench.ours(
                f"{name}: {10 * few} subjects, {title}", name, None, *options, peer=first, repeats=1
            )


def kinds(bench: Bench) -> None:
    first = bench.ours("3 mm", "many", 10)
    bench.ours("3 mm, smoothed by 6 mm", "many", 10, "--smoothing-fwhm", 6, peer=first)
    model = shutil.copy(next(bench.folder.glob("out/group/*.safetensors")), bench.folder)
    many, new = study(bench.folder, "many"), [f"{number:03d}" for number in range(11, 21)]
    command = "-m", "neuromvica", "apply", model, many, bench.folder / "out", "--participant-label"
    bench.run("apply of that to 10 new subjects", *command, *new, peer=first)
    bench.ours("2 mm", "fine", 10, peer=first)
    bench.ours("91k CIFTI", "cifti", None, peer=first)
    bench.ours("3 mm, paired with EEG", "eeg", None, "--pair", "eeg", peer=first)
    bench.ours("3 mm, 6 subjects of 7,000 volumes", "long", None, peer=first, repeats=1)
    for name in ("many", "parcels"):
        bench.run(f"inspect {name}", "-m", "neuromvica", "inspect", study(bench.folder, name))


def large(bench: Bench) -> None:
    bench.ours("2 mm, 100 subjects, everything", "fine", None, repeats=1)


def start(bench: Bench) -> None:
    bench.run("neuromvica --help", "-m", "neuromvica", "--help")
    bench.run("import neuromvica", "-c", "import neuromvica")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (start, files, arrays, subjects, kinds, large)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--repeats", type=int, default=3)
    chosen = parser.parse_args()
    chosen.folder.mkdir(exist_ok=True)
    for name in chosen.only:
        parts[name](Bench(chosen.folder.absolute(), chosen.repeats))
