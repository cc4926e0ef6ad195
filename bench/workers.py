"""Calls an object's methods in another process, for engines that cannot share one. Each call is a line of JSON."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

Ask = Callable[..., Any]
"""Takes a method's name and its arguments, and returns its result."""


@contextmanager
def start(name: str, command: Sequence[object], environment: Mapping[str, str] | None = None) -> Iterator[Ask]:
    """`command` must run a script that calls `serve`."""
    words, pipe = list(map(str, command)), subprocess.PIPE
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(words, stdin=pipe, stdout=pipe, stderr=log, text=True, env=environment) as worker,
    ):

        def ask(*request: object) -> Any:
            assert worker.stdout is not None
            print(json.dumps(request, default=str), file=worker.stdin, flush=True)
            if answer := worker.stdout.readline():
                return json.loads(answer)
            log.seek(0)
            raise SystemExit(f"{name} failed:\n{log.read()}")

        yield ask


def serve(worker: object) -> None:
    # An engine may print to standard output too.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        print(json.dumps(getattr(worker, method)(*arguments)), file=answers, flush=True)
