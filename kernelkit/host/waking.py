"""Starting NVIDIA's driver early. That takes about as long as a command's imports, and needs none of them."""

import ctypes
import os
import threading
from contextlib import suppress
from importlib.util import find_spec

BLOCKING_SYNC = 4  # a context's flag: a thread that waits for the card sleeps
QUEUES = "16"  # streams share the driver's queues, by default 8, and one that waits holds up its queue


def start_driver(number: int) -> None:
    """Create a card's primary context. A failure is left for opening the device to explain."""
    with suppress(OSError, AttributeError):
        driver, card = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
        if (
            find_spec("numba_cuda")
            and not driver.cuInit(0)
            and not driver.cuDeviceGet(ctypes.byref(card), number)
        ):
            driver.cuDevicePrimaryCtxSetFlags_v2(card, BLOCKING_SYNC)
            driver.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), card)


def wake_card(number: int) -> None:
    """Prepare a card on a thread of its own, in a process that is about to open it."""
    os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", QUEUES)
    threading.Thread(target=start_driver, args=[number], daemon=True).start()
