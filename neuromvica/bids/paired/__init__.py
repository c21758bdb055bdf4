"""fMRI and another modality as two views, with subjects joined along time."""

from neuromvica.bids.paired.join import find_partners, load_paired

__all__ = ["find_partners", "load_paired"]
