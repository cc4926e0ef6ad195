"""A tiny language model with a KV cache, laid out as litert-torch exports one."""

import numpy as np

from sequences import apply
from tflite_writer import Writer, table

WIDTH, VOCABULARY = 8, 16


def _signature(w, key, length, positions, layers):
    random = np.random.default_rng(0)
    inputs = {"tokens": w.input(np.int32, [1, length]), "input_pos": w.input(np.int32, [1])}
    outputs = {}
    start = apply(w, "CONCATENATION", [0], inputs["input_pos"], [0], shape=[3], options=table("ConcatenationOptions"))
    embeddings = w.constant(random.normal(size=(VOCABULARY, WIDTH)), np.float32)
    x = apply(w, "GATHER", embeddings, inputs["tokens"], shape=[1, length, WIDTH], options=table("GatherOptions"))
    transposed, plain = table("BatchMatMulOptions", adjY=True), table("BatchMatMulOptions")
    for layer in range(layers):
        name, shape = f"kv_cache_{layer}", [1, positions, WIDTH]
        inputs[name] = w.input(np.float32, shape)
        cache = outputs[name] = apply(w, "DYNAMIC_UPDATE_SLICE", inputs[name], x, start, shape=shape)
        scores = apply(w, "BATCH_MATMUL", x, cache, shape=[1, length, positions], options=transposed)
        mixed = apply(w, "BATCH_MATMUL", scores, cache, shape=[1, length, WIDTH], options=plain)
        x = apply(w, "SIN", mixed, shape=[1, length, WIDTH])
    outputs["logits"] = apply(w, "BATCH_MATMUL", x, embeddings, shape=[1, length, VOCABULARY], options=transposed)
    w.signature(key, inputs, outputs)
    return outputs.values()


def decoder(positions=12, layers=2):
    """The signature "prefill" takes four tokens, and "decode" one."""
    prefill = Writer()
    decode = prefill.subgraph()
    outputs = _signature(prefill, "prefill", 4, positions, layers)
    decode.close(*_signature(decode, "decode", 1, positions, layers))
    return prefill.finish(*outputs)
