"""The modern suite: PyTorch models as litert-torch exports them, in each of ai-edge-quantizer's recipes."""

import argparse
from dataclasses import dataclass
from pathlib import Path

RECIPES = {
    "f32": None,
    "dyn8": "dynamic_wi8_afp32",
    "int4c": "dynamic_wi4_afp32",
    "int4b32": "dynamic_wi4b32_afp32",
    "int4hr": "dynamic_wi4c_hr_afp32",
    "int2c": "dynamic_wi2c_afp32",
    "wo8": "weight_only_wi8_afp32",
    "wo4": "weight_only_wi4_afp32",
    "w8a8": "static_wi8_ai8",
    "w8a16": "static_wi8_ai16",
}
"""The short name in a file's name, and the quantiser's name for it."""

MODELS = {
    "minilm": list(RECIPES),
    # LiteRT 2.4.1 crashes on these two in int2.
    "dinov2": [recipe for recipe in RECIPES if recipe != "int2c"],
    "resnet18": [recipe for recipe in RECIPES if recipe != "int2c"],
    "smollm": ["f32", "dyn8", "int4c", "int4b32"],
    "smollm4096": ["dyn8"],
}
"""Each model's recipes. The two SmolLM2 models differ in the length of their KV cache: 512 and 4,096."""

GGUF_TYPES = {"dyn8": "Q8_0", "int4c": "Q4_0", "int4b32": "Q4_0"}
"""llama.cpp's nearest type. Both have a scale for each 32 weights, so they are larger than weights by channel."""

PREFILL_TOKENS = 32


@dataclass(frozen=True)
class Case:
    """A model in one recipe, and the files that go with it."""

    folder: Path
    model: str
    recipe: str

    @property
    def is_language_model(self) -> bool:
        return self.model.startswith("smollm")

    @property
    def tflite(self) -> Path:
        return self.folder / f"{self.model}_{self.recipe}.tflite"

    @property
    def sample(self) -> Path:
        """Inputs, as args_0 and so on, and PyTorch's answer, as `torch`."""
        return self.folder / f"{'smollm' if self.is_language_model else self.model}.npz"

    @property
    def onnx(self) -> Path | None:
        return self.folder / f"{self.model}.onnx" if self.recipe == "f32" else None

    @property
    def gguf(self) -> Path | None:
        kind = GGUF_TYPES.get(self.recipe)
        return self.folder / f"smollm_{kind}.gguf" if kind and self.is_language_model else None


def add_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the modern suite")
    folder = Path(__file__).resolve().parents[1] / "build" / "modern"
    group.add_argument("--folder", type=Path, default=folder, help="where its files are; default: build/modern")
    group.add_argument("--model", choices=MODELS, nargs="+", default=list(MODELS), help="default: all")
    group.add_argument("--recipe", choices=RECIPES, nargs="+", default=list(RECIPES), help="default: all")


def chosen_cases(options: argparse.Namespace) -> list[Case]:
    pairs = ((model, recipe) for model in options.model for recipe in MODELS[model] if recipe in options.recipe)
    return [Case(options.folder, *pair) for pair in pairs]
