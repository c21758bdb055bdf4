"""One class per file format: from a file to columns, and from maps back to an image."""

from neuromvica.spaces.parcels import ParcelSpace
from neuromvica.spaces.volume import VolumeSpace

__all__ = ["ParcelSpace", "VolumeSpace"]
