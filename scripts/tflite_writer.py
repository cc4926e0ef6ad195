"""Builds .tflite files with LiteRT's own schema, for the example and the tests."""

from collections.abc import Sequence
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import ArrayLike, DTypeLike

Quantization = tuple[ArrayLike, ArrayLike] | tuple[ArrayLike, ArrayLike, int] | None
"""Scales, zero points and, if there are several, their axis."""


def serialize(model: Any) -> bytes:
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def table(name: str, /, **fields: object) -> Any:
    """One of the schema's tables, such as "Conv2DOptions"."""
    made = getattr(schema, name + "T")()
    for field, value in fields.items():
        getattr(made, field)  # A misspelt field would be dropped without a word.
        setattr(made, field, value)
    return made


class Writer:
    """A model with one graph. Tensors are their indices."""

    def __init__(self) -> None:
        self.graph = table("SubGraph", tensors=[], operators=[], inputs=[], outputs=[])
        self.model = table("Model", version=3, subgraphs=[self.graph], buffers=[table("Buffer")], operatorCodes=[])

    def tensor(
        self, dtype: DTypeLike, shape: Sequence[int] = (), quantization: Quantization = None, **fields: object
    ) -> int:
        index = len(self.graph.tensors)
        kind = getattr(schema.TensorType, np.dtype(dtype).name.upper())
        tensor = table("Tensor", **{"name": f"t{index}", "type": kind, "shape": list(shape), **fields})
        if quantization is not None:
            scales, zero_points = np.broadcast_arrays(np.atleast_1d(quantization[0]), quantization[1])
            axis = quantization[2] if len(quantization) == 3 else 0
            tensor.quantization = table(
                "QuantizationParameters", scale=scales.tolist(), zeroPoint=zero_points.tolist(), quantizedDimension=axis
            )
        self.graph.tensors.append(tensor)
        return index

    def input(self, dtype: DTypeLike, shape: Sequence[int], quantization: Quantization = None, **fields: object) -> int:
        index = self.tensor(dtype, shape, quantization, **fields)
        self.graph.inputs.append(index)
        return index

    def constant(self, values: ArrayLike, dtype: DTypeLike | None = None, quantization: Quantization = None) -> int:
        array = np.asarray(values, dtype)
        self.model.buffers.append(table("Buffer", data=np.frombuffer(array.tobytes(), np.uint8)))
        return self.tensor(array.dtype, array.shape, quantization, buffer=len(self.model.buffers) - 1)

    def op(
        self, name: str, inputs: Sequence[int], outputs: Sequence[int], options: Any = None, **fields: object
    ) -> int:
        """Adds a builtin op, or a custom one whose options are bytes. Returns its first output."""
        code = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
        custom = name if code == schema.BuiltinOperator.CUSTOM else None
        codes = self.model.operatorCodes
        codes.append(table("OperatorCode", builtinCode=code, deprecatedBuiltinCode=min(code, 127), customCode=custom))
        op = table("Operator", opcodeIndex=len(codes) - 1, inputs=list(inputs), outputs=list(outputs), **fields)
        if custom:
            op.customOptions = list(options or b"")
        elif options is not None:
            op.builtinOptions = options
            op.builtinOptionsType = getattr(schema.BuiltinOptions, type(options).__name__.removesuffix("T"))
        self.graph.operators.append(op)
        return outputs[0]

    def finish(self, *outputs: int) -> bytes:
        self.graph.outputs = list(outputs)
        return serialize(self.model)
