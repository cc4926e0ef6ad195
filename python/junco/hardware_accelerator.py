"""A drop-in replacement for `ai_edge_litert.hardware_accelerator`."""

import enum

__all__ = ["HardwareAccelerator"]


class HardwareAccelerator(enum.IntFlag):
    """The devices that a `CompiledModel` may use. With `CPU` among them, a missing device is not an error."""

    CPU = 1
    GPU = 2
    NPU = 4
