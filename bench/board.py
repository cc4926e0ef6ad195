"""Prints a table of Junco beside the other engines that this Python has, ready to paste. Leave the machine idle.

LiteRT and OpenVINO read each .tflite file. ONNX Runtime and ncnn join in where the same model lies beside it as
NAME.onnx, or as NAME.ncnn.param and NAME.ncnn.bin. Peers run at their own default precision.
"""

import argparse
import importlib
import os
import platform
import statistics
import sys
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import junco
import peers
import report
import speed
from timing import ratio, time_rounds

CPUS = Path("/sys/devices/system/cpu")
# Each of these has LiteRT's interpreter. The first that is installed serves.
INTERPRETERS = {
    "ai_edge_litert": "ai_edge_litert.interpreter",
    "tflite_runtime": "tflite_runtime.interpreter",
    "tensorflow": "tensorflow.lite.python.interpreter",
}


def load_older_litert(module: str, path: Path, threads: int, inputs: peers.Inputs) -> peers.Run:
    return peers.prepared(importlib.import_module(module).Interpreter(str(path), num_threads=threads), inputs)


def load_onnx_beside(path: Path, threads: int, inputs: peers.Inputs) -> peers.Run:
    if not (other := path.with_suffix(".onnx")).exists():
        raise ValueError(f"there is no {other}")
    return peers.load_onnxruntime(other, threads, inputs)


def load_ncnn_beside(path: Path, threads: int, inputs: peers.Inputs) -> peers.Run:
    import ncnn

    net = ncnn.Net()
    net.opt.num_threads = threads
    layers, weights = path.with_suffix(".ncnn.param"), path.with_suffix(".ncnn.bin")
    if not layers.exists() or net.load_param(str(layers)) != 0 or net.load_model(str(weights)) != 0:
        raise ValueError(f"ncnn cannot load {layers}")
    # ncnn has no batch axis, and puts an image's channels first.
    arrays = [x[0].transpose(2, 0, 1) if x.ndim == 4 and x.shape[3] <= 4 else x[0] for x in inputs]
    arrays = [array.astype("float32", order="C") for array in arrays]

    def run() -> None:
        with net.create_extractor() as extractor:
            for name, array in zip(net.input_names(), arrays, strict=True):
                extractor.input(name, ncnn.Mat(array).clone())  # An in-place layer crashes on borrowed memory.
            if any(extractor.extract(name)[0] != 0 for name in net.output_names()):
                raise RuntimeError(f"ncnn cannot run {layers}")

    return run


def installed_peers() -> dict[str, peers.Loader]:
    """By package."""
    loaders: dict[str, peers.Loader] = {}
    if package := next(filter(find_spec, INTERPRETERS), None):
        is_current = package == "ai_edge_litert"
        loaders[package] = speed.fastest_litert if is_current else partial(load_older_litert, INTERPRETERS[package])
    others = {"openvino": peers.load_openvino, "onnxruntime": load_onnx_beside, "ncnn": load_ncnn_beside}
    return loaders | {package: load for package, load in others.items() if find_spec(package)}


def first_line(path: Path) -> str:
    return path.read_text().strip("\0\n") if path.exists() else "unknown"


def describe_board(model: Path, packages: list[str]) -> None:
    names = [Path("/proc/device-tree/model"), Path("/sys/class/dmi/id/product_name")]
    board = first_line(next(filter(Path.exists, names), names[0]))
    print(f"- Board: {board}; {platform.machine()}, Linux {platform.release()}")
    print(f"- {len(os.sched_getaffinity(0))} cores, governor {first_line(CPUS / 'cpu0/cpufreq/scaling_governor')}")
    print(f"- Junco {junco.__version__} ({junco.Engine(model).isa}); peers: {', '.join(packages) or 'none installed'}")


def compare(models: list[Path], threads: int, rounds: int, loaders: dict[str, peers.Loader]) -> None:
    ours = {"Junco": peers.load_junco, "Junco half": peers.load_junco_half}
    columns = [f"{name} ms" for name in [*ours, *loaders]]
    report.heading(report.threads(threads), ["Model", *columns, "over fastest", "half over it"])
    ratios: list[list[float | None]] = []
    for path in models:
        inputs = peers.random_inputs(path)
        runs = {name: load(path, threads, inputs) for name, load in ours.items()}
        times = time_rounds(runs | speed.start_those_that_can(loaders, path, threads, inputs), rounds)
        medians = {name: statistics.median(values) for name, values in times.items()}
        fastest = min(loaders.keys() & medians, key=medians.__getitem__, default=None)
        ratios.append([ratio(times[fastest], times[name]) if fastest else None for name in ours])
        cells = (report.number(medians.get(name)) for name in [*ours, *loaders])
        report.row(path.stem, *cells, *map(report.times, ratios[-1]))
    report.row("**geometric mean**", *[""] * len(columns), *map(report.mean_times, zip(*ratios, strict=True)))


def speed_suite() -> list[Path]:
    sys.path.append(str(Path(__file__).resolve().parents[1] / "tests" / "support"))
    import corpus

    corpus.main()
    return [corpus.FOLDER / "tflite" / f"{name}.tflite" for name in corpus.SPEED_SUITE]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", type=Path, help="default: the speed suite, which is downloaded")
    parser.add_argument("--threads", type=int, action="append", help="may be repeated; default: 1, and up to 4")
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    models, loaders = options.models or speed_suite(), installed_peers()
    try:
        describe_board(models[0], [peers.name_and_version(package) for package in loaders])
        for threads in options.threads or sorted({1, min(len(os.sched_getaffinity(0)), 4)}):
            compare(models, threads, options.rounds, loaders)
    except junco.Error as error:
        sys.exit(str(error))
    if (sensor := Path("/sys/class/thermal/thermal_zone0/temp")).exists():
        print(f"\nThe board ended at {int(sensor.read_text()) / 1000:.0f} °C. A Raspberry Pi slows down from 80 °C.")


if __name__ == "__main__":
    main()
