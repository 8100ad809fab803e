"""Ending the process in order when a signal asks for it."""

import signal
import threading

from kernelkit.host.cleanup import end_now

SIGNALLED = 128  # a shell's status for a signal is this plus its number
ENDING_SIGNALS = [
    signal.Signals[f"SIG{name}"] for name in ("INT", "TERM", "HUP", "QUIT", "USR1", "USR2", "XCPU")
]


def watch_signals() -> None:
    """Take the signals on a thread of their own. A handler would wait until a kernel had returned.

    Later threads and the compilers inherit the mask. A signal that is ignored, as under nohup, stays so.
    """
    numbers = [number for number in ENDING_SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
    signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
    threading.Thread(target=lambda: end_now(SIGNALLED + signal.sigwait(numbers)), daemon=True).start()
