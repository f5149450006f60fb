"""Finding the plugin execution provider, which the real ONNX Runtime loads."""

from pathlib import Path

from plait import _native
from plait.errors import UnsupportedError

_LIBRARY = Path(_native.__file__).with_name("libplait_provider.so")


def provider_library() -> str:
    """The path to give `onnxruntime.register_execution_provider_library`."""
    if not _LIBRARY.exists():
        raise UnsupportedError(
            f"there is no {_LIBRARY}: this plait was built without ONNX Runtime's headers, which "
            "its execution provider needs. In plait's checkout, `make provider-headers` fetches "
            "them (conda-forge's onnxruntime-cpp, 1.24 or later); then build or install plait again"
        )
    return str(_LIBRARY)
