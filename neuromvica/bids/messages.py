"""How messages name options, and the record of what the user is told."""

import json
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field

from neuromvica.errors import DataWarning


def option(name: str) -> str:
    """How messages name an argument."""
    return f"{name}= (--{name.replace('_', '-')})"


PARTICIPANTS = option("participant_label")
FILTERS = "bids_filters= (--bids-filter-file)"
CONFOUNDS = option("confounds")
MASK = option("mask")
ATLAS = option("atlas")
TR = option("tr")
ALIGNING = (
    "Give the onsets: by events files with stim_file (raw_dir=, --raw-dir), by a trial type that "
    "marks the start (align_event=, --align-event), or in a table (segments=, --segments)."
)


def filter_example(wanted: Mapping[str, object]) -> str:
    """Spell out a filter as both Python and the command take it."""
    content = {"bold": wanted}
    return f"bids_filters={content} (--bids-filter-file with a file of {json.dumps(content)})"


@dataclass
class Log:
    """The notices and exclusions of one load, as JSON values."""

    notices: list[str] = field(default_factory=list)
    exclusions: list[dict[str, str | None]] = field(default_factory=list)

    def note(self, message: str) -> None:
        """Record something that is expected of such data."""
        if message not in self.notices:
            self.notices.append(message)

    def warn(self, message: str) -> None:
        """Record something that bears on the result, and issue it as a `DataWarning`."""
        self.note(message)
        warnings.warn(message, DataWarning, stacklevel=2)

    def exclude(self, subject: str | None, reason: str, **part: str) -> None:
        """Record that a subject, or its ``file`` or ``segment``, is left out. None is everyone."""
        self.exclusions.append({"subject": subject, **part, "reason": reason})
