"""What a user can do about each failure of NVIDIA's driver."""

from kernelkit.host.errors import DeviceError, NoGpuError, OutOfDeviceMemoryError

MATCH_THE_DRIVER = (
    "update the driver, or install Sphyra with the extra, [cu12] or [cu13], that matches the CUDA version "
    "in nvidia-smi"
)
REMEDIES = {
    MATCH_THE_DRIVER: ("INVALID_IMAGE", "NO_BINARY_FOR_GPU"),
    "its parts are of different versions; restart the machine, or reinstall the driver": (
        "SYSTEM_DRIVER_MISMATCH",
        "COMPAT_NOT_SUPPORTED_ON_DEVICE",
        "STUB_LIBRARY",
    ),
    "the card is reserved for another process; wait for it, or pick another with --device gpu:N": (
        "DEVICE_UNAVAILABLE",
    ),
    "the card drives a display, which limits a kernel's time; pick another with --device gpu:N": (
        "LAUNCH_TIMEOUT",
    ),
    "the card's memory is faulty; pick another with --device gpu:N": ("ECC_UNCORRECTABLE",),
    "this card or driver lacks a feature that Sphyra needs; update the driver": ("NOT_SUPPORTED",),
}
OTHERWISE = "check the card with nvidia-smi; if it is sound, please report this as a fault of Sphyra"


def failure(status: str) -> DeviceError:
    """Return the error to raise for the CUresult of this name."""
    kind = status.removeprefix("CUDA_ERROR_")
    if kind == "OUT_OF_MEMORY":
        return OutOfDeviceMemoryError(
            "the GPU is out of memory; free some, or raise --gpu-memory if you gave it"
        )
    if kind == "NO_DEVICE":
        return NoGpuError("the NVIDIA driver sees no card; check nvidia-smi and CUDA_VISIBLE_DEVICES")
    remedy = next((remedy for remedy, kinds in REMEDIES.items() if kind in kinds), OTHERWISE)
    return DeviceError(f"the NVIDIA driver reports {status}: {remedy}")
