"""The accuracy of full-integer quantisation, beside TensorFlow's and ai-edge-quantizer's of the same float model.

It needs Junco, tensorflow and ai-edge-quantizer. All three calibrate on the same arrays, and Junco runs the results.
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from ai_edge_quantizer import quantizer, recipe
from numpy.typing import NDArray
from tensorflow.lite.python import convert  # type: ignore[import-untyped]
from tensorflow.lite.python.optimize.calibrator import Calibrator  # type: ignore[import-untyped]

import junco
import report

Samples = list[NDArray[Any]]


def by_junco(model: bytes, samples: Samples) -> bytes:
    return junco.convert(model, quantize="int8", calibrate=np.concatenate(samples))


def by_tensorflow(model: bytes, samples: Samples) -> bytes:
    """The two steps that `TFLiteConverter` takes once it has the float file."""
    calibrated = Calibrator(model).calibrate(lambda: ([sample] for sample in samples))
    return bytes(convert.mlir_quantize(calibrated, fully_quantize=False))


def by_ai_edge_quantizer(model: bytes, samples: Samples) -> bytes:
    signature = junco.Model(model).signatures[0]
    (name,) = signature.inputs
    job = quantizer.Quantizer(bytearray(model), recipe.static_wi8_ai8())
    return bytes(job.quantize(job.calibrate({signature.key: [{name: sample} for sample in samples]})).quantized_model)


QUANTIZERS: dict[str, Callable[[bytes, Samples], bytes]] = {
    "float": lambda model, _: model,
    "Junco": by_junco,
    "TensorFlow": by_tensorflow,
    "ai-edge-quantizer": by_ai_edge_quantizer,
}


def float_ops_in_litert(model: bytes) -> int:
    """Runs the model once in LiteRT, and counts the ops that touch floats, other than those at its two ends."""
    interpreter = Interpreter(model_content=model)
    ops = interpreter._get_ops_details()
    interpreter.allocate_tensors()
    interpreter.invoke()
    floats = {tensor["index"] for tensor in interpreter.get_tensor_details() if tensor["dtype"] == np.float32}
    ends = {detail["index"] for detail in interpreter.get_input_details() + interpreter.get_output_details()}
    touched = [(op["op_name"], floats & {*op["inputs"], *op["outputs"]}) for op in ops]
    return sum(bool(tensors - ends if "QUANTIZE" in name else tensors) for name, tensors in touched)


def measure(path: Path, dataset: Path, pictures: list[Path], options: dict[str, Any], skipped: list[str]) -> None:
    model = junco.convert(path)
    kind = junco.Classifier if len(junco.Model(model).outputs[0].shape) == 2 else junco.Detector
    task = kind(model, **options)
    samples = []
    for picture in pictures:
        task.prepare(junco.read_image(picture))
        samples.append(task.engine.input(0).numpy().copy())
    metrics = ("top1", "top5") if kind is junco.Classifier else ("map50", "map50_95")
    report.heading(path.stem, ["", *metrics, "float ops"])
    for name, quantize in QUANTIZERS.items():
        if name in skipped:
            continue
        with tempfile.NamedTemporaryFile(suffix=".tflite") as file:
            Path(file.name).write_bytes(content := quantize(model, samples))
            try:
                result = junco.evaluate(file.name, dataset, threads=2, **options)
                cells = [f"{result[metric]:.3f}" for metric in metrics]
            except junco.Error as error:
                cells = ["refused:", str(error).partition(" ")[2]]
        report.row(name, *cells, "-" if name == "float" else str(float_ops_in_litert(content)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("calibration", nargs="+", type=Path, help="pictures")
    parser.add_argument("--pixels", required=True)
    parser.add_argument("--skip", action="append", default=[], choices=QUANTIZERS, help="one that ends the process")
    arguments = parser.parse_args()
    measure(arguments.model, arguments.dataset, arguments.calibration, {"pixels": arguments.pixels}, arguments.skip)


if __name__ == "__main__":
    main()
