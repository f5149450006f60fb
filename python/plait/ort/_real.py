"""The real ONNX Runtime, if it is installed. It is loaded only for what plait cannot do.

Once plait has taken its name, it is loaded under another, by which it also imports itself.
"""

import builtins
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

NAME = "onnxruntime"
_ALIAS = "_real_onnxruntime"

_name = NAME  # Its key in sys.modules.


def folder() -> Path | None:
    spec = PathFinder.find_spec(NAME)
    return Path(spec.origin).parent if spec and spec.origin else None


def is_installed() -> bool:
    return _name in sys.modules or folder() is not None


def load(submodule: str = "") -> Any:
    return import_module(f"{_name}.{submodule}" if submodule else _name)


def step_aside() -> None:
    """Frees its name. Whatever of it has been imported moves to the other, as it loads but once."""
    global _name
    for name in [name for name in sys.modules if name.partition(".")[0] == NAME]:
        sys.modules.setdefault(_aliased(name), sys.modules.pop(name))
    if _name == NAME:
        sys.meta_path.insert(0, _Finder())
    _name = _ALIAS


def _aliased(name: str) -> str:
    return _ALIAS + name.removeprefix(NAME) if name.partition(".")[0] == NAME else name


def _import(name: str, *arguments: Any, **keywords: Any) -> ModuleType:
    return builtins.__import__(_aliased(name), *arguments, **keywords)


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": _import}
        super().exec_module(module)


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name.startswith(f"{_ALIAS}."):
            spec = PathFinder.find_spec(name, path)
        elif name == _ALIAS and (root := folder()):
            spec = spec_from_file_location(name, root / "__init__.py")
        else:
            return None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
        return spec
