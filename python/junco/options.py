"""A drop-in replacement for `ai_edge_litert.options`: the options of a `CompiledModel`."""

import enum
from dataclasses import dataclass

from junco.hardware_accelerator import HardwareAccelerator

__all__ = ["CpuKernelMode", "CpuOptions", "GpuOptions", "HardwareAccelerator", "Options"]


class CpuKernelMode(enum.IntEnum):
    """LiteRT's choice among its CPU kernels. Junco uses its own for each."""

    DELEGATE = 0
    XNNPACK = 0
    REFERENCE = 1
    BUILTIN = 2


@dataclass
class CpuOptions:
    """Junco reads only `num_threads`, where 0 means one thread. The other fields tune LiteRT's kernels."""

    num_threads: int = 0
    kernel_mode: CpuKernelMode | None = None
    enable_ynnpack: bool = False
    xnnpack_flags: int | None = None
    xnnpack_weight_cache_path: str = ""


@dataclass
class GpuOptions:
    """These tune LiteRT's GPU accelerator, and Junco ignores them. Its GPU back end computes in float32 here."""

    enforce_f32: bool = False
    constant_tensor_sharing: bool = False
    infinite_float_capping: bool = False
    benchmark_mode: bool = False
    allow_src_quantized_fc_conv_ops: bool = False
    hint_waiting_for_completion: bool = False


class Options:
    """The options for vendors' NPUs are only stored, since Junco has no back end for those."""

    def __init__(
        self,
        hardware_accelerators: HardwareAccelerator = HardwareAccelerator.CPU,
        cpu_options: CpuOptions | None = None,
        gpu_options: GpuOptions | None = None,
        qualcomm_options: object = None,
        intel_openvino_options: object = None,
    ) -> None:
        self.hardware_accelerators = hardware_accelerators
        self.cpu_options = cpu_options or CpuOptions()
        self.gpu_options = gpu_options or GpuOptions()
        self.qualcomm_options = qualcomm_options
        self.intel_openvino_options = intel_openvino_options

    @classmethod
    def create(cls) -> "Options":
        return cls()
