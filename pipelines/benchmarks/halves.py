"""Whether independent fits on two halves of the subjects agree, at k = 10.

The first half is also evaluated alone, to see whether the three components that it calls most
stable are those that the second half finds again.
"""

from typing import Any

import numpy as np
from common import measure, options, show
from peers import group_ica, srm_multiviewica
from recordings import FILMS, recording

from neuromvica import MultiViewICA, evaluate
from neuromvica.metrics import match_components, mcc

K = 10


def trial(name: str, seed: int) -> dict[str, Any]:
    data = recording(name)
    order = np.random.default_rng(seed).permutation(len(data))
    halves = data[order[::2]], data[order[1::2]]
    first, second = (MultiViewICA(K, verbose=False).fit(half) for half in halves)
    r = abs(match_components(first.shared_response_, second.shared_response_, "pearson")[1])
    called = evaluate(first, halves[0], permutations=20).table.stability.nlargest(3).index
    row = {"ours": r.mean(), "called_stable": r[called].mean()}
    row["our_maps"] = mcc(first.group_maps_.T, second.group_maps_.T, "pearson")
    for peer in (srm_multiviewica, group_ica):
        row[peer.__name__] = mcc(*((x @ peer(x, K)[0]).mean(0) for x in halves), "pearson")
    return row


if __name__ == "__main__":
    rows = measure(trial, FILMS, options(__doc__))
    means = {name: (name, "mean") for name in rows.columns[2:]}
    show(rows, **means, worst=("ours", "min"), worst_called=("called_stable", "min"))
