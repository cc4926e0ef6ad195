"""Runs one signature of a `CompiledModel` on the caller's buffers."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from junco import _junco
from junco._error import Error
from junco._fork import fork_safe_lock
from junco._model import Signature
from junco._tensor import Shape, TensorInfo, info_from
from junco.tensor_buffer import TensorBuffer


def _pattern(info: TensorInfo) -> Shape:
    return info.shape_signature if -1 in info.shape_signature else info.shape


def _allows(info: TensorInfo, shape: Shape) -> bool:
    """Whether `shape` differs from the file's only along dynamic axes."""
    pattern = _pattern(info)
    return len(shape) == len(pattern) and all(size in (-1, given) for size, given in zip(pattern, shape, strict=True))


class Ports:
    """A signature's inputs or its outputs, in the graph's order, and the buffers that they are bound to."""

    def __init__(self, named: Mapping[str, int], indices: list[int], is_input: bool) -> None:
        self.is_input, self.kind = is_input, "input" if is_input else "output"
        first = {index: position for position, index in reversed(list(enumerate(indices)))}
        self.names = sorted(named, key=lambda name: first[named[name]])
        self.positions = [first[named[name]] for name in self.names]
        self.infos: list[TensorInfo] = []
        self.bound: list[TensorBuffer] = []
        # A tensor may have several names. Each pair is the index of a later one, and that of the one before.
        self.repeats = [(at, at - 1) for at in range(1, len(named)) if self.positions[at] == self.positions[at - 1]]

    def checked(self, index: int) -> int:
        if not 0 <= index < len(self.names):
            raise Error(f"there is no {self.kind} {index}; the signature has {len(self.names)}")
        return index

    def info_of(self, name: str) -> TensorInfo:
        if name not in self.names:
            raise Error(f"there is no {self.kind} named '{name}'; the signature has {', '.join(self.names)}")
        return self.infos[self.names.index(name)]

    def details(self) -> dict[str, Any]:
        return {
            name: {"name": info.name, "index": info.index, "dtype": info.type_name, "shape": list(info.shape)}
            for name, info in zip(self.names, self.infos, strict=True)
        }

    def in_order(self, buffers: Mapping[str, TensorBuffer]) -> list[TensorBuffer]:
        try:
            return [buffers[name] for name in self.names]
        except KeyError as error:
            raise Error(f"{self.kind} {error} has no buffer") from None

    def describe(self, engine: _junco.Engine) -> None:
        tensors = engine.inputs() if self.is_input else engine.outputs()
        self.infos = [info_from(tensors[position][0]) for position in self.positions]
        self.bound = []

    def bind(self, engine: _junco.Engine, buffers: list[TensorBuffer]) -> None:
        """Binds the buffers that differ from those of the last call."""
        if buffers == self.bound:
            return
        if len(buffers) != len(self.names):
            raise Error(f"the signature has {len(self.names)} {self.kind}s, but {len(buffers)} buffers are given")
        earlier, self.bound = self.bound, []
        for at, buffer in enumerate(buffers):
            is_repeat = at > 0 and self.positions[at] == self.positions[at - 1]
            if not is_repeat and (not earlier or buffer is not earlier[at]):
                engine.bind(self.is_input, self.positions[at], buffer._bytes_for(self.infos[at]))
        self.bound = buffers


class BufferRunner:
    """Compiles the signature when it is first needed, and again after a resize."""

    def __init__(
        self,
        signature: Signature,
        inputs: list[TensorInfo],
        outputs: list[TensorInfo],
        build: Callable[[list[Shape]], _junco.Engine],
    ) -> None:
        self.key = signature.key
        self.inputs = Ports(signature.inputs, [info.index for info in inputs], is_input=True)
        self.outputs = Ports(signature.outputs, [info.index for info in outputs], is_input=False)
        self._declared = inputs
        self._shapes = [info.shape for info in inputs]
        self._build = build
        self._engine: _junco.Engine | None = None
        self._is_resized = False
        self._destroyed_count = TensorBuffer.destroyed_count
        self._lock = fork_safe_lock()

    def engine(self) -> _junco.Engine:
        with self._lock:
            if self._engine is None or self._is_resized:
                # The old engine lives until the new one is built, which then packs no weights.
                engine = self._build(self._shapes)
                self.inputs.describe(engine)
                self.outputs.describe(engine)
                self._engine, self._is_resized = engine, False
            return self._engine

    def compiled(self) -> "BufferRunner":
        """Brings the shapes of the inputs and outputs up to date."""
        self.engine()
        return self

    def resize(self, index: int, dims: Sequence[int], strict: bool) -> None:
        position = self.inputs.positions[self.inputs.checked(index)]
        info, shape = self._declared[position], tuple(map(operator.index, dims))
        if min(shape, default=0) < 0 or (strict and not _allows(info, shape)):
            raise Error(f"input '{info.name}' cannot be resized from {list(_pattern(info))} to {list(shape)}")
        with self._lock:
            self._is_resized |= shape != self._shapes[position]
            self._shapes[position] = shape

    def _follow_shapes(self, inputs: list[TensorBuffer]) -> None:
        """As in LiteRT, an input's dynamic axes take their sizes from its buffer."""
        for index, (position, buffer) in enumerate(zip(self.inputs.positions, inputs, strict=False)):
            if buffer._shape != self._shapes[position] and _allows(self._declared[position], buffer._shape):
                self.resize(index, buffer._shape, strict=True)

    def run(self, inputs: list[TensorBuffer], outputs: list[TensorBuffer]) -> None:
        with self._lock:
            if inputs != self.inputs.bound:
                self._follow_shapes(inputs)
            engine = self.engine()
            if self._destroyed_count != TensorBuffer.destroyed_count:
                self._destroyed_count = TensorBuffer.destroyed_count
                self.inputs.bound, self.outputs.bound = [], []
            self.inputs.bind(engine, inputs)
            self.outputs.bind(engine, outputs)
            engine.run()
            for later, earlier in self.outputs.repeats:
                info = self.outputs.infos[later]
                outputs[later]._bytes_for(info)[:] = outputs[earlier]._bytes_for(info)
