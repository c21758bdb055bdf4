"""From a BIDS derivative to `Views`: select files, put them on one clock, read and clean them."""

from neuromvica.bids.load import load_bids, selected_task
from neuromvica.bids.regressors import load_regressors

__all__ = ["load_bids", "load_regressors", "selected_task"]
