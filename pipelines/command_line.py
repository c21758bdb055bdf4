"""What the scripts share: the command's own options, and errors without a traceback."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any

import cyclopts

from neuromvica.cli.options import FLAT, Running, Selection
from neuromvica.errors import InputError


@FLAT
@dataclass(frozen=True)
class Options:
    """Such as --task, --raw-dir, --participant-label, --output-label and --overwrite."""

    selection: Annotated[Selection, FLAT] = field(default_factory=Selection)
    running: Annotated[Running, FLAT] = field(default_factory=Running)

    def arguments(self) -> dict[str, Any]:
        """As `analyze` and `apply_model` take them."""
        return self.selection.arguments() | self.running.arguments()


DEFAULTS = Options()


def run(main: Callable[..., None]) -> None:
    """Call `main` with the arguments of the command line."""
    app = cyclopts.App(help_format="plaintext", version_flags=[])
    app.default_parameter = cyclopts.Parameter(negative="")
    app.default(main)
    try:
        app(sys.argv[1:])
    except InputError as error:
        sys.exit(f"Error: {error}")
