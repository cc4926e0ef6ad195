"""The package's exception."""

from typing import Literal

Category = Literal["io", "invalid_model", "unsupported", "invalid_argument", "invalid_state", "runtime", "cancelled"]


class Error(RuntimeError):
    """Anything that Junco refuses or fails to do. `category` says what kind of thing went wrong."""

    def __init__(self, message: str, category: Category = "invalid_argument") -> None:
        super().__init__(message)
        self.category = category
