"""Times Junco beside other engines, and prints Markdown tables. Leave the machine idle meanwhile."""

import argparse
import os
import shutil
from functools import partial
from importlib.metadata import version
from pathlib import Path

import accuracy
import builds
import chart
import corpus
import decode
import endurance
import footprint
import gpu
import growth
import junco
import modern
import modern_speed
import peers
import pipeline
import saved_models
import scaling
import speed

CORPUS = corpus.FOLDER
FEATURES = ("avx", "fma", "asimd", "i8mm", "amx", "sve", "bf16")
MEASURES = {
    "convolutional": ("speed", "footprint", "scaling", "growth", "pipeline", "tensorflow", "endurance", "gpu"),
    "modern": ("speed", "footprint", "decode", "accuracy"),
}


def corpus_models(rest: bool) -> list[Path]:
    corpus.main()
    names = [name for name in corpus.MODELS if name not in corpus.SPEED_SUITE] if rest else corpus.SPEED_SUITE
    return [CORPUS / "tflite" / f"{name}.tflite" for name in names]


def describe_machine(model: Path) -> None:
    lines = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    cpu = {key.strip(): value.strip() for key, _, value in lines}
    flags = [flag for flag in (cpu.get("flags") or cpu.get("Features", "")).split() if flag.startswith(FEATURES)]
    identity = ", ".join(f"{key} {cpu[key]}" for key in ("cpu family", "model", "CPU part") if key in cpu)
    print(f"- CPU: {cpu.get('model name', 'unnamed')} ({identity}), {len(os.sched_getaffinity(0))} cores")
    print(f"- Flags: {' '.join(flags)}")
    others = ", ".join(f"{name} {version(name)}" for name in ("ai-edge-litert", "openvino", "onnxruntime"))
    print(f"- Junco {junco.__version__} ({junco.Engine(model).isa}), {others}")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, help="default: the corpus's speed suite, or eight Keras models")
    parser.add_argument("--rest", action="store_true", help="the corpus's other models instead")
    parser.add_argument(
        "--suite", choices=MEASURES, default="convolutional", help="bench/export.py makes the modern one"
    )
    parser.add_argument("--measure", choices=sorted(set().union(*MEASURES.values())), default="speed")
    parser.add_argument("--threads", type=int, action="append", help="may be repeated; default: 1 and 2")
    parser.add_argument("--photo", type=Path, default=CORPUS / "images" / "cat_1080p.jpg", help="for the pipeline")
    parser.add_argument("--device", default="gpu", help="which GPU to measure, as in gpu:1")
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--no-openvino", action="store_true")
    parser.add_argument("--openvino-f32", action="store_true", help="keep OpenVINO from computing in 16 bits")
    parser.add_argument("--precision", choices=("full", "half"), default="full", help="Junco's, beside OpenVINO")
    parser.add_argument("--against", type=Path, metavar="FOLDER", help="time beside the build of Junco installed there")
    parser.add_argument("--chart", type=Path, metavar="OUT.svg", help="also draw the speed-ups")
    parser.add_argument("--used", type=int, default=100, help="the positions of the KV cache in use when decoding")
    parser.add_argument("--llama-bench", type=Path, default=shutil.which("llama-bench"), help="default: that on PATH")
    modern.add_options(parser)
    options = parser.parse_args()
    if options.measure not in MEASURES[options.suite]:
        parser.error(f"the {options.suite} suite has only these measures: {', '.join(MEASURES[options.suite])}")
    if options.precision == "half" and (options.suite == "modern" or options.measure != "speed" or options.against):
        parser.error("--precision applies only to the speed of the convolutional suite beside its peers")
    return options


def compare_modern(options: argparse.Namespace, thread_counts: list[int]) -> None:
    cases = [case for case in modern.chosen_cases(options) if case.is_language_model or options.measure != "decode"]
    if not cases:
        raise SystemExit("The suite has no such model in such a recipe for this measure.")
    for case in cases:
        if not case.tflite.exists():
            raise SystemExit(f"{case.tflite} is missing; make it with bench/export.py")
    describe_machine(min((case.tflite for case in cases), key=lambda path: path.stat().st_size))
    for threads in thread_counts:
        if options.measure == "decode":
            decode.compare(cases, threads, options.rounds, options.used, options.llama_bench)
        elif options.measure == "accuracy":
            accuracy.compare(cases, threads)
        elif options.measure == "footprint":
            paths, language = [case.tflite for case in cases], [case.tflite for case in cases if case.is_language_model]
            footprint.compare(paths, threads, options.rounds, with_second=False, language_models=language)
        else:
            modern_speed.compare(cases, threads, options.rounds)


def main() -> None:
    options = parse_options()
    thread_counts = options.threads or [1, 2]
    if options.suite == "modern":
        return compare_modern(options, thread_counts)
    if options.measure == "growth":
        return growth.compare(options.rounds)
    beside_tensorflow = options.measure == "tensorflow"
    models = options.models or (saved_models.export() if beside_tensorflow else corpus_models(options.rest))

    describe_machine(models[0])
    if beside_tensorflow:
        saved_models.compare(models, thread_counts, options.rounds)
    elif options.measure == "pipeline":
        detector = options.models[0] if options.models else CORPUS / "tflite" / "ssd_mobilenet_v1_u8.tflite"
        pipeline.compare(detector, options.photo, thread_counts, options.rounds)
    elif options.measure == "gpu":
        gpu.compare(models, options.device, options.rounds)
    elif options.measure == "scaling":
        scaling.compare(models, thread_counts, options.rounds)
    elif options.measure == "endurance":
        for threads in thread_counts:
            endurance.compare(models, threads)
    elif options.measure == "footprint":
        for threads in thread_counts:
            footprint.compare(models, threads, options.rounds, with_second=True)
    elif options.against:
        for threads in thread_counts:
            builds.compare(models, options.against, threads, options.rounds)
    else:
        ours = peers.load_junco_half if options.precision == "half" else peers.load_junco
        openvino = None if options.no_openvino else partial(peers.load_openvino, f32=options.openvino_f32)
        results = {count: speed.compare(models, count, options.rounds, ours, openvino) for count in thread_counts}
        if options.chart:
            options.chart.write_text(chart.draw(results))


if __name__ == "__main__":
    main()
