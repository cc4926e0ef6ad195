"""The base of the vision tasks."""

import abc
import concurrent.futures
import functools
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar, cast, get_args

import numpy as np
from numpy.typing import NDArray

from junco import _queue_worker, _run_queue, _vision
from junco._devices import Delegate
from junco._engine import Engine, Precision, StepProfile
from junco._error import Error
from junco._gpu import GpuOptions
from junco._image import Image, ImageLike, Region, Size, as_image, position_of
from junco._model import Model, PathLike, Source
from junco._options import Aspect, PixelRange, option_fields
from junco._recipe import Recipe
from junco._results import Box
from junco._run_queue import Future as Future
from junco._tensor import Quantization, Tensor

Result = TypeVar("Result")
Task = TypeVar("Task", bound="VisionTask[Any]")
Executor = concurrent.futures.Executor | Callable[[Callable[[], object]], object]


class Transform(NamedTuple):
    """How an image was cropped, resized and letterboxed: `crop`, of the displayed `source`, became `placed`."""

    source: Size
    crop: Region
    tensor: Size
    placed: Region

    def point_to_source(self, x: float, y: float) -> tuple[float, float]:
        """Maps a point from the input tensor's pixels to the displayed image's."""
        return _vision.point_to_source(self, float(x), float(y))

    def box_to_source(self, x: float, y: float, width: float, height: float) -> Box:
        """Maps a box in the same way, and clips it to `crop`."""
        return Box(*_vision.box_to_source(self, (float(x), float(y), float(width), float(height))))


class ImageInput(NamedTuple):
    """The size, layout and type of a model's image input. `position` is its index among the inputs."""

    position: int
    width: int
    height: int
    channels: int
    channels_first: bool
    dtype: np.dtype[Any]


class Finding(NamedTuple):
    """Something that a task has worked out about its model, or `assumed` from a convention."""

    topic: str
    value: str
    assumed: bool


class Timing(NamedTuple):
    prepare_ms: float
    infer_ms: float
    decode_ms: float
    steps: list[StepProfile]
    """Empty unless the task was made with `profile`."""


def dequantize(tensor: Tensor) -> NDArray[np.float32]:
    """A tensor's values as floats, with its scale and zero point applied."""
    quantization = tensor.quantization or Quantization((), ())
    array, type_name = tensor.numpy(), tensor.info.type_name or tensor.dtype.name
    values = _vision.dequantize(
        tensor.name, type_name, array, quantization.scales, quantization.zero_points, quantization.axis
    )
    return values.reshape(array.shape)


def _transform_from(source: Any, crop: Any, tensor: Any, placed: Any) -> Transform:
    return Transform(Size(*source), Region(*crop), Size(*tensor), Region(*placed))


class VisionTask(abc.ABC, Generic[Result]):
    """Takes an image through three stages: prepare, infer, decode. A subclass supplies `decode`.

    Any thread may use a task; runs take turns. An option that is left out comes from the model: its metadata, its
    graph, or the conventions of its family. docs/vision.md describes them all.

    A pickle of a task holds its model, labels and twin, and a subclass's attributes. Opening it builds a new engine.
    """

    _kind: ClassVar[str] = ""

    def __init__(
        self,
        model: Model | Source,
        *,
        threshold: float | None = None,
        top: int | None = None,
        aspect: Aspect | None = None,
        labels: PathLike | Sequence[str] | Mapping[int, str] | None = None,
        allow: str | int | Sequence[str | int] = (),
        deny: str | int | Sequence[str | int] = (),
        device: str = "",
        threads: int = 1,
        signature: str = "",
        shapes: Mapping[str, Sequence[int]] | None = None,
        input: str = "",
        outputs: str | Sequence[str] = (),
        layout: str = "",
        pixels: PixelRange | None = None,
        antialias: bool | None = None,
        mean: float | Sequence[float] = (),
        deviation: float | Sequence[float] = (),
        bgr: bool = False,
        overlap: float | None = None,
        normalize: bool = False,
        profile: bool = False,
        delegates: Sequence[Delegate] = (),
        twin: PathLike | None = None,
        gpu: GpuOptions | None = None,
        precision: Precision | None = None,
        anchors: Sequence[float] | Sequence[Sequence[float]] = (),
    ) -> None:
        self.model = model if isinstance(model, Model) else Model(model)
        options = option_fields(
            threshold=threshold,
            top=top,
            aspect=aspect,
            labels=labels,
            allow=allow,
            deny=deny,
            device=device,
            threads=threads,
            signature=signature,
            shapes=shapes,
            input=input,
            outputs=outputs,
            layout=layout,
            pixels=pixels,
            antialias=antialias,
            mean=mean,
            deviation=deviation,
            bgr=bgr,
            overlap=overlap,
            normalize=normalize,
            precision=precision,
            anchors=anchors,
        )
        self._recipe = Recipe(options, delegates, twin, gpu)
        self.__attach(self._recipe.make(self._kind, self.model))
        if self._has_default_preprocessing():
            self._runner.check_pixels()
        self.aspect: Aspect = get_args(Aspect)[self._runner.aspect()]
        """It may be changed between runs."""
        self._profile = profile
        self._has_set_up = False

    def __attach(self, runner: _vision.Task) -> None:
        """Sets the attributes that a pickle leaves out."""
        self._runner = runner
        self.engine = Engine._wrap(self.model, runner.engine())
        """While a run is under way, only its stages may use the engine."""
        geometry = runner.image_input()
        self.image_input = ImageInput(*geometry, self.engine.input(geometry[0]).dtype)
        self.findings = [Finding(*fields) for fields in runner.findings()]
        self.last_timing: Timing | None = None

    def set_up_inputs(self) -> None:
        """Called before the first run. It is the place to fill inputs other than the image, which start as zeros."""

    def prepare(self, image: Image) -> Transform:
        """Preprocessing. It works out the crop or letterbox from `aspect`, and calls `convert_pixels`."""
        transform = _transform_from(*self._runner.lay_out(image, position_of(self.aspect, Aspect)))
        self.convert_pixels(image, transform, self.engine.input(self.image_input.position))
        return transform

    def convert_pixels(self, image: Image, transform: Transform, tensor: Tensor) -> None:
        """Rotates, crops, resizes, normalises and quantises the image into the tensor."""
        self._runner.convert_pixels(image, transform, tensor.numpy().view(np.uint8), bool(self.uses_image_tensor()))

    def uses_image_tensor(self) -> bool:
        """Whether a stage may read or change the image's tensor; true for every class but the ready-made ones.

        If none does, `convert_pixels` leaves the work to a GPU where it can, and the tensor as it was.
        """
        return "_kind" not in vars(type(self))

    @abc.abstractmethod
    def decode(self, transform: Transform) -> Result:
        """Postprocessing. It reads the engine's outputs, and maps positions back through `transform`."""

    def run(self, image: ImageLike) -> Result:
        """Takes a `junco.Image`, an array of RGB pixels, a PIL image, or an image file's path or bytes."""
        return self._run(image, _vision.Stop())

    def run_async(
        self, image: ImageLike, done: Callable[[Future[Result]], object] | None = None, executor: Executor | None = None
    ) -> Future[Result]:
        """Queues a run, with a copy of the pixels. While 64 MiB of pixels are queued, it first waits for room.

        When the run has ended, however it ended, `done` is handed to `executor` (which may be a function, such as a
        loop's `call_soon_threadsafe`) or, without one, called by the thread that ended it.
        """
        self._runner.check_open()
        held = image if isinstance(image, str | os.PathLike | bytes) else as_image(image).copy()
        future: Future[Result] = Future()
        if done is not None:
            dispatch = executor.submit if isinstance(executor, concurrent.futures.Executor) else executor
            future.add_done_callback(
                lambda ended: dispatch(functools.partial(done, ended)) if dispatch else done(ended)
            )
        _run_queue.submit(self._runner, future, held, self._run)
        return future

    def _run(self, source: ImageLike, stop: _vision.Stop) -> Result:
        self._runner.check_open()
        if self._recipe.refusal:
            raise Error(self._recipe.refusal, "invalid_argument")
        # The default `prepare` runs natively, except the first time, when `set_up_inputs` may still change `aspect`.
        is_native = self._has_set_up and self._has_default_preprocessing()

        def set_up() -> None:
            if not self._has_set_up:  # A task from a pickle may have been set up already.
                self.set_up_inputs()
                self._has_set_up = True

        def decode(transform: Any) -> Result:
            self.engine._outputs = None  # A run replaces the outputs whose shape depends on the data.
            return self.decode(_transform_from(*transform) if is_native else transform)

        stages = set_up, None if is_native else self.prepare, decode
        preprocessing = (position_of(self.aspect, Aspect), bool(self.uses_image_tensor())) if is_native else (0, True)
        result, prepare_ms, infer_ms, decode_ms, steps = self._runner.run(
            as_image(source), stages, *preprocessing, stop, bool(self._profile)
        )
        self.last_timing = Timing(prepare_ms, infer_ms, decode_ms, [StepProfile(*step) for step in steps])
        return cast(Result, result)

    def _has_default_preprocessing(self) -> bool:
        methods = (getattr(method, "__func__", None) for method in (self.prepare, self.convert_pixels))
        return tuple(methods) == (VisionTask.prepare, VisionTask.convert_pixels)

    def close(self) -> None:
        """Cancels all runs, waits for the one under way, and frees the engine. Any later use but this is an error."""
        if self._runner.close():  # False in a stage, which cannot wait for itself; a later call frees the engine.
            self.engine.close()
        _queue_worker.release_worker(self._runner)

    def _other_inputs(self) -> list[Tensor]:
        return [tensor for position, tensor in enumerate(self.engine.inputs) if position != self.image_input.position]

    def __getstate__(self) -> dict[str, Any]:
        if self._runner.is_closed():
            raise Error("cannot pickle a task that is closed", "invalid_state")
        state = {name: value for name, value in vars(self).items() if name not in ("_runner", "engine")}
        memory = [tensor.numpy() for tensor in self.engine.inputs + self.engine.outputs]
        for name, value in state.items():
            # The copy would silently stop tracking the engine's memory.
            if isinstance(value, Tensor | np.ndarray) and any(np.may_share_memory(value, each) for each in memory):
                raise TypeError(
                    f"cannot pickle {type(self).__name__}.{name}, a view of the engine's memory; "
                    "ask the engine for it in the stage that uses it"
                )
        return {**state, "engine": [tensor.copy() for tensor in self._other_inputs()]}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__attach(self._recipe.remake(self._kind, self.model, state["findings"]))
        for tensor, values in zip(self._other_inputs(), state["engine"], strict=True):
            tensor.copy_from(values)

    def __enter__(self: Task) -> Task:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
