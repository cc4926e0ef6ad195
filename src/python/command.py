#!/usr/bin/env python3
"""The wheel's `junco` command. It starts the real one, which lies in the package, without importing the package."""

import os
import signal
import sys
from importlib.machinery import PathFinder

package = PathFinder.find_spec("junco")
if package is None or package.origin is None:
    sys.exit(f"junco: {sys.executable} cannot find the package junco; install it again")
# Python ignores these signals, and the command would inherit that.
for number in (signal.SIGPIPE, signal.SIGXFSZ):
    signal.signal(number, signal.SIG_DFL)
os.execv(os.path.join(os.path.dirname(package.origin), "junco"), sys.argv)
