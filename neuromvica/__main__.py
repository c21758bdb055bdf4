"""Run the command as ``python -m neuromvica``."""

import sys

from neuromvica.cli import main

sys.exit(main())
