"""libtensorflowlite_c.so, as programs and bindings use it."""

import ctypes
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_int, c_size_t, c_void_p

import numpy as np
import pytest
from ai_edge_litert import interpreter as litert

from c_api import (
    CANCELLED,
    DELEGATE_ERROR,
    ERROR,
    LIBRARY,
    OK,
    REPORTER,
    Interpreter,
    api,
    items,
    read,
    sizes,
    write,
)
from sequences import apply
from support import EXAMPLE, ROOT, distance, litert_answers, noise
from test_interpreter import recurrent_sum
from test_resources import accumulator
from tflite_writer import Writer, stored_bytes, table

PROGRAMS = ROOT / "tests" / "litert"

# What the Unity, Go, Rust and Dart bindings import from the library on Linux, by prefix.
IMPORTED = {
    "": "Version ExtensionApisVersion SchemaVersion SetAllowBufferHandleOutput XNNPackWeightsCacheDelete",
    "Model": "Create CreateFromFile Delete",
    "InterpreterOptions": """Create Delete SetNumThreads SetErrorReporter AddDelegate AddOpaqueDelegate AddBuiltinOp
        AddCustomOp AddRegistrationExternal SetOpResolver SetOpResolverV1 SetUseNNAPI SetEnableDelegateFallback""",
    "Interpreter": """Create CreateWithSelectedOps Delete AllocateTensors Invoke Cancel ResizeInputTensor GetInputTensor
        GetInputTensorCount GetInputTensorIndex GetOutputTensor GetOutputTensorCount GetOutputTensorIndex
        GetSignatureCount GetSignatureKey GetSignatureRunner GetVariableTensorCount ResetVariableTensors
        ModifyGraphWithDelegate""",
    "SignatureRunner": """AllocateTensors Delete Invoke ResizeInputTensor GetInputCount GetInputName GetInputTensor
        GetOutputCount GetOutputName GetOutputTensor""",
    "Tensor": "Type NumDims Dim ByteSize Data Name QuantizationParams CopyFromBuffer CopyToBuffer",
    "RegistrationExternal": "Create Delete GetBuiltInCode SetInit SetFree SetPrepare SetInvoke",
    "XNNPackDelegate": """OptionsDefault Create CreateWithThreadpool Delete GetThreadPool InMemoryFilePath
        CanUseInMemoryWeightCacheProvider""",
    "XNNPackDelegateWeightsCache": "Create CreateWithSize FinalizeHard FinalizeSoft Delete",
    "GpuDelegate": "OptionsV2Default V2Create V2Delete",
    "NnapiDelegate": "OptionsDefault Create Delete",
    "ExternalDelegate": "OptionsDefault OptionsInsert Create Delete",
}


def exported():
    return subprocess.check_output(["nm", "-D", "--defined-only", "-j", LIBRARY], text=True).split()


def doubler():
    w = Writer()
    x = w.input(np.float32, [1, 2], shapeSignature=[-1, 2])
    return w.finish(apply(w, "RESHAPE", apply(w, "ADD", x, x), [-1, 2]))


def test_the_library_exports_what_bindings_import_and_nothing_of_another_kind():
    assert {f"TfLite{prefix}{name}" for prefix in IMPORTED for name in IMPORTED[prefix].split()} <= set(exported())
    assert all(name.startswith("TfLite") for name in exported())


def c_program(folder):
    linking = [f"-L{LIBRARY.parent}", "-ltensorflowlite_c"]
    subprocess.check_call(["cc", "-Wall", "-Werror", PROGRAMS / "run_model.c", *linking, "-o", folder / "run"])
    return [folder / "run"]


def csharp_program(folder):
    subprocess.check_call(["mcs", "-nowarn:649", f"-out:{folder / 'run.exe'}", PROGRAMS / "RunModel.cs"])
    return ["mono", folder / "run.exe"]


@pytest.mark.parametrize("build", [c_program, pytest.param(csharp_program, marks=pytest.mark.slow)])
def test_a_program_gets_litert_s_answers_and_prints_nothing(corpus, tmp_path, build):
    path = corpus / "tflite" / "face_detection_short_f16.tflite"
    (detail,) = litert.Interpreter(str(path)).get_input_details()
    pixels = noise(np.random.default_rng(0), detail["dtype"], detail["shape"], -1, 1)
    expected = next(litert_answers(path.read_bytes(), [pixels]))
    files = [tmp_path / name for name in ("pixels", "boxes", "scores")]
    pixels.tofile(files[0])
    environment = {**os.environ, "LD_LIBRARY_PATH": str(LIBRARY.parent)}
    result = subprocess.run([*build(tmp_path), path, *files], env=environment, capture_output=True, check=False)
    assert (result.returncode, result.stdout + result.stderr) == (0, b"")
    for file, wanted in zip(files[1:], expected, strict=True):
        assert distance(np.fromfile(file, wanted.dtype).reshape(wanted.shape), wanted, quantized=False) <= 1


def test_the_fields_of_each_tensor_are_litert_s_details(corpus):
    content = (corpus / "tflite" / "keyword_spotting_i8.tflite").read_bytes()
    theirs = litert.Interpreter(model_content=content)
    details = theirs.get_tensor_details()
    with Interpreter(content) as it:
        for detail in details:
            tensor, codes = it.GetTensor(detail["index"]).contents, detail["quantization_parameters"]
            assert (tensor.name.decode(), items(tensor.dims)) == (detail["name"], detail["shape"].tolist())
            assert (items(tensor.dims_signature) or items(tensor.dims)) == detail["shape_signature"].tolist()
            assert api.TypeGetName(tensor.type).decode().lower() == detail["dtype"].__name__
            assert (tensor.scale, tensor.zero_point) == detail["quantization"]
            if codes["scales"].size:
                affine = tensor.affine.contents
                assert (tensor.quantization_type, affine.axis) == (1, codes["quantized_dimension"])
                assert items(affine.scale) == codes["scales"].view(np.int32).tolist()
                assert items(affine.zero_point) == codes["zero_points"].tolist()
            if tensor.data:
                assert ctypes.string_at(tensor.data, tensor.bytes) == theirs.get_tensor(detail["index"]).tobytes()
        assert not it.GetTensor(len(details))


def test_tensors_stay_at_their_addresses_through_resizes_that_work_and_that_fail():
    with Interpreter(doubler()) as it:
        x, inner, y = it.GetInputTensor(0), it.GetTensor(1), it.GetOutputTensor(0)
        assert (write(x, np.float32([1, 2])), it.Invoke()) == (ERROR, ERROR)
        assert it.ResizeInputTensor(0, *sizes(1, 3)) == OK
        assert (api.TensorByteSize(x), it.AllocateTensors()) == (12, ERROR)
        assert "RESHAPE" in it.messages[-1]
        for rows in (2, 1):
            assert (it.ResizeInputTensor(0, *sizes(rows, 2)), it.Invoke(), it.AllocateTensors()) == (OK, ERROR, OK)
            assert (write(x, np.float32([1])), write(x, np.float32([1, 2] * rows)), it.Invoke()) == (ERROR, OK, OK)
            assert (read(y), api.TensorDim(inner, 0)) == ([[2, 4]] * rows, rows)


def test_bad_indices_and_shapes_are_errors():
    with Interpreter(doubler()) as it:
        for index in (-1, 99, 2**31 - 1):
            for getter in (it.GetInputTensor, it.GetOutputTensor, it.GetTensor, it.GetVariableTensor):
                assert not getter(index)
            assert (it.GetInputTensorIndex(index), api.TensorDim(it.GetInputTensor(0), index)) == (-1, -1)
            assert (it.GetSignatureKey(index), it.ResizeInputTensor(index, *sizes(1, 2))) == (None, ERROR)
        for shape in (sizes(-1, 2), sizes(*[1] * 9), sizes(*[2**31 - 1] * 4), (None, 2), (sizes(1)[0], -1)):
            assert it.ResizeInputTensor(0, *shape) == ERROR
        assert len(it.messages) == 8
        assert (it.AllocateTensors(), it.Invoke()) == (OK, OK)


def test_every_function_takes_null_for_any_argument():
    # Those that return a struct take a hidden address first, which is the compiler's to give.
    names = [name.removeprefix("TfLite") for name in exported() if not name.endswith("Default")]
    script = f"""
from c_api import Interpreter, api
for name in {names}:
    getattr(api, name)(*[None] * 10)
    with Interpreter({accumulator()}) as it:
        owners = {{"InterpreterOptions": api.InterpreterOptionsCreate(), "Interpreter": it.handle,
                   "SignatureRunner": it.GetSignatureRunner(b"add"), "Tensor": it.GetInputTensor(0)}}
        owner = next((owners[prefix] for prefix in owners if name.startswith(prefix)), None)
        if not name.startswith(("InterpreterCreate", "InterpreterDelete", "TensorRealloc")):
            getattr(api, name)(owner, *[None] * 9)
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT / "tests" / "support", check=False).returncode == 0


def test_a_bad_file_is_reported_in_a_message_that_is_safe_as_a_format(capfd):
    messages = []
    reporter = REPORTER(lambda _, text, __: messages.append(text))
    assert not api.ModelCreateFromFileWithErrorReporter(b"100%s.tflite", reporter, None)
    assert b"100%%s.tflite" in messages[0]
    assert not api.ModelCreate(b"<html></html>", c_size_t(13))
    assert capfd.readouterr().err.startswith("junco: ")


def test_signature_runners_share_variables_and_tensors_with_their_interpreter():
    with Interpreter(accumulator()) as it:
        assert [it.GetSignatureKey(index) for index in range(it.GetSignatureCount())] == [b"get", b"add"]
        add, get = it.GetSignatureRunner(b"add"), it.GetSignatureRunner(b"get")
        assert not it.GetSignatureRunner(b"absent")
        assert (api.SignatureRunnerGetInputCount(add), api.SignatureRunnerGetInputName(add, 0)) == (1, b"x")
        assert not api.SignatureRunnerGetInputTensor(add, b"total")
        assert "has no input 'total'" in it.messages[-1]
        assert api.SignatureRunnerResizeInputTensor(add, b"x", *sizes(3)) == ERROR
        assert (api.SignatureRunnerAllocateTensors(add), api.SignatureRunnerAllocateTensors(get)) == (OK, OK)
        assert write(it.GetInputTensor(0), np.float32([1, 2])) == OK
        assert (api.SignatureRunnerInvoke(add), it.Invoke(), api.SignatureRunnerInvoke(get)) == (OK, OK, OK)
        assert read(api.SignatureRunnerGetOutputTensor(get, b"total")) == [106]
    api.SignatureRunnerDelete(add)


def test_a_model_without_signatures_has_a_runner_for_the_null_key():
    with Interpreter(doubler()) as it:
        runner = it.GetSignatureRunner(None)
        assert api.SignatureRunnerResizeInputTensor(runner, b"t0", *sizes(3, 2)) == OK
        assert api.SignatureRunnerAllocateTensors(runner) == OK
        assert read(api.SignatureRunnerGetOutputTensor(runner, b"t3")) == [[0, 0]] * 3


def test_strings_go_in_and_out_as_a_count_offsets_and_bytes():
    def packed(*words):
        return stored_bytes(np.array(words, object), "STRING")

    w = Writer()
    content = w.finish(apply(w, "GATHER", w.input("string", [2]), [1, 0], options=table("GatherOptions")))
    with Interpreter(content) as it:
        words, flipped = it.GetInputTensor(0), it.GetOutputTensor(0).contents
        assert (write(words, packed(b"a\0b", b"")), it.AllocateTensors(), it.Invoke()) == (OK, OK, OK)
        assert ctypes.string_at(flipped.data, flipped.bytes) == packed(b"", b"a\0b")
        for bad in (b"", packed(b"one"), packed(b"a", b"b")[:-1], np.int32([2, 16, -1, 16])):
            assert (write(words, bad), it.Invoke()) == (OK, ERROR)

        # The Go binding frees the buffer and puts one of its own in the struct.
        own = ctypes.create_string_buffer(packed(b"one", b"two"))
        ctypes.CDLL(None).free(c_void_p(words.contents.data))
        words.contents.data, words.contents.bytes, words.contents.allocation_type = ctypes.addressof(own), len(own), 1
        assert it.Invoke() == OK
        assert ctypes.string_at(flipped.data, flipped.bytes) == packed(b"two", b"one")


def test_an_output_follows_a_shape_that_depends_on_the_data():
    w = Writer()
    with Interpreter(w.finish(apply(w, "WHERE", w.input(bool, [3]), dtype=np.int64))) as it:
        found = it.GetOutputTensor(0)
        it.AllocateTensors()
        for flags in ([1, 0, 1], [0, 0, 0], [1, 1, 1], [0, 1, 0]):
            assert (write(it.GetInputTensor(0), flags), it.Invoke()) == (OK, OK)
            assert read(found, np.int64) == np.argwhere(flags).tolist()


def test_recurrent_state_can_be_read_and_reset():
    with Interpreter(recurrent_sum()) as it:
        assert it.GetVariableTensorCount() == 1
        state = it.GetVariableTensor(0)
        assert (it.AllocateTensors(), write(it.GetInputTensor(0), np.float32([3]))) == (OK, OK)
        assert (it.Invoke(), it.Invoke(), read(state), state.contents.is_variable) == (OK, OK, [[6]], True)
        assert (it.ResetVariableTensors(), it.Invoke(), read(it.GetOutputTensor(0))) == (OK, OK, [[3]])


def test_a_program_may_bring_its_own_buffers():
    x, y = np.float32([1, 2]), np.float32([0, 0])
    with Interpreter(doubler()) as it:
        for index, array in ((0, x), (3, y)):
            assert it.SetCustomAllocationForTensor(index, (c_size_t * 2)(array.ctypes.data, 3), None) == ERROR
            assert it.SetCustomAllocationForTensor(index, (c_size_t * 2)(array.ctypes.data, 8), None) == OK
        assert (it.AllocateTensors(), it.Invoke(), y.tolist()) == (OK, OK, [2, 4])
        assert (it.ResizeInputTensor(0, *sizes(2, 2)), it.AllocateTensors(), it.Invoke()) == (OK, ERROR, ERROR)
        assert write(it.GetInputTensor(0), np.float32([1, 2, 3, 4])) == ERROR


def endless_if_true():
    w = Writer()
    for graph in (w.subgraph(), w.subgraph()):
        graph.close(graph.input(bool, []))
    options = table("WhileOptions", condSubgraphIndex=1, bodySubgraphIndex=2)
    return w.finish(apply(w, "WHILE", w.input(bool, []), options=options))


def test_a_run_can_be_cancelled_if_that_was_enabled():
    with Interpreter(endless_if_true(), EnableCancellation=True) as it, ThreadPoolExecutor(1) as pool:
        assert (it.AllocateTensors(), write(it.GetInputTensor(0), [1])) == (OK, OK)
        run = pool.submit(it.Invoke)
        while not run.done():
            time.sleep(0.01)
            assert it.Cancel() == OK
        assert run.result() == CANCELLED
        assert (it.Cancel(), write(it.GetInputTensor(0), [0]), it.Invoke()) == (OK, OK, OK)


def test_deleting_an_interpreter_cancels_its_run_and_waits():
    with ThreadPoolExecutor(1) as pool, Interpreter(endless_if_true()) as it:
        assert (it.AllocateTensors(), write(it.GetInputTensor(0), [1]), it.Cancel()) == (OK, OK, ERROR)
        clock = pool.submit(lambda: time.pthread_getcpuclockid(threading.get_ident())).result()
        run = pool.submit(it.Invoke)
        # Only the loop can use this much of that thread's time.
        while time.clock_gettime(clock) < 0.05:
            time.sleep(0.01)
    assert run.result() == CANCELLED


def test_an_xnnpack_delegate_sets_the_number_of_threads():
    def threads():
        return set(os.listdir("/proc/self/task"))

    three, five = (api.XNNPackDelegateCreate(byref(c_int(count))) for count in (3, 5))
    before = threads()
    with Interpreter(EXAMPLE.read_bytes(), SetNumThreads=2, AddDelegate=three) as it:
        assert (it.ResizeInputTensor(0, *sizes(1, 300, 300, 3)), it.AllocateTensors(), it.Invoke()) == (OK, OK, OK)
        assert len(threads() - before) == 2
        before = threads()
        assert (it.ModifyGraphWithDelegate(five), it.Invoke(), it.messages) == (OK, OK, [])
        assert len(threads() - before) == 4
    api.XNNPackDelegateDelete(three)
    api.XNNPackDelegateDelete(five)


def test_delegates_that_cannot_be_used_leave_the_model_on_the_cpu_and_say_so(doubles):
    gpu, foreign = api.GpuDelegateV2Create(None), ctypes.create_string_buffer(64)
    with Interpreter(doubler(), SetUseNNAPI=True, AddDelegate=gpu, AddOpaqueDelegate=foreign) as it:
        assert (it.ModifyGraphWithDelegate(None), it.AllocateTensors(), it.Invoke()) == (DELEGATE_ERROR, OK, OK)
        for message, cause in zip(it.messages, ["nnapi", "vulkan", "opaque interface", "null"], strict=True):
            assert cause in message.lower()
    api.GpuDelegateV2Delete(gpu)


def test_it_is_installed_apart_from_the_real_library(tmp_path):
    subprocess.check_call(["cmake", "--install", LIBRARY.parent / "src" / "litert" / "c_api", "--prefix", tmp_path])
    assert (tmp_path / "lib" / "junco" / LIBRARY.name).is_file()
