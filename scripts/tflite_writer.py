"""Builds .tflite files with LiteRT's own schema, for the example and the tests."""

from collections.abc import Mapping, Sequence
from typing import Any

import flatbuffers
import ml_dtypes  # noqa: F401 (teaches NumPy "bfloat16", "int4" and the other narrow types)
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers
from numpy.typing import ArrayLike, DTypeLike, NDArray

Quantization = tuple[ArrayLike, ArrayLike] | tuple[ArrayLike, ArrayLike, int] | None
"""Scales, zero points and, if there are several, their axis."""

Type = DTypeLike | str
"""A NumPy type, or the name of any of the schema's: "int4", "bfloat16", "string", "resource"."""

PACKED_BITS = {"INT2": 2, "INT4": 4, "UINT4": 4}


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


def type_name(dtype: Type) -> str:
    if isinstance(dtype, str) and hasattr(schema.TensorType, dtype.upper()):
        return dtype.upper()
    return "STRING" if np.dtype(dtype).kind in "OSU" else np.dtype(dtype).name.upper()


def type_code(dtype: Type) -> int:
    """For the options that name a type."""
    return int(getattr(schema.TensorType, type_name(dtype)))


def stored_bytes(array: NDArray[Any], name: str) -> bytes:
    """The elements as a buffer of the schema's type `name` holds them."""
    if name == "STRING":
        texts = [text.encode() if isinstance(text, str) else bytes(text) for text in array.flat]
        offsets = np.cumsum([4 * (len(texts) + 2), *map(len, texts)])
        return np.array([len(texts), *offsets], "<i4").tobytes() + b"".join(texts)
    if name in PACKED_BITS:
        bits = np.unpackbits(array.astype(np.int8).reshape(-1, 1).view(np.uint8), axis=1, bitorder="little")
        return np.packbits(bits[:, : PACKED_BITS[name]], bitorder="little").tobytes()
    return array.tobytes()


class Writer:
    """Writes one graph of a model: the first, or one that `subgraph` adds. Tensors are their indices."""

    def __init__(self, model: Any = None) -> None:
        self.model = model or table("Model", version=3, subgraphs=[], buffers=[table("Buffer")], operatorCodes=[])
        self.graph = table("SubGraph", tensors=[], operators=[], inputs=[], outputs=[])
        self.index = len(self.model.subgraphs)
        self.model.subgraphs.append(self.graph)

    def subgraph(self) -> "Writer":
        """Another graph of the same model. Options name it by its `index`."""
        return Writer(self.model)

    def buffer(self, data: bytes) -> int:
        self.model.buffers.append(table("Buffer", data=np.frombuffer(data, np.uint8)))
        return len(self.model.buffers) - 1

    def tensor(
        self, dtype: Type, shape: Sequence[int] = (), quantization: Quantization = None, **fields: object
    ) -> int:
        index = len(self.graph.tensors)
        tensor = table("Tensor", **{"name": f"t{index}", "type": type_code(dtype), "shape": list(shape), **fields})
        if quantization is not None:
            scales, zero_points = np.broadcast_arrays(np.atleast_1d(quantization[0]), quantization[1])
            axis = quantization[2] if len(quantization) == 3 else 0
            tensor.quantization = table(
                "QuantizationParameters", scale=scales.tolist(), zeroPoint=zero_points.tolist(), quantizedDimension=axis
            )
        self.graph.tensors.append(tensor)
        return index

    def input(self, dtype: Type, shape: Sequence[int], quantization: Quantization = None, **fields: object) -> int:
        index = self.tensor(dtype, shape, quantization, **fields)
        self.graph.inputs.append(index)
        return index

    def constant(
        self, values: ArrayLike, dtype: Type | None = None, quantization: Quantization = None, **fields: object
    ) -> int:
        name = type_name(np.asarray(values).dtype if dtype is None else dtype)
        array = np.asarray(values, object if name == "STRING" else name.lower())
        return self.tensor(name, array.shape, quantization, buffer=self.buffer(stored_bytes(array, name)), **fields)

    def blockwise(self, values: ArrayLike, dtype: Type, scales: ArrayLike, block_size: int) -> int:
        """Weights with a scale for every `block_size` elements of a row. The scales keep their type."""
        details = table("BlockwiseQuantization", scales=self.constant(scales), zeroPoints=-1, blockSize=block_size)
        index = self.constant(values, dtype)
        self.graph.tensors[index].quantization = table(
            "QuantizationParameters", detailsType=schema.QuantizationDetails.BlockwiseQuantization, details=details
        )
        return index

    def op(
        self,
        name: str,
        inputs: Sequence[int],
        outputs: Sequence[int],
        options: Any = None,
        *,
        version: int = 1,
        **fields: object,
    ) -> int:
        """Adds a builtin op, or a custom one whose options are bytes or a mapping. Returns its first output, or -1."""
        code = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
        custom = name if code == schema.BuiltinOperator.CUSTOM else None
        codes = self.model.operatorCodes
        codes.append(
            table(
                "OperatorCode",
                builtinCode=code,
                deprecatedBuiltinCode=min(code, 127),
                customCode=custom,
                version=version,
            )
        )
        op = table("Operator", opcodeIndex=len(codes) - 1, inputs=list(inputs), outputs=list(outputs), **fields)
        kind = type(options).__name__.removesuffix("T")
        if custom:
            stored = flexbuffers.Dumps(options) if isinstance(options, Mapping) else options or b""
            op.customOptions = np.frombuffer(bytes(stored), np.uint8)
        elif hasattr(schema.BuiltinOptions2, kind):
            op.builtinOptions2, op.builtinOptions2Type = options, getattr(schema.BuiltinOptions2, kind)
        elif options is not None:
            op.builtinOptions, op.builtinOptionsType = options, getattr(schema.BuiltinOptions, kind)
        self.graph.operators.append(op)
        return outputs[0] if outputs else -1

    def signature(self, key: str, inputs: Mapping[str, int], outputs: Mapping[str, int]) -> None:
        """Makes this graph callable as `key`, with names for its inputs and outputs."""
        ports = {
            side: [table("TensorMap", name=name, tensorIndex=index) for name, index in tensors.items()]
            for side, tensors in {"inputs": inputs, "outputs": outputs}.items()
        }
        signature = table("SignatureDef", signatureKey=key, subgraphIndex=self.index, **ports)
        self.model.signatureDefs = [*(self.model.signatureDefs or []), signature]

    def metadata(self, name: str, data: bytes) -> None:
        self.model.metadata = [*(self.model.metadata or []), table("Metadata", name=name, buffer=self.buffer(data))]

    def close(self, *outputs: int) -> int:
        """Names this graph's outputs. Returns its index."""
        self.graph.outputs = list(outputs)
        return self.index

    def finish(self, *outputs: int) -> bytes:
        """Names this graph's outputs. Returns the file."""
        self.close(*outputs)
        return serialize(self.model)
