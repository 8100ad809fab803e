"""The device, index and options that every stage of BWA-MEM needs."""

from typing import NamedTuple

from index.fm import FmIndex
from index.reference import Reference
from kernelkit.devices.device import Device
from mapper.mem.options import Options


class Context(NamedTuple):
    device: Device
    fm: FmIndex
    reference: Reference
    options: Options  # placed on the device
