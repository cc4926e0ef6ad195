"""Checks that each folder of src/ includes only what docs/architecture.md allows it.

Only src/platform/ may use the operating system directly.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BASE = ("base/", "platform/")
OPS = (*BASE, "graph/", "ops/")
SEAM = (*OPS, r"backends/\w+\.h")
FORMAT = (*OPS, r"formats/\w+\.h")
# The libraries beside the core compile these few helpers in, since the core exports only the public API.
HELPERS = (
    r"base/(arithmetic|cancellation|fail|file_bytes|flatbuffer_vectors|float16|nms)\.h",
    r"base/(flatbuffer_patch|pixel_conversion|posenet|resource_budget)\.h",
    "platform/",
)

# Each may also include its own headers and the public ones. The first folder that holds a file decides.
ALLOWED: dict[str, tuple[str, ...]] = {
    "include/junco/": (),
    # The platform layer reports errors as the rest does, and its thread pool hands out scratch memory.
    "src/platform/": (r"base/(arithmetic|fail|scratch)\.h",),
    "src/base/": BASE,
    "src/graph/": BASE,
    "src/ops/": OPS,
    "src/passes/": OPS,
    "src/formats/tensorflow/": FORMAT,
    "src/formats/onnx/": FORMAT,
    "src/formats/tflite/": (*FORMAT, "formats/tensorflow/"),
    "src/formats/litertlm/": (*FORMAT, "formats/tflite/import.h"),
    "src/formats/": (*OPS, "passes/passes.h"),
    "src/quantize/": (*FORMAT, "formats/tflite/", "passes/passes.h"),
    "src/tensorflow_files/": (*BASE, "formats/"),
    "src/backends/cpu/": SEAM,
    "src/backends/nnapi/": SEAM,
    "src/backends/vulkan/": SEAM,
    "src/backends/delegate/": (*SEAM, "formats/tflite/", "formats/litertlm/import.h"),
    "src/backends/": OPS,
    "src/runtime/": (*OPS, "passes/", "formats/", "quantize/", "backends/"),
    "src/vision/": HELPERS,
    "src/media/": HELPERS,
    "src/datasets/": HELPERS,
    "src/serve/": ("base/fail.h",),
    "src/cli/": ("platform/", "serve/module.h", "vision/metadata/zip_archive.h"),
    "src/python/": ("litert/interpreter.h", r"vision/(task_runner|decoders/registry)\.h"),
    # It links the core statically, and runs a program's kernels as ops of the graph.
    "src/litert/c_api/": (
        r"base/(fail|packed_strings|strings)\.h",
        r"graph/(dynamic|traits)\.h",
        r"formats/tflite/(abi|node_resolver)\.h",
        r"backends/delegate/(abi|kernel_context)\.h",
        "platform/paths.h",
        "litert/",
    ),
    "src/litert/": (),
}

# Only the server has sockets, and the core is also built for systems without POSIX's.
SOCKETS = "src/serve/sockets.cpp"

OS_HEADER = re.compile(
    r"^# *include <((?:sys|linux|asm|arpa|net|netinet|mach)/.*|csignal|(?:dirent|dlfcn|fcntl|link|netdb|poll|pthread"
    r"|pwd|sched|semaphore|signal|spawn|stdio_ext|syscall|termios|unistd|io|windows)\.h)>",
    re.MULTILINE,
)
# POSIX functions that standard C++ headers also declare, so that no #include gives them away.
OS_CALL = re.compile(
    r"(?<![\w.>])(fdopen|fileno|fmemopen|getpid|mkdtemp|mko?stemp|open_memstream|popen|posix_\w+|pthread_\w+|realpath|setenv"
    r"|sigaction|syscall|sysconf|usleep)\("
)


def breaches(name: str, source: str) -> Iterator[str]:
    folder = next((folder for folder in ALLOWED if name.startswith(folder)), None)
    if folder is None:
        yield f"{name} is in no layer"
        return
    allowed = re.compile("|".join(("junco/", r"\w+[.\w]*$", folder.removeprefix("src/"), *ALLOWED[folder])))
    for header in re.findall(r'^#include "(.*)"', source, re.MULTILINE):
        if not allowed.match(header):
            yield f"{name} may not include {header}"
    if folder != "src/platform/" and name != SOCKETS:
        for used in OS_HEADER.findall(source) + OS_CALL.findall(source):
            yield f"{name} uses {used}; only src/platform/ may use the operating system"


def main() -> int:
    files = [path for pattern in ("include/**/*.h", "src/**/*.h", "src/**/*.cpp") for path in ROOT.glob(pattern)]
    found = [line for path in files for line in breaches(str(path.relative_to(ROOT)), path.read_text())]
    print(*found, f"layering: {len(found)} breaches in {len(files)} files", sep="\n")
    return int(bool(found))


if __name__ == "__main__":
    sys.exit(main())
