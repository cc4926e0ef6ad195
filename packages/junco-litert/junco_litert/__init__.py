"""Makes `import tflite_runtime` and `import ai_edge_litert` give Junco.

It does so with an import hook, since files under those names would collide with the real packages' in pip's hands.
junco_litert.pth runs this module whenever Python starts, so it imports nothing until one of the names is asked for.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from importlib.metadata import Distribution, DistributionFinder

# The releases whose API Junco has.
VERSIONS = {"ai_edge_litert": "2.4.1", "tflite_runtime": "2.14.0"}


class Finder:
    @staticmethod
    def find_spec(name: str, path: "Sequence[str] | None" = None, target: object = None) -> "ModuleSpec | None":
        if name not in VERSIONS:
            return None
        from junco_litert._modules import replacement_spec

        return replacement_spec(name)

    @staticmethod
    def find_distributions(context: "DistributionFinder.Context | None" = None) -> "list[Distribution]":
        """Answers a program that asks for a package by name, and would otherwise install it.

        Listings of all packages, such as pip's, are left as they are, so that pip can still install the real one.
        """
        name = (getattr(context, "name", None) or "").lower().replace("-", "_").replace(".", "_")
        if name not in VERSIONS:
            return []
        from junco_litert._metadata import replacement_distributions

        return replacement_distributions(name)


def install() -> None:
    if Finder not in sys.meta_path:
        sys.meta_path.insert(0, Finder)
