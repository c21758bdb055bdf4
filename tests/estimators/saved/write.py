"""Save small models in the current format, with their results. Run once for each new format."""

from pathlib import Path

import numpy as np

from neuromvica import MultiViewICA, Options
from neuromvica.estimators.storage import FORMAT
from neuromvica.simulate import simulate_views

if __name__ == "__main__":
    train, test = simulate_views(3, 2, 520).split(500)
    for mixing in ("linear", "nonlinear"):
        model = MultiViewICA(2, mixing=mixing, options=Options(n_blocks=2)).fit(train.views[:2])
        model.add_view(train.views[2], label="late")
        model.save(path := Path(__file__).with_name(f"format{FORMAT}-{mixing}.safetensors"))
        found = {"components": model.transform(test.views), "maps": model.maps_}
        found["shared"] = model.shared_response(test.views)
        np.savez(path.with_suffix(".npz"), views=test.views, **found)
