"""Chooses between Junco and a real package, and loads Junco's."""

import os
import sys
from importlib import machinery, util
from types import ModuleType

from junco_litert import Finder

VARIABLE = "JUNCO_LITERT"


def choice() -> str:
    """What the user has asked for: "junco", "litert", or "" if nothing."""
    chosen = os.environ.get(VARIABLE, "")
    if chosen not in ("", "junco", "litert"):
        raise RuntimeError(f"{VARIABLE} is {chosen!r}; it must be 'junco' or 'litert'")
    return chosen


def other_package(name: str) -> str | None:
    """The file that `import name` would run without this hook, if any."""
    finders = [finder for finder in sys.meta_path if finder is not Finder and hasattr(finder, "find_spec")]
    spec = next(filter(None, (finder.find_spec(name, None) for finder in finders)), None)
    # A folder that an uninstallation has left behind has no origin.
    return spec.origin if spec else None


def junco_package(name: str) -> str:
    junco = util.find_spec("junco")
    if junco is None or junco.origin is None:
        raise RuntimeError(f"junco-litert needs Junco for `import {name}`; install junco, or uninstall junco-litert")
    return os.path.join(os.path.dirname(junco.origin), "_dropin", name, "__init__.py")


class _Loader(machinery.SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        try:
            super().exec_module(module)
        except (ImportError, OSError) as error:
            # Programs catch ImportError and go on with another runtime, while their user believes that Junco runs.
            raise RuntimeError(f"junco-litert cannot load Junco for `import {self.name}`: {error}") from error
        # This is printed, since many programs turn Python's warnings off.
        if not choice() and (other := other_package(self.name)) and other != self.path:
            print(
                f"junco-litert: this program runs on Junco, not on the {self.name} in {os.path.dirname(other)}. "
                f"Set {VARIABLE}=junco to hide this message, or {VARIABLE}=litert to use that package.",
                file=sys.stderr,
            )


def replacement_spec(name: str) -> machinery.ModuleSpec | None:
    if choice() == "litert":
        return None
    path = junco_package(name)
    return util.spec_from_file_location(name, path, loader=_Loader(name, path))
