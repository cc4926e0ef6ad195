"""The Python threads that serve tasks' queues, so that the interpreter finishes the queued runs before it exits.

A `ThreadPoolExecutor` would refuse all work once the main thread has ended, even while the program's other threads run.
"""

import contextlib
import os
import queue
import threading
import weakref
from collections.abc import Callable

from junco import _vision
from junco._error import Error
from junco._fork import fork_safe_lock

# Once the main thread has ended, nothing tells a worker that the other threads have too. So it ends when it is idle.
_IDLE_SECONDS = 0.1

_lock = fork_safe_lock()
_workers: "weakref.WeakKeyDictionary[_vision.Task, _Worker]" = weakref.WeakKeyDictionary()
os.register_at_fork(after_in_child=_workers.clear)


def _main_thread_is_done() -> bool:
    return bool(threading._SHUTTING_DOWN)  # type: ignore[attr-defined]


class _Worker(threading.Thread):
    """Makes the calls that it is given. A task keeps one, since its callbacks may own objects tied to a thread."""

    def __init__(self) -> None:
        super().__init__(name="junco", daemon=False)
        self.calls: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self.takes_calls = True

    def run(self) -> None:
        while self.takes_calls:
            try:
                self.calls.get(timeout=_IDLE_SECONDS if _main_thread_is_done() else None)()
            except queue.Empty:
                self._end_if_idle()

    def retire(self) -> None:
        self.calls.put(self._end_if_idle)

    def _end_if_idle(self) -> None:
        with _lock:
            self.takes_calls = not self.calls.empty()


def _retire_workers() -> None:
    for thread in threading.enumerate():
        if isinstance(thread, _Worker):
            thread.retire()


# `atexit` would come too late, after the interpreter has waited for its threads.
with contextlib.suppress(RuntimeError):  # The main thread has ended already.
    threading._register_atexit(_retire_workers)  # type: ignore[attr-defined]


def check_program_is_running() -> None:
    """Daemon threads and callbacks that go on queueing runs must not keep the interpreter from exiting."""
    if not _main_thread_is_done():
        return
    if all(thread.daemon or isinstance(thread, _Worker) or not thread.is_alive() for thread in threading.enumerate()):
        raise Error("the program has ended, so no more runs can be queued; wait for the results first", "invalid_state")


def serve_in_background(task: _vision.Task) -> None:
    """Has the task's worker, or a new one, run the jobs in its queue."""
    with _lock:
        worker = _workers.get(task)
        if worker is None or not worker.takes_calls:
            worker = _Worker()
            worker.start()
            _workers[task] = worker
            weakref.finalize(task, worker.retire)
        worker.calls.put(task.serve)


def release_worker(task: _vision.Task) -> None:
    """The thread exits once it has ended the runs that are left."""
    if (worker := _workers.get(task)) is not None:
        worker.retire()
