"""What a program imports as `tflite_runtime` under `python -m junco.dropin`."""

from junco.dropin import replace_modules

__version__ = "2.14.0"

replace_modules(__name__, {"interpreter": "interpreter"})
