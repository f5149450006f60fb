"""Execution providers, as plait's targets. One target runs the whole model."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

from plait import _native
from plait._tensors import quote
from plait.errors import Error
from plait.ort._errors import EPFail, translated

Providers: TypeAlias = Sequence[str | tuple[str, dict[Any, Any]]]

CPU = "CPUExecutionProvider"
_TARGETS = {
    "CUDAExecutionProvider": "cuda",
    "MIGraphXExecutionProvider": "hip",
    "ROCMExecutionProvider": "hip",  # What clients of ONNX Runtime's earlier releases ask for.
    CPU: "cpu",
}


def has_device(target: str) -> bool:
    return target == "cpu" or _native.count_devices(target == "hip") > 0


def get_all_providers() -> list[str]:
    return list(_TARGETS)


def get_available_providers() -> list[str]:
    """Those for which this machine has a device, the fastest first."""
    return [name for name, target in _TARGETS.items() if has_device(target)]


def get_device() -> str:
    return "CPU" if get_available_providers() == [CPU] else "GPU"


@dataclass(frozen=True)
class Provider:
    name: str
    options: dict[str, str]

    @property
    def target(self) -> str:
        if self.name == CPU:
            return "cpu"
        return f"{_TARGETS[self.name]}@{self.options.get('device_id', 0)}"

    @property
    def precision(self) -> str:
        allows_tf32 = self.options.get("use_tf32") in ("1", "True", "true")
        return "tf32" if allows_tf32 and _TARGETS[self.name] == "cuda" else "f32"

    @cached_property
    def has_user_stream(self) -> bool:
        return self.options.get("user_compute_stream", "0") != "0"

    def wait(self) -> None:
        """Until every stream of its device has done all that was asked of it."""
        if self.name == CPU:
            return
        family, _, ordinal = self.target.partition("@")
        try:
            _native.wait_for_device(family == "hip", int(ordinal))
        except Error as error:
            raise translated(error) from None


def choose(providers: Sequence[Provider]) -> Provider:
    """The first that is available. The CPU stands in for another only if it is listed too."""
    reasons: list[str] = []
    for provider in providers:
        if provider.name not in _TARGETS:
            reasons.append(f"plait has no provider {quote(provider.name)}")
        elif not has_device(_TARGETS[provider.name]):
            reasons.append(f"this machine has no device for {provider.name}")
        else:
            if reasons:
                warnings.warn(f"{'; '.join(reasons)}, so {provider.name} is used", stacklevel=3)
            return provider
    available = ", ".join(get_available_providers())
    raise EPFail.saying(f"{'; '.join(reasons)}; the available providers are {available}")


def listed(providers: Providers | None, options: Sequence[dict[Any, Any]] | None) -> list[Provider]:
    """In the order of preference, and never empty."""
    if providers is None:
        return [Provider(CPU, {})]
    if isinstance(providers, str) or not isinstance(providers, Sequence):
        raise ValueError(f"providers must be a list, but is {providers!r}")
    pairs: list[object] = [(item, {}) if isinstance(item, str) else item for item in providers]
    if options is not None:
        if not isinstance(options, Sequence) or len(options) != len(providers):
            raise ValueError(
                f"provider_options must list a dict for each of {providers!r}, but is {options!r}"
            )
        pairs = list(zip(providers, options, strict=True))
    return [_provider(pair) for pair in pairs] or [Provider(CPU, {})]


def _provider(pair: object) -> Provider:
    match pair:
        case (str(name), dict(options)):
            return Provider(name, {str(key): str(value) for key, value in options.items()})
    raise ValueError(f"a provider is a name, with or without a dict of options, but found {pair!r}")
