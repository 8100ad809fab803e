"""The failures that reach a user as a message, with no traceback."""


class SphyraError(Exception):
    """A failure whose message names the cause and, where there is one, the remedy."""


class InputError(SphyraError):
    """A file or an option cannot be used."""


class DeviceError(SphyraError):
    """A device is missing or has failed."""


class OutOfDeviceMemoryError(DeviceError):
    """The device's memory is used up. Less work at a time may succeed."""


class NoGpuError(DeviceError):
    """The machine shows no card at all."""
