"""Run a command, and turn its warnings and errors into plain messages and an exit status."""

import atexit
import gc
import signal
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from cyclopts import CycloptsError

from neuromvica.cli.commands import app
from neuromvica.errors import InputError, NeuromvicaWarning
from neuromvica.report.console import tell

FAILED, MISUSED, INTERRUPTED = 1, 2, 130


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command on `arguments`, by default the process's own, and return its exit status."""
    if arguments is None:
        # Searching the libraries' million objects for cycles takes half a second.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    try:
        with _plain_warnings(), _terminate_as_interrupt():
            app(arguments, print_error=False, exit_on_error=False)
    except CycloptsError as error:
        return _fail(f"{error}\nSee neuromvica --help.", MISUSED)
    except InputError as error:
        return _fail(str(error))
    except OSError as error:
        named = error.filename and error.strerror
        return _fail(f"{error.filename}: {error.strerror}." if named else str(error))
    except (MemoryError, RuntimeError) as error:
        if not _is_out_of_memory(error):
            raise
        if type(error) is MemoryError and error.args:  # one of ours, which has its remedy
            return _fail(str(error))
        return _fail(
            "Out of memory. Use fewer voxels (--mask), subjects (--participant-label) or threads "
            "(--nprocs); if a GPU ran out, try --device cpu."
        )
    except KeyboardInterrupt:
        return _fail("Interrupted. No partial result was left.", INTERRUPTED)
    return 0


def _is_out_of_memory(error: Exception) -> bool:
    # torch reports a failed allocation as a RuntimeError.
    phrases = ("out of memory", "can't allocate memory")
    return isinstance(error, MemoryError) or any(phrase in str(error) for phrase in phrases)


def _fail(message: str, status: int = FAILED) -> int:
    tell("Error", message, "red")
    return status


@contextmanager
def _plain_warnings() -> Iterator[None]:
    original = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
        if issubclass(category, NeuromvicaWarning):
            tell("Warning", str(message), "yellow")
        else:
            original(message, category, *place, **more)

    with warnings.catch_warnings():
        warnings.simplefilter("always", NeuromvicaWarning)
        warnings.showwarning = show
        yield


@contextmanager
def _terminate_as_interrupt() -> Iterator[None]:
    """Clean up when a scheduler ends the job, as after Ctrl-C."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    original = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, original)
