"""usage: python -m junco_litert

Says what each of LiteRT's names gives a program in this environment. The exit status is 0 if both give Junco."""

import importlib
import os
import sys
from importlib import util

from junco_litert import VERSIONS, Finder
from junco_litert._modules import VARIABLE, choice


def report(name: str) -> bool:
    spec = util.find_spec(name)
    if spec and spec.origin:
        interpreter = importlib.import_module(f"{name}.interpreter")
        if interpreter.__name__ == "junco.interpreter":
            print(f"{name}: Junco {sys.modules['junco'].__version__}")
            return True
    print(
        f"{name}: not Junco;", f"it is in {os.path.dirname(spec.origin)}" if spec and spec.origin else "it is missing"
    )
    return False


def main() -> int:
    if sys.argv[1:]:
        print(__doc__)
        return 0 if sys.argv[1] in ("-h", "--help") else 2
    is_junco = [report(name) for name in VERSIONS]
    if choice() == "litert":
        print(f"{VARIABLE}=litert has turned junco-litert off.")
    elif Finder not in sys.meta_path:
        print(
            "Python has not run junco_litert.pth. It does so only in site-packages, and not with -S or on PYTHONPATH."
        )
    if util.find_spec("tensorflow"):
        print("tf.lite: not Junco, unless the program is started with `python -m junco.dropin`")
    return 0 if all(is_junco) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except RuntimeError as error:
        sys.exit(str(error))
