"""usage: python -m junco.dropin [Python's options] (script.py | -m module) [arguments]

Runs a program with Junco in place of tflite_runtime.interpreter and ai_edge_litert.interpreter."""

import os
import pkgutil
import sys
from pathlib import Path

from junco import interpreter


def stand_in_for(name: str) -> None:
    """Gives a package Junco's `interpreter`. Its other modules come from the real one, if that is installed."""
    package = sys.modules[name]
    package.__path__ = pkgutil.extend_path(package.__path__, name)
    vars(package)["interpreter"] = sys.modules[f"{name}.interpreter"] = interpreter


def main(arguments: list[str]) -> None:
    if arguments in ([], ["-h"], ["--help"]):
        print(__doc__, file=sys.stdout if arguments else sys.stderr)
        sys.exit(0 if arguments else 2)
    # Through the environment, the stand-ins also reach the Python processes that the program starts.
    folders = [str(Path(__file__).with_name("_stand_ins")), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
    os.execv(sys.executable, [sys.executable, *arguments])


if __name__ == "__main__":
    main(sys.argv[1:])
