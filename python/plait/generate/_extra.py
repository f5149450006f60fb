"""The packages of the `generate` extra, each imported when it is first needed."""

from importlib import import_module
from typing import Any

from plait.errors import Error


def needed(module: str, purpose: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise Error(
            f"{purpose} needs {package}, from plait's extra `generate`: "
            f"pip install {package} ({error})"
        ) from None
