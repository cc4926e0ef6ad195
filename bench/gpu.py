"""Junco on a GPU: whether it gives the CPU's answers, and its time beside LiteRT's GPU accelerator."""

import json
import math
import statistics
import subprocess
import sys
from pathlib import Path

import junco
import peers
import report
from timing import ratio, time_rounds

COMMAND = Path(sys.executable).with_name("junco")


def load_litert(path: Path, float16: bool, inputs: peers.Inputs) -> peers.Run:
    """Its WebGPU accelerator, which runs through Vulkan on Linux, with the CPU for the ops that it lacks."""
    from ai_edge_litert.compiled_model import CompiledModel
    from ai_edge_litert.hardware_accelerator import HardwareAccelerator
    from ai_edge_litert.options import GpuOptions, Options

    devices = HardwareAccelerator.GPU | HardwareAccelerator.CPU
    options = Options(hardware_accelerators=devices, gpu_options=GpuOptions(enforce_f32=not float16))
    model = CompiledModel.from_file(str(path), options=options)
    sources, results = model.create_input_buffers(0), model.create_output_buffers(0)
    layouts = [(math.prod(details["shape"]), details["dtype"]) for details in (r.get_tensor_details() for r in results)]

    def run() -> object:
        for source, values in zip(sources, inputs, strict=True):
            source.write(values)
        model.run_by_index(0, sources, results)
        return [result.read(*layout) for result, layout in zip(results, layouts, strict=True)]

    run()
    return run


def check(path: Path, device: str, float16: bool) -> tuple[bool, float]:
    """The verdict of `junco check`, and the distance of the worst output."""
    command = [str(COMMAND), "check", str(path), "--device", device, "--json", *["--precision=half"] * float16]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if not result.stdout:
        raise SystemExit(result.stderr.strip())
    found = json.loads(result.stdout)
    return found["agrees"], max(math.inf if each["distance"] is None else each["distance"] for each in found["outputs"])


def measure(path: Path, device: str, float16: bool, rounds: int) -> bool:
    """Prints a model's row, and tells whether it agrees."""
    agrees, distance = check(path, device, float16)
    inputs = peers.random_inputs(path)
    engine = junco.Engine(path, device=device, precision="half" if float16 else "full")
    runs: dict[str, peers.Run] = {"junco": lambda: engine.run(inputs)}
    try:
        runs["litert"] = load_litert(path, float16, inputs)
    except (RuntimeError, ValueError) as error:
        print(f"LiteRT cannot run {path.name} on a GPU: {error}", file=sys.stderr)
    times = time_rounds(runs, rounds)
    theirs = times.get("litert")
    report.row(
        path.stem,
        f"{engine.placement.get('gpu', 0)} of {sum(engine.placement.values())}",
        f"{distance:.1e}{'' if agrees else ' WRONG'}",
        report.number(statistics.median(times["junco"])),
        report.number(statistics.median(theirs) if theirs else None),
        report.times(ratio(theirs, times["junco"]) if theirs else None),
    )
    return agrees


def compare(models: list[Path], device: str, rounds: int) -> None:
    """Each time includes the copies of inputs and outputs. LiteRT picks its GPU itself, and logs which."""
    probe = junco.Engine(models[0], device=device)
    print(f"- Device: {probe.device}, {probe.device_info.name}")
    if probe.fallback_reason:
        print(f"- Note: {probe.fallback_reason}")
    verdicts = []
    for float16 in (False, True):
        columns = ["Model", "GPU nodes", "from the CPU", "Junco ms", "LiteRT ms", "over LiteRT"]
        report.heading("float16" if float16 else "float32", columns)
        verdicts += [measure(path, device, float16, rounds) for path in models]
    if not all(verdicts):
        raise SystemExit(f"{verdicts.count(False)} of {len(verdicts)} results are too far from the CPU's")
