"""usage: python -m junco.dropin [Python's options] (script.py | -m module) [arguments]

Runs a program with Junco in place of tflite_runtime.interpreter, tf.lite.Interpreter, and ai_edge_litert's Interpreter
and CompiledModel."""

import importlib
import os
import pkgutil
import re
import sys
from collections.abc import Mapping
from pathlib import Path


def replace_modules(name: str, replacements: Mapping[str, str]) -> None:
    """Gives a package some of Junco's modules. Its others come from the real package, if that is installed."""
    package = sys.modules[name]
    package.__path__ = pkgutil.extend_path(package.__path__, name)
    for theirs, ours in replacements.items():
        vars(package)[theirs] = sys.modules[f"{name}.{theirs}"] = importlib.import_module(f"junco.{ours}")


def _isolating_option(arguments: list[str]) -> str | None:
    """The first of Python's own options that would make it ignore PYTHONPATH or sitecustomize, if any."""
    rest = iter(arguments)
    for argument in rest:
        match = re.match(r"-[bBdiOPqRsuvx]*([EISWX]|$)", argument)
        if not match or argument == "-":
            break
        if match[1] in ("E", "I", "S"):
            return f"-{match[1]}"
        if match[1] and match.end() == len(argument):
            next(rest, None)
    return None


def main(arguments: list[str]) -> None:
    if arguments in ([], ["-h"], ["--help"]):
        print(__doc__, file=sys.stdout if arguments else sys.stderr)
        sys.exit(0 if arguments else 2)
    if option := _isolating_option(arguments):
        print(f"junco.dropin: with {option}, Python would ignore the drop-in modules; leave it out", file=sys.stderr)
        sys.exit(2)
    # Through the environment, the drop-in modules also reach the Python processes that the program starts.
    folders = [str(Path(__file__).with_name("_dropin")), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
    os.execv(sys.executable, [sys.executable, *arguments])


if __name__ == "__main__":
    main(sys.argv[1:])
