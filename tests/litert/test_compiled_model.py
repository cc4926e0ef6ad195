"""junco.compiled_model, against LiteRT's module of that name."""

import inspect
import subprocess
import sys

import numpy as np
import pytest
from ai_edge_litert import compiled_model as litert

from decoder import decoder
from junco import compiled_model as ours
from sequences import apply
from support import EXAMPLE
from tflite_writer import Writer


def negations(has_signature=True):
    """The names' order differs from the graph's."""
    w = Writer()
    a, b, c = (w.input(np.float32, [size], shapeSignature=[-1]) for size in (1, 2, 3))
    x, y, z = (apply(w, "NEG", each, shape=[size + 1]) for size, each in enumerate((a, b, c)))
    if has_signature:
        w.signature("main", {"m": c, "z": a, "a": b}, {"q": y, "x": x, "b": z})
    return w.finish(x, y, z)


def description(model):
    found = [model.get_signature_list(), model.get_signature_index("absent"), model.is_fully_accelerated()]
    for index in range(model.get_num_signatures()):
        key = model.get_signature_by_index(index)["key"]
        found += [model.get_signature_by_index(index), model.get_signature_index(key)]
        found += [model.get_input_tensor_details(key), model.get_output_tensor_details(key)]
        found += [model.get_input_buffer_requirements(1, index), model.get_output_buffer_requirements(1, index)]
        buffers = model.create_input_buffers(index) + model.create_output_buffers(index)
        found += [buffer.get_tensor_details() for buffer in buffers]
    return found


@pytest.mark.parametrize("has_signature", [True, False])
def test_a_model_is_described_as_in_litert(has_signature):
    content = negations(has_signature)
    models = [api.CompiledModel.from_buffer(content) for api in (ours, litert)]
    assert description(models[0]) == description(models[1])
    for model in models:
        model.resize_input_tensor(1, [5])
    assert description(models[0]) == description(models[1])


@pytest.mark.parametrize(
    "name", ["CompiledModel", "TensorBuffer", "Environment", "Options", "CpuOptions", "GpuOptions"]
)
def test_methods_take_litert_s_arguments(name):
    for method, theirs in inspect.getmembers(getattr(litert, name), inspect.isroutine):
        if not method.startswith("_") or (method == "__init__" and name.endswith("Options")):
            own = getattr(getattr(ours, name), method)
            assert list(inspect.signature(own).parameters) == list(inspect.signature(theirs).parameters)


def generate(api, content, alternates):
    """Runs both signatures on one set of caches, or else on two that take turns as the input and the output."""
    model = api.CompiledModel.from_buffer(content, options=api.Options(cpu_options=api.CpuOptions(num_threads=2)))
    names = ["kv_cache_0", "kv_cache_1"]
    sets = [{name: model.create_input_buffer_by_name("decode", name) for name in names} for _ in range(1 + alternates)]
    for buffer in sets[0].values():
        buffer.write(np.zeros(96, np.float32))
    results = []
    for key, position, tokens in [("prefill", 0, [3, 1, 4, 1]), ("decode", 4, [5]), ("decode", 5, [9])]:
        given = {"tokens": np.int32(tokens), "input_pos": np.int32([position])}
        inputs = {name: model.create_input_buffer_by_name(key, name) for name in given}
        for name, array in given.items():
            inputs[name].write(array)
        logits = model.create_output_buffer_by_name(key, "logits")
        model.run_by_name(key, inputs | sets[0], sets[-1] | {"logits": logits})
        results += [logits.read(16 * len(tokens), np.float32), sets[-1][names[1]].read(96, np.float32)]
        sets.reverse()
    return np.concatenate(results)


@pytest.mark.parametrize("alternates", [False, True])
def test_caches_carry_over_as_in_litert(alternates):
    content = decoder()
    np.testing.assert_allclose(generate(ours, content, alternates), generate(litert, content, True), atol=5e-3)


def test_buffers_are_taken_in_order_and_after_a_resize():
    with ours.CompiledModel.from_buffer(negations()) as model:
        for size in (1, 4):
            model.resize_input_tensor_by_name("main", "z", [size])
            inputs, outputs = model.create_input_buffers(0), model.create_output_buffers(0)
            for value in (1, 2):
                inputs[0].write(np.full(size, value, np.float32))
                model.run_by_index(0, inputs, outputs)
                assert outputs[0].read(size, np.float32).tolist() == [-value] * size
    with pytest.raises(RuntimeError, match="closed"):
        model.run_by_index(0, inputs, outputs)


@pytest.mark.parametrize("api", [ours, litert])
def test_a_dynamic_axis_follows_the_input_s_buffer(api):
    model = api.CompiledModel.from_buffer(negations())
    inputs, outputs = model.create_input_buffers(0), model.create_output_buffers(0)
    inputs[0] = api.TensorBuffer.create_from_host_memory(np.float32([1, 2, 3]))
    outputs[0] = api.TensorBuffer.create_from_host_memory(np.zeros(3, np.float32))
    model.run_by_index(0, inputs, outputs)
    assert outputs[0].read(3, np.float32).tolist() == [-1, -2, -3]


def test_an_output_with_two_names_fills_both_buffers():
    w = Writer()
    y = apply(w, "NEG", x := w.input(np.float32, [1]))
    w.signature("main", {"x": x}, {"a": y, "b": y})
    model, arrays = ours.CompiledModel.from_buffer(w.finish(y)), np.float32([[3], [0], [0]])
    given, *results = map(ours.TensorBuffer.create_from_host_memory, arrays)
    model.run_by_index(0, [given], results)
    assert arrays.tolist() == [[3], [-3], [-3]]


MISTAKES = [
    "api.CompiledModel.from_file('absent.tflite')",
    "api.CompiledModel.from_buffer(bytes(100))",
    "api.CompiledModel.from_buffer(content, api.HardwareAccelerator.CPU, options=api.Options())",
    "model.get_input_tensor_details('absent')",
    "model.get_input_buffer_requirements(9)",
    "model.create_input_buffers(1)",
    "model.create_output_buffer_by_name('main', 'absent')",
    "model.run_by_index(0, inputs[:2], outputs)",
    "model.run_by_index(1, inputs, outputs)",
    "model.run_by_index(0, inputs, outputs[::-1])",
    "model.run_by_name('main', dict(zip('zam', inputs)), {})",
    "model.run_by_name('absent', {}, {})",
    "model.run_by_index(0, inputs, outputs), inputs[0].destroy(), model.run_by_index(0, inputs, outputs)",
    "model.resize_input_tensor(0, [2, 2])",
    "model.resize_input_tensor(3, [2])",
    "model.resize_input_tensor_by_name('main', 'absent', [2])",
    "inputs[0].write(np.zeros(2, np.float32))",
    "inputs[0].write(np.zeros(1))",
    "inputs[0].write([1.0])",
    "inputs[0].read(2, np.float32)",
    "api.TensorBuffer.create_from_host_memory(np.zeros(4, np.float32)[::2])",
    "api.Environment.create(api.EnvironmentOptions(), runtime_path='.')",
]


@pytest.mark.parametrize("mistake", MISTAKES)
def test_mistakes_raise_litert_s_errors(mistake):
    errors, content = [], negations()
    for api in (ours, litert):
        model = api.CompiledModel.from_buffer(content)
        buffers = {"inputs": model.create_input_buffers(0), "outputs": model.create_output_buffers(0)}
        with pytest.raises((RuntimeError, ValueError)) as caught:
            eval(mistake, {"api": api, "model": model, "content": content, "np": np, **buffers})
        errors.append(caught.value)
    assert isinstance(errors[0], type(errors[1]))


def test_a_buffer_of_another_type_is_refused():
    model = ours.CompiledModel.from_buffer(negations())
    integers = ours.TensorBuffer.create_from_host_memory(np.zeros(3, np.int32))
    with pytest.raises(RuntimeError, match="holds float32, but its buffer holds int32"):
        model.run_by_index(0, [integers] * 3, model.create_output_buffers(0))


def test_a_missing_device_is_an_error_unless_the_cpu_is_allowed():
    devices = ours.HardwareAccelerator
    with pytest.raises(RuntimeError, match="on the CPU or a GPU"):
        ours.CompiledModel.from_file(EXAMPLE, devices.NPU)
    model = ours.CompiledModel.from_file(EXAMPLE, devices.NPU | devices.GPU | devices.CPU)
    outputs = model.create_output_buffers(0)
    model.run_by_index(0, model.create_input_buffers(0), outputs)
    count = model.get_output_buffer_requirements(0)["buffer_size"] // 4
    assert outputs[0].read(count, np.float32).sum() == pytest.approx(1, abs=1e-3)


def test_the_drop_in_replaces_each_module():
    program = """
from ai_edge_litert.compiled_model import CompiledModel
from ai_edge_litert.cpu_kernel_mode import CpuKernelMode
from ai_edge_litert.cpu_options import CpuOptions
from ai_edge_litert.environment import Environment
from ai_edge_litert.gpu_options import GpuOptions
from ai_edge_litert.hardware_accelerator import HardwareAccelerator
from ai_edge_litert.options import Options
from ai_edge_litert.tensor_buffer import TensorBuffer
print(*(each.__module__.partition(".")[0] for each in list(globals().values())[-8:]))
"""
    printed = subprocess.check_output([sys.executable, "-m", "junco.dropin", "-c", program], text=True)
    assert printed.split() == ["junco"] * 8
