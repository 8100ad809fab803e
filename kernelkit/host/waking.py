"""Starting NVIDIA's driver early. That takes about as long as a command's imports, and needs none of them."""

import ctypes
import threading
from contextlib import suppress


def start_driver() -> None:
    with suppress(OSError, AttributeError):  # opening the device will say what is wrong
        ctypes.CDLL("libcuda.so.1").cuInit(0)


def wake_driver() -> None:
    """Start the driver on a thread of its own. It takes no card, and none of a card's memory."""
    threading.Thread(target=start_driver, daemon=True).start()
