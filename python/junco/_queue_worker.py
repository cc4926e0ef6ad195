"""The Python threads that serve tasks' queues, so that the interpreter finishes the queued runs before it exits.

A `ThreadPoolExecutor` would refuse all work once the main thread has ended, even while the program's other threads run.
"""

import os
import queue
import threading
import weakref
from collections.abc import Callable

from junco import _vision
from junco._error import Error
from junco._fork import fork_safe_lock

_IDLE_SECONDS = 0.1  # Longer than a camera's frame time, and too short to notice at the exit.

_lock = fork_safe_lock()
_workers: "weakref.WeakKeyDictionary[_vision.Task, _Worker]" = weakref.WeakKeyDictionary()
os.register_at_fork(after_in_child=_workers.clear)


class _Worker(threading.Thread):
    """Makes the calls that it is given, and ends when none has come for a while."""

    def __init__(self) -> None:
        super().__init__(name="junco", daemon=False)
        self.calls: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self.takes_calls = True

    def run(self) -> None:
        while self.takes_calls:
            try:
                self.calls.get(timeout=_IDLE_SECONDS)()
            except queue.Empty:
                with _lock:
                    self.takes_calls = not self.calls.empty()


def check_program_is_running() -> None:
    """Daemon threads and callbacks that go on queueing runs must not keep the interpreter from exiting."""
    if threading.main_thread().is_alive():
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
        worker.calls.put(task.serve)
