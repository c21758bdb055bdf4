"""What the benchmarks have in common: options, seeds in parallel, tables and figures."""

import argparse
import platform
import time
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from neuromvica.metrics import mcc

HELD_OUT = 4000
FIGURES = Path(__file__).parents[2] / "docs" / "figures"


def options(description: str | None, seeds: int = 5) -> argparse.Namespace:
    """Parse the command line, and print what the figures will have been measured on."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--seeds", type=int, default=seeds)
    parser.add_argument("--jobs", type=int, default=1, help="fits at a time, on one thread each")
    parser.add_argument("--only", default="", help="run the cases whose name has this text")
    print(f"{platform.machine()}, Python {platform.python_version()}, torch {torch.__version__}")
    return parser.parse_args()


def measure(
    trial: Callable[[Any, int], dict[str, Any]], cases: Iterable[Any], chosen: argparse.Namespace
) -> pd.DataFrame:
    """Run `trial(case, seed)` for every case and seed, and return one row for each."""

    def row(case: Any, seed: int) -> dict[str, Any]:
        torch.set_num_threads(1)
        with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
            return {"case": case, "seed": seed, **trial(case, seed)}

    cases = [case for case in cases if chosen.only in str(case)]
    jobs = (delayed(row)(case, seed) for case in cases for seed in range(chosen.seeds))
    return pd.DataFrame(Parallel(chosen.jobs)(jobs))


def show(rows: pd.DataFrame, **columns: tuple[str, str]) -> pd.DataFrame:
    """Print and return each case's (column, statistic) summaries."""
    table = rows.groupby("case", sort=False).agg(**columns)
    print(table.to_string(float_format="{:.4g}".format))
    return table


def timed(work: Callable[..., Any], *arguments: Any, **keywords: Any) -> tuple[Any, float]:
    """The result of a call, and the seconds that it took."""
    started = time.perf_counter()
    return work(*arguments, **keywords), time.perf_counter() - started


def worst_view(truth: np.ndarray, components: np.ndarray) -> float:
    """The lowest MCC of any view, each against its own corrupted sources."""
    return min(mcc(z, y) for z, y in zip(truth, components, strict=False))


def band(axes: Any, x: pd.Series, values: pd.Series, label: str, **style: Any) -> None:
    """Draw the median over seeds, and shade down to the worst."""
    grouped = values.groupby(x)
    (line,) = axes.plot(grouped.median(), marker="o", markersize=3, label=label, **style)
    low = grouped.min()
    axes.fill_between(low.index, low, grouped.median(), color=line.get_color(), alpha=0.2, lw=0)
    axes.spines[["top", "right"]].set_visible(False)
