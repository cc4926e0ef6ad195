"""Copies of float models that ask for half precision."""

from pathlib import Path

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from estimator.cores import WORK


def is_float(path: Path) -> bool:
    graphs = schema.ModelT.InitFromPackedBuf(path.read_bytes()).subgraphs
    bytes_ = (schema.TensorType.INT8, schema.TensorType.UINT8)
    return not any(tensor.type in bytes_ for graph in graphs for tensor in graph.tensors)


def in_half_precision(path: Path) -> Path:
    """The copy's metadata allows float16 arithmetic, which both engines then use."""
    model = schema.ModelT.InitFromPackedBuf(path.read_bytes())
    entry, buffer = schema.MetadataT(), schema.BufferT()
    entry.name, entry.buffer = "reduced_precision_support", len(model.buffers)
    buffer.data = np.frombuffer(b"fp16accfp16", np.uint8)
    model.buffers.append(buffer)
    model.metadata = [entry]
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    copy = WORK / "half" / path.name
    copy.parent.mkdir(parents=True, exist_ok=True)
    copy.write_bytes(builder.Output())
    return copy
