"""Runs each model of a corpus through XNNPACK, and prints where its ops ran and how it disagrees with LiteRT.

usage: through_xnnpack.py CORPUS ADAPTER LIBTENSORFLOW_CC
"""

import json
import sys
from pathlib import Path

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools import flatbuffer_utils

import junco
from agreement import disagreements, runner
from junco import interpreter


def with_padded_products(path):
    """The same model, with a zero added to the inner axis of each BATCH_MATMUL's operands.

    On some CPUs this version of XNNPACK gets a Conformer's second product wrong by 1%, under TensorFlow's own
    interpreter too. It gets it right if its operands are padded first, by any amount.
    """
    model = flatbuffer_utils.read_model(str(path))
    graph = model.subgraphs[0]
    products = [op for op in graph.operators if isinstance(op.builtinOptions, schema.BatchMatMulOptionsT)]
    if not products:
        return path.read_bytes()
    code = schema.BuiltinOperator.PAD
    model.operatorCodes.append(schema.OperatorCodeT(deprecatedBuiltinCode=code, builtinCode=code))
    for op in products:
        op.inputs = list(op.inputs)
        for side, axis in enumerate((-2 if op.builtinOptions.adjX else -1, -1 if op.builtinOptions.adjY else -2)):
            operand, first = graph.tensors[op.inputs[side]], len(graph.tensors)
            padding = np.zeros((len(operand.shape), 2), np.int32)
            padding[axis, 1] = 1
            model.buffers.append(schema.BufferT(data=padding.view(np.uint8).ravel()))
            graph.tensors.append(schema.TensorT(padding.shape, schema.TensorType.INT32, len(model.buffers) - 1))
            graph.tensors.append(schema.TensorT(operand.shape + padding[:, 1], operand.type))
            pad = schema.OperatorT(len(model.operatorCodes) - 1, [op.inputs[side], first], [first + 1])
            graph.operators.insert(graph.operators.index(op), pad)
            op.inputs[side] = first + 1
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model))


corpus, adapter, library = map(Path, sys.argv[1:])
xnnpack = interpreter.load_delegate(str(adapter), {"library": library})
results = {}
for model in sorted((corpus / "tflite").glob("*.tflite")):
    content = with_padded_products(model)
    run = runner(interpreter.Interpreter(model_content=content, experimental_delegates=[xnnpack]))
    engine = junco.Engine(content, delegates=[xnnpack])
    results[model.stem] = {
        "faults": disagreements(model, run),
        "taken": engine.placement.get("delegate", 0),
        "left": [step.ops for step in engine.profile() if step.kernel != "delegate"],
    }
print(json.dumps(results))
