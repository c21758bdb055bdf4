import json

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter


@pytest.fixture(scope="session")
def tasks(tmp_path_factory):
    """A parcel dataset of nine subjects, and each task's sources.

    A film and a story drive the same three networks, and rest none. In the film, sub-9 rests, and
    the first source follows `cuts` by two volumes.
    """
    root, rng = tmp_path_factory.mktemp("tasks"), np.random.default_rng(0)
    (root / "dataset_description.json").write_text('{"Name": "tasks"}')
    maps, names = np.kron(np.eye(3, 6), np.ones(8)), [f"p{index}" for index in range(48)]

    def slow(width):
        return lfilter([0.8], [1, -0.6], rng.laplace(scale=0.7, size=(240, width)), axis=0)

    sources = {"film": slow(3), "story": slow(3), "rest": np.zeros((240, 3))}
    onsets = np.sort(rng.choice(230, 25, replace=False))
    sources["film"][onsets + 2, 0] += 4
    events = pd.DataFrame({"onset": 2 * onsets, "duration": 0, "trial_type": "cuts"})
    events.to_csv(root / "task-film_events.tsv", sep="\t", index=False)
    for task, shared in sources.items():
        (root / f"task-{task}_bold.json").write_text(json.dumps({"RepetitionTime": 2}))
        for subject in range(1, 10):
            own = shared * ((task, subject) != ("film", 9)) + 0.6 * slow(3)
            path = root / f"sub-{subject}/func/sub-{subject}_task-{task}_seg-A_timeseries.tsv"
            path.parent.mkdir(parents=True, exist_ok=True)
            pd.DataFrame(own @ maps + slow(48), columns=names).to_csv(path, sep="\t", index=False)
    return root, sources
