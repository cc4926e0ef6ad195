"""libtensorflowlite_c.so through ctypes. Functions go by their names without "TfLite"."""

import ctypes
from ctypes import POINTER, c_bool, c_char_p, c_float, c_int, c_size_t, c_void_p

import numpy as np

from support import BUILD

LIBRARY = BUILD / "libtensorflowlite_c.so"
OK, ERROR, DELEGATE_ERROR, UNRESOLVED_OPS, CANCELLED = 0, 1, 2, 7, 8
REPORTER = ctypes.CFUNCTYPE(None, c_void_p, c_char_p, c_void_p)


class Handle(c_void_p):
    """Unlike its base, it is not turned into an int when a function returns it."""


class Affine(ctypes.Structure):
    _fields_ = (("scale", POINTER(c_int)), ("zero_point", POINTER(c_int)), ("axis", c_int))


class Tensor(ctypes.Structure):
    _fields_ = (
        ("type", c_int),
        ("data", c_void_p),
        ("dims", POINTER(c_int)),
        ("scale", c_float),
        ("zero_point", c_int),
        ("allocation_type", c_int),
        ("bytes", c_size_t),
        ("allocation", c_void_p),
        ("name", c_char_p),
        ("delegate", c_void_p),
        ("buffer_handle", c_int),
        ("data_is_stale", c_bool),
        ("is_variable", c_bool),
        ("quantization_type", c_int),
        ("affine", POINTER(Affine)),
        ("sparsity", c_void_p),
        ("dims_signature", POINTER(c_int)),
    )


def result_type(name):
    if "Get" in name and name.endswith("Tensor"):
        return POINTER(Tensor)
    if name.endswith(("Name", "Key")):
        return c_char_p
    return Handle if "Create" in name or name.endswith(("Runner", "Copy", "Data")) else c_int


class Api:
    def __getattr__(self, name):
        function = getattr(ctypes.CDLL(LIBRARY), f"TfLite{name}")
        function.restype = result_type(name)
        return function


api = Api()


def items(array):
    """Of a TfLiteIntArray."""
    return array[1 : 1 + array[0]]


def sizes(*shape):
    return (c_int * len(shape))(*shape), len(shape)


def write(tensor, data):
    data = bytes(data)
    return api.TensorCopyFromBuffer(tensor, data, c_size_t(len(data)))


def read(tensor, dtype=np.float32):
    values = np.empty(items(tensor.contents.dims), dtype)
    assert api.TensorCopyToBuffer(tensor, c_void_p(values.ctypes.data), c_size_t(values.nbytes)) == OK
    return values.tolist()


class Interpreter:
    """Passes itself to the functions "TfLiteInterpreter...", and collects the messages."""

    def __init__(self, content, configure=None, **options):
        self.messages = []
        self.reporter = REPORTER(lambda _, text, __: self.messages.append(text.decode()))
        model, settings = api.ModelCreate(content, c_size_t(len(content))), api.InterpreterOptionsCreate()
        for name, value in options.items():
            getattr(api, f"InterpreterOptions{name}")(settings, value)
        if configure:
            configure(settings)
        api.InterpreterOptionsSetErrorReporter(settings, self.reporter, None)
        self.handle = api.InterpreterCreate(model, settings)
        api.InterpreterOptionsDelete(settings)
        api.ModelDelete(model)

    def __getattr__(self, name):
        return lambda *arguments: getattr(api, f"Interpreter{name}")(self.handle, *arguments)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.Delete()
