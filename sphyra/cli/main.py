"""How the `sphyra` command ends: by itself, by a failure or by a signal.

This module imports little, so that signals are dealt with from the first moment.
"""

import gc
import os
import signal
import sys
import traceback
from contextlib import suppress

from kernelkit.host.cleanup import end_now
from kernelkit.host.errors import SphyraError
from kernelkit.host.signals import SIGNALLED, watch_signals
from kernelkit.host.waking import wake_driver
from sphyra.cli.console import log, start_logging

MAPPING_COMMANDS = {"map", "mem", "aln"}


def describe(error: BaseException) -> str:
    if isinstance(error, SphyraError):
        return str(error)
    if isinstance(error, OSError):
        return f"{error.filename or 'cannot write the output'}: {error.strerror or error}"
    if isinstance(error, MemoryError):
        return "the host is out of memory"
    return f"unexpected {type(error).__name__}: {error}; please report it, with what -v 4 prints"


def run_to_the_end() -> None:
    from sphyra.cli.app import run_command  # only now, when signals are watched

    try:
        run_command()
    except SystemExit as stop:
        if isinstance(stop.__context__, BrokenPipeError):  # Typer makes that status 1
            raise stop.__context__ from None
        if sys.stdout:
            sys.stdout.flush()
        if not stop.code:
            end_now(0)  # every file is closed, and Python would take long to free what it holds
        raise


def start_early() -> None:
    """Do what must come before the command's imports."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's would spin on every core while it starts
    gc.disable()  # until the command starts, since importing makes many objects and hardly any garbage
    if MAPPING_COMMANDS & set(sys.argv[1:3]) and not {"cpu", "--device=cpu"} & set(sys.argv):
        wake_driver()


def main() -> None:
    watch_signals()
    start_early()
    start_logging()
    try:
        run_to_the_end()
    except BrokenPipeError:
        end_now(SIGNALLED + signal.SIGPIPE)
    except Exception as error:
        with suppress(OSError):
            if not isinstance(error, SphyraError) or hasattr(error, "__notes__"):
                log.debug("%s", traceback.format_exc().rstrip())
            log.error("%s", describe(error))
            if sys.stdout:
                sys.stdout.flush()
        end_now(1)
