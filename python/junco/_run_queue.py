"""Adapts a task's native queue (src/vision/task_runner.h) to Python's futures, threads and event loops."""

import asyncio
import concurrent.futures
import contextlib
import os
import threading
import weakref
from collections.abc import Callable, Generator
from typing import Any, TypeVar

from junco import _vision
from junco._error import Error
from junco._fork import fork_safe_lock
from junco._image import Image, ImageLike
from junco._queue_worker import check_program_is_running, serve_in_background

Result = TypeVar("Result")

_STALL_SECONDS = 5.0  # docs/async.md documents this.

_futures: "weakref.WeakSet[Future[Any]]" = weakref.WeakSet()


class Future(concurrent.futures.Future[Result]):
    """The result of an asynchronous run, which can also be awaited.

    `cancel` stops even a run that is under way. Callbacks are called once it has left its stage.
    """

    def __init__(self) -> None:
        super().__init__()
        self._condition = threading.Condition(fork_safe_lock())
        self._held_back: list[Callable[[Future[Result]], object]] | None = []  # Callbacks, until the run has ended.
        _futures.add(self)

    def add_done_callback(self, fn: Callable[["Future[Result]"], object]) -> None:
        with self._condition:
            if self._held_back is not None and (self.cancelled() or not self.done()):
                self._held_back.append(fn)
                return
        super().add_done_callback(fn)  # type: ignore[arg-type]

    def _end(self, result: Any = None, error: BaseException | None = None) -> None:
        # The future stayed pending during its run, because only a pending future can be cancelled.
        if self.set_running_or_notify_cancel():
            if error is None:
                self.set_result(result)
            else:
                self.set_exception(error)
        with self._condition:
            callbacks, self._held_back = self._held_back or [], None
        for callback in callbacks:
            self.add_done_callback(callback)

    def _end_in_child(self) -> None:
        """After a fork, the run and its callbacks belong to the parent."""
        self._held_back = None
        if not self.done():
            message = "the run was queued before this process was forked, so its result is the parent's; run it again"
            self.set_exception(Error(message, "invalid_state"))

    def __await__(self) -> Generator[Any, None, Result]:
        if self.cancelled():
            raise asyncio.CancelledError
        return asyncio.wrap_future(self).__await__()


def _may_overfill(stalled_seconds: float) -> bool:
    """A stage or callback that does not return may be waiting for the event loop, which a wait for room blocks."""
    with contextlib.suppress(RuntimeError):
        return stalled_seconds > _STALL_SECONDS and asyncio.get_running_loop().is_running()
    return False


def submit(
    task: _vision.Task, future: Future[Result], image: ImageLike, run: Callable[[ImageLike, _vision.Stop], Result]
) -> None:
    """Waits for room in the task's queue, and queues a call of `run` that completes the future."""
    check_program_is_running()
    size = sum(plane.nbytes for plane, _ in image._planes) if isinstance(image, Image) else 0
    stop = _vision.Stop()
    unclaimed = {"image": image}  # Whichever pops it, the job or a cancellation, ends the future.

    def job() -> None:
        if (claimed := unclaimed.pop("image", None)) is None:
            return
        try:
            result = run(claimed, stop)
        except BaseException as error:
            if task.is_closed():
                future.cancel()
            future._end(error=error)
        else:
            del claimed
            future._end(result)

    def withdraw(ended: Any) -> None:
        if ended.cancelled():
            stop.request()
            if unclaimed.pop("image", None) is not None:
                ended._end()

    concurrent.futures.Future.add_done_callback(future, withdraw)
    try:
        task.enqueue(job, len(image) if isinstance(image, bytes) else size, stop, _may_overfill)
        serve_in_background(task)
    except BaseException:
        unclaimed.clear()
        stop.request()
        raise


def _leave_runs_to_parent() -> None:
    for future in list(_futures):
        future._end_in_child()


os.register_at_fork(after_in_child=_leave_runs_to_parent)
