"""Runs inside qemu for emulated.py. A request is a model's path and a number of threads, or the list of its inputs."""

import contextlib
import pickle
import sys

from estimator.c_engine import CEngine


def main(library: str) -> None:
    while True:
        request = pickle.load(sys.stdin.buffer)
        answer: object = None
        try:
            if isinstance(request, tuple):
                engine = CEngine(library, *request)
            else:
                for tensor, values in zip(engine.tensors("Input"), request, strict=True):
                    tensor[:] = values.ravel()
                engine.run()
                answer = engine.tensors("Output")
        except RuntimeError as error:
            answer = error
        pickle.dump(answer, sys.stdout.buffer)
        sys.stdout.flush()


with contextlib.suppress(EOFError):
    main(sys.argv[1])
