"""Sound classification."""

import logging
import os
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from junco import _vision
from junco._error import Error
from junco._fork import fork_safe_lock
from junco._model import Model, PathLike, Source
from junco._options import native_options
from junco._results import Classification, classification_from

Samples = NDArray[np.float32]


class SoundWindow(NamedTuple):
    seconds: float
    """Its start, since the first sample."""
    classes: list[Classification]


def _mono(sound: ArrayLike) -> Samples:
    """Takes floats or PCM integers, as [samples], [samples, channels] or [channels, samples]."""
    array = np.asarray(sound)
    if array.dtype.kind != "f" and array.dtype not in (np.uint8, np.int16, np.int32):
        raise TypeError(f"samples must be floats from -1 to 1, or uint8, int16 or int32 PCM, not {array.dtype}")
    if array.ndim not in (1, 2):
        raise ValueError(f"expected samples, with or without channels, not the shape {array.shape}")
    samples = array.astype(np.float32)
    if array.dtype.kind != "f":
        samples = samples / 2 ** (8 * array.itemsize - 1) - (array.dtype == np.uint8)
    if array.ndim == 2:
        samples = samples.mean(axis=int(array.shape[1] <= array.shape[0])) if array.size else samples.ravel()
    return np.ascontiguousarray(samples, np.float32)


def _pieces(reader: _vision.AudioReader, source: PathLike) -> Iterator[Samples]:
    while (samples := reader.next()) is not None:
        yield samples
    if count := reader.damaged_packets():
        logging.getLogger("junco").warning("%s: skipped %d damaged packets", source, count)


def _open_recording(source: PathLike, sample_rate: int) -> Iterator[Samples]:
    reader = _vision.AudioReader(os.fsencode(source), sample_rate)
    if reader.is_live():
        raise Error("a live source has no end; use `AudioClassifier.listen`", "invalid_argument")
    return _pieces(reader, source)


def read_audio(source: PathLike, sample_rate: int) -> Samples:
    """All the sound of a file or a pipe, mixed down to mono and resampled, from -1 to 1."""
    return np.concatenate([np.zeros(0, np.float32), *_open_recording(source, sample_rate)])


class AudioClassifier:
    """Classifies sound window by window, with YAMNet, BirdNET, a keyword model or the like.

    `sample_rate` is needed only if neither the model's metadata nor its family gives it. `hop` is the time in seconds
    from one window to the next; by default a window's length. The other options are those of a task, such as `labels`,
    `top` and `threshold`. It works on one recording or stream at a time.
    """

    def __init__(
        self,
        model: Model | Source,
        *,
        sample_rate: int | None = None,
        hop: float | None = None,
        features: Literal["yamnet", "mlperf-tiny"] | None = None,
        **options: Any,
    ) -> None:
        self.model = model if isinstance(model, Model) else Model(model)
        self._native = _vision.AudioClassifier(
            self.model._native, native_options(**options), sample_rate or 0, hop or 0, features or ""
        )
        self._lock = fork_safe_lock()
        self._stream: object = None
        self.sample_rate = self._native.sample_rate()
        self.window_seconds = self._native.window_seconds()

    def run(self, sound: PathLike | ArrayLike, sample_rate: int | None = None) -> list[SoundWindow]:
        """Takes a sound or video file, or an array of samples with their rate. The last window is padded."""
        if isinstance(sound, str | os.PathLike):
            pieces = _open_recording(sound, self.sample_rate)
        elif sample_rate is None:
            raise TypeError(f"give the samples' `sample_rate`; they are resampled to the model's {self.sample_rate} Hz")
        else:
            pieces = iter([_vision.resample(_mono(sound), sample_rate, self.sample_rate)])
        with self._lock:
            return list(self._classify(pieces))

    def listen(self, source: PathLike = "mic") -> Iterator[SoundWindow]:
        """Yields windows as they end, from a microphone ("mic", "alsa:NAME" or "pulse:NAME"), a URL or a file."""
        return self._classify(_pieces(_vision.AudioReader(os.fsencode(source), self.sample_rate), source))

    def feed(self, samples: ArrayLike) -> list[SoundWindow]:
        """For a stream of your own, at the model's `sample_rate`: returns the windows that these samples complete."""
        return self._step(self, _mono(samples))

    def finish(self) -> list[SoundWindow]:
        """Ends that stream. Returns a last, padded window if some samples have not been in any."""
        return self._step(self, None)

    def _classify(self, pieces: Iterator[Samples]) -> Iterator[SoundWindow]:
        try:
            for samples in pieces:
                yield from self._step(pieces, samples)
            yield from self._step(pieces, None)
        finally:
            if self._stream is pieces:
                self._step(pieces, None)

    def _step(self, stream: object, samples: Samples | None) -> list[SoundWindow]:
        with self._lock:
            if self._stream is not None and self._stream is not stream:
                raise Error("the classifier is in the middle of another stream; end that first", "invalid_state")
            self._stream = None if samples is None else stream
            windows = self._native.finish() if samples is None else self._native.feed(samples)
        return [SoundWindow(seconds, [classification_from(*row) for row in rows]) for seconds, rows in windows]
