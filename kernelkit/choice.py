"""Which device to run on."""

import ctypes
import logging
from importlib.util import find_spec

from kernelkit.cpu import Cpu
from kernelkit.device import Device
from kernelkit.errors import DeviceError

log = logging.getLogger("sphyra")


def require_cuda() -> None:
    if not find_spec("numba_cuda"):
        raise DeviceError(
            "CUDA support is not installed; install Sphyra with its [cu12] or [cu13] extra, "
            "whichever matches the CUDA version that nvidia-smi shows"
        )


def open_gpu(number: int = 0, most_bytes: int = 0) -> Device:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        raise DeviceError(
            "no NVIDIA driver was found; a GPU needs one, and Sphyra's [cu12] or [cu13] extra"
        ) from None
    require_cuda()
    from kernelkit.gpu import Gpu

    try:
        return Gpu(number, most_bytes)
    except DeviceError as error:
        raise DeviceError(f"{error}; check nvidia-smi and CUDA_VISIBLE_DEVICES") from None


def open_device(choice: str, threads: int, gpu_bytes: int = 0) -> Device:
    """Open "gpu", "gpu:N", "cpu", or for "auto" the GPU if there is a usable one. Says which it took."""
    kind, _, number = choice.partition(":")
    try:
        device = Cpu(threads) if kind == "cpu" else open_gpu(int(number or 0), gpu_bytes)
    except DeviceError as error:
        if kind == "gpu":
            raise DeviceError(f"no usable GPU: {error}. To run without one, use --device cpu") from None
        device = Cpu(threads)
        log.info("device: %s, because %s", device.name, error)
    else:
        log.info("device: %s", device.name)
    return device
