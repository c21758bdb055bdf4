"""The ``neuromvica`` command. Heavy imports wait inside functions, so that help is instant."""

from neuromvica.cli.main import main

__all__ = ["main"]
