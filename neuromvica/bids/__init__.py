"""From a BIDS derivative to `Views`: select files, put them on one clock, read and clean them."""

from neuromvica.bids.load import load_bids

__all__ = ["load_bids"]
