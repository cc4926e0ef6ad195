"""Writing a model as .tflite."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from junco._error import Error
from junco._model import Model, PathLike, Source


def convert(
    model: Model | Source,
    output: PathLike | None = None,
    *,
    signature: str = "",
    shapes: Mapping[str, Sequence[int]] | None = None,
    weights: str = "float32",
) -> bytes:
    """The model as a standard .tflite file with one signature, for fixed input shapes.

    `weights` may be "float16" or "int8". If `output` is given the file is saved there, whole or not at all.
    """
    model = model if isinstance(model, Model) else Model(model)
    sizes = {name: [int(size) for size in shape] for name, shape in (shapes or {}).items()}
    content = model._native.to_tflite(signature, sizes, weights)
    if output is not None:
        try:
            with tempfile.TemporaryDirectory(dir=Path(output).parent) as folder:
                pending = Path(folder) / "model"
                pending.write_bytes(content)
                pending.replace(output)
        except OSError as error:
            raise Error(f"cannot write {output}: {error.strerror}", "io") from error
    return content
