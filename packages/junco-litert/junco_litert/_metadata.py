"""What `importlib.metadata` says of a package that Junco stands in for."""

import os
from importlib.metadata import Distribution
from pathlib import Path

from junco_litert import VERSIONS
from junco_litert._modules import choice, junco_package, other_package


class _Replacement(Distribution):
    def __init__(self, module: str) -> None:
        self._module = module

    def read_text(self, filename: str) -> str | None:
        fields = {
            "Metadata-Version": "2.1",
            "Name": self._module.replace("_", "-"),
            "Version": f"{VERSIONS[self._module]}+junco",
            "Summary": "Junco, through junco-litert",
        }
        return "".join(f"{key}: {value}\n" for key, value in fields.items()) if filename == "METADATA" else None

    def locate_file(self, path: str | os.PathLike[str]) -> Path:
        return Path(junco_package(self._module)).parents[1] / path


def replacement_distributions(name: str) -> list[Distribution]:
    """A real package keeps its own metadata."""
    if choice() == "litert" or other_package(name) not in (None, junco_package(name)):
        return []
    return [_Replacement(name)]
