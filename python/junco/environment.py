"""A drop-in replacement for `ai_edge_litert.environment`."""

from dataclasses import dataclass

__all__ = ["Environment", "EnvironmentOptions"]


@dataclass(frozen=True)
class EnvironmentOptions:
    """Where LiteRT looks for its libraries and plug-ins. Junco needs none of them."""

    runtime_path: str | None = None
    compiler_plugin_path: str = ""
    dispatch_library_path: str = ""
    compiler_cache_dir: str = ""


class Environment:
    """What LiteRT's models share. Junco's models share nothing through it, so it only holds its options."""

    def __init__(self, options: EnvironmentOptions) -> None:
        self.options = options
        self.is_closed = False

    @classmethod
    def create(
        cls,
        options: EnvironmentOptions | str | None = None,
        *,
        runtime_path: str | None = None,
        compiler_plugin_path: str = "",
        dispatch_library_path: str = "",
        compiler_cache_dir: str = "",
    ) -> "Environment":
        """`options` may also be the runtime's path."""
        if isinstance(options, str):
            if runtime_path is not None:
                raise ValueError("runtime_path is given twice")
            options, runtime_path = None, options
        paths = EnvironmentOptions(runtime_path, compiler_plugin_path, dispatch_library_path, compiler_cache_dir)
        if options is not None and paths != EnvironmentOptions():
            raise ValueError("pass either options or paths, not both")
        return cls(options or paths)

    def close(self) -> None:
        self.is_closed = True

    def __enter__(self) -> "Environment":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
