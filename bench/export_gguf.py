"""Writes SmolLM2 in llama.cpp's format."""

import json
from pathlib import Path
from typing import Any

import gguf
from numpy.typing import NDArray


def describe_layers(writer: Any, config: Any) -> None:
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])


def describe_tokenizer(writer: Any, tokenizer: Any) -> None:
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokenizer.convert_ids_to_tokens(range(len(tokenizer))))
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_bos_token_id(tokenizer.bos_token_id)
    writer.add_eos_token_id(tokenizer.eos_token_id)


def interleave_halves(weights: NDArray[Any], head_size: int) -> NDArray[Any]:
    """transformers rotates a head's first half against its second, but llama.cpp rotates neighbouring channels."""
    return weights.reshape(-1, 2, head_size // 2, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)


def write_gguf(model: Any, tokenizer: Any, type_name: str, path: Path) -> None:
    """Every matrix gets the type, as in the .tflite files. llama-quantize would give the embedding table more bits."""
    kind = gguf.GGMLQuantizationType[type_name]
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{type_name}"])
    describe_layers(writer, model.config)
    describe_tokenizer(writer, tokenizer)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, model.config.num_hidden_layers)
    # The output layer shares the embedding table, which is listed only once.
    for torch_name, parameter in model.named_parameters():
        name, weights = names.get_name(torch_name, try_suffixes=[".weight"]), parameter.detach().numpy()
        if name.endswith(("attn_q.weight", "attn_k.weight")):
            weights = interleave_halves(weights, model.config.head_dim)
        if weights.ndim == 2:
            writer.add_tensor(name, gguf.quantize(weights, kind), raw_dtype=kind)
        else:
            writer.add_tensor(name, weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
