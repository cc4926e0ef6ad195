"""Downloads the modern suite's models from Hugging Face and exports them, for Junco and for its peers.

It skips the files that exist. Run it in an environment of its own, with the packages of export_requirements.txt.
"""

import argparse
import shutil
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

import modern
from export_gguf import write_gguf
from modern import Case

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
TEXT = (
    "Dark-eyed juncos breed in the conifer forests of Canada and the western mountains. When the first snow falls they "
    "move south in small flocks, and people who see them hopping under a feeder know that winter is on its way. "
    "They eat mostly seeds, and show their white tail feathers as they fly off."
)
DECODE_STEPS = 8


class Encoder(torch.nn.Module):  # type: ignore[misc]
    """Returns a tensor in place of transformers' record."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.body = transformers.AutoModel.from_pretrained(name, dtype=torch.float32)

    def forward(self, *inputs: Any) -> Any:
        return self.body(*inputs)[0]


class Prefill(Encoder):
    """Computes what the prefill signature does: each layer's keys and values, and no logits."""

    def forward(self, *inputs: Any) -> Any:
        layers = self.body(*inputs, use_cache=True).past_key_values.layers
        return tuple(part for layer in layers for part in (layer.keys, layer.values))


def smooth_noise() -> Any:
    coarse = torch.randn(1, 3, 28, 28, generator=torch.Generator().manual_seed(0))
    return torch.nn.functional.interpolate(coarse, size=(224, 224), mode="bicubic")


@cache
def module_and_inputs(model: str) -> tuple[Any, tuple[Any, ...]]:
    if model == "resnet18":
        import timm

        return timm.create_model("resnet18.a1_in1k", pretrained=True).eval(), (smooth_noise(),)
    if model == "dinov2":
        return Encoder("facebook/dinov2-small").eval(), (smooth_noise(),)
    if model == "minilm":
        tokenizer = transformers.AutoTokenizer.from_pretrained(MINILM)
        batch = tokenizer(TEXT, padding="max_length", max_length=128, return_tensors="pt")
        return Encoder(MINILM).eval(), (batch.input_ids.int(), batch.attention_mask.int())
    return Prefill(SMOLLM).eval(), (prompt()[:, : modern.PREFILL_TOKENS],)


def prompt() -> Any:
    tokens = transformers.AutoTokenizer.from_pretrained(SMOLLM)(TEXT, return_tensors="pt").input_ids
    return tokens[:, : modern.PREFILL_TOKENS + DECODE_STEPS].int()


@cache
def smollm() -> Any:
    return transformers.AutoModelForCausalLM.from_pretrained(SMOLLM, dtype=torch.float32).eval()


def write_sample(case: Case) -> None:
    """A language model's answer is the logits of each token that follows those of one prefill."""
    if case.is_language_model:
        inputs = (prompt(),)
        answer = smollm()(*inputs).logits[0, modern.PREFILL_TOKENS :]
    else:
        module, inputs = module_and_inputs(case.model)
        answer = module(*inputs)
    np.savez(case.sample, torch=answer.numpy(), **{f"args_{i}": each.numpy() for i, each in enumerate(inputs)})


def write_language_model(path: Path, **options: object) -> None:
    from litert_torch.generative.export_hf.export import export

    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        export(SMOLLM, folder, prefill_lengths=[modern.PREFILL_TOKENS], keep_temporary_files=True, **options)
        # The float model is kept too, beside the quantised one if there is any.
        shutil.move(min(Path(folder).rglob("*.tflite"), key=lambda file: file.stat().st_size), path)
        for bundle in Path(folder).rglob("*.litertlm"):
            shutil.move(bundle, path.with_name(path.stem.partition("_")[0] + ".litertlm"))


def write_quantised(case: Case, recipe_name: str) -> None:
    from ai_edge_quantizer import quantizer, recipe

    original = Case(case.folder, case.model, "f32")
    if not original.tflite.exists():
        write_tflite(original)
    tool = quantizer.Quantizer(str(original.tflite), getattr(recipe, recipe_name)())
    inputs = {name: values for name, values in np.load(case.sample).items() if name != "torch"}
    ranges = tool.calibrate({"serving_default": [inputs]}) if tool.need_calibration else None
    tool.quantize(ranges).export_model(str(case.tflite))


def write_tflite(case: Case) -> None:
    if case.model == "smollm4096":
        # The exporter's defaults are this cache, dynamic int8 and a .litertlm bundle.
        write_language_model(case.tflite)
    elif recipe_name := modern.RECIPES[case.recipe]:
        write_quantised(case, recipe_name)
    elif case.is_language_model:
        write_language_model(case.tflite, cache_length=512, quantization_recipe="", bundle_litert_lm=False)
    else:
        import litert_torch

        litert_torch.convert(*module_and_inputs(case.model)).export(str(case.tflite))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    modern.add_options(parser)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    torch.set_grad_enabled(False)
    for case in modern.chosen_cases(options):
        if not case.sample.exists():
            write_sample(case)
        if not case.tflite.exists():
            write_tflite(case)
        if case.onnx and not case.onnx.exists():
            torch.onnx.export(*module_and_inputs(case.model), case.onnx, dynamo=False)
        if case.gguf and not case.gguf.exists():
            tokenizer = transformers.AutoTokenizer.from_pretrained(SMOLLM)
            write_gguf(smollm(), tokenizer, modern.GGUF_TYPES[case.recipe], case.gguf)


if __name__ == "__main__":
    main()
