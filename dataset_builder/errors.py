"""The one exception for bad input, and optional dependencies."""

import importlib
from types import ModuleType


class InputError(ValueError):
    """Something the user can put right. The message names the file, the place, the cause and the remedy."""


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"This needs {module}, which is in thmm's '{extra}' extra. In the checkout, run: pip install '.[{extra}]'"
        ) from error
