"""Locks that the child of a `fork` does not wait for. include/junco/fork.h has those of the native code."""

import contextlib
import logging  # noqa: F401 - Its fork handler, whose lock imports need, must be registered first to run after ours.
import os
import threading
import weakref

_locks: "weakref.WeakSet[threading.RLock]" = weakref.WeakSet()


def fork_safe_lock() -> "threading.RLock":
    """A re-entrant lock that is free in a child, unless the thread that forked holds it."""
    lock = threading.RLock()
    _locks.add(lock)
    return lock


def _free_abandoned_locks() -> None:
    for lock in _locks:
        if lock.acquire(blocking=False):
            lock.release()
        else:
            lock._at_fork_reinit()  # type: ignore[attr-defined]  # What `logging` does for its own.


# Held during each import that is put off until its first use. A fork waits for it, as for the native locks, because
# a child that needs a half-imported module waits for ever.
deferred_import = fork_safe_lock()


def _allow_imports() -> None:
    with contextlib.suppress(RuntimeError):  # The fork gave up its wait.
        deferred_import.release()


os.register_at_fork(after_in_child=_free_abandoned_locks)
os.register_at_fork(
    before=lambda: deferred_import.acquire(timeout=2), after_in_parent=_allow_imports, after_in_child=_allow_imports
)
