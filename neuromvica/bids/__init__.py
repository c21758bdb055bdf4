"""From a BIDS dataset to `Views`: select files, put them on one clock, read and clean them."""

from neuromvica.bids.inspection import Inspection, inspect_bids
from neuromvica.bids.load import load_bids
from neuromvica.bids.regressors import load_regressors

__all__ = ["Inspection", "inspect_bids", "load_bids", "load_regressors"]
