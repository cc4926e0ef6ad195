"""What a program imports as `ai_edge_litert` under `python -m junco.dropin`."""

from junco.dropin import replace_modules

__version__ = "2.4.1"

_SAME_NAME = ("interpreter", "compiled_model", "tensor_buffer", "hardware_accelerator", "environment", "options")
_IN_OPTIONS = ("cpu_options", "cpu_kernel_mode", "gpu_options")

replace_modules(__name__, {name: name for name in _SAME_NAME} | dict.fromkeys(_IN_OPTIONS, "options"))
