"""Random values for a model's input. It needs only NumPy, so that it also runs on an emulated CPU."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray


def noise(random: np.random.Generator, shape: Sequence[int], dtype: np.dtype[Any]) -> NDArray[Any]:
    unit = random.random(shape)
    if dtype.kind in "iu" and dtype.itemsize == 1:
        unit = unit * 255 + np.iinfo(dtype).min
    return unit < 0.2 if dtype.kind == "b" else unit.astype(dtype)
