"""The `options` of `torch.compile`: two on weights, and most of those of `plait.compile`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch

from plait._options import KEYWORDS
from plait.errors import InputError

_OWN = ["constant_weights", "frozen_weights"]
# PyTorch decides on sizes, outputs and random numbers, and on when there is a compile to watch.
_WITHHELD = {"dims", "hints", "extra_outputs", "last_row_only", "narrowed", "seed", "progress"}
_PASSED_ON = ["target", *(name for name in KEYWORDS if name not in _WITHHELD)]


@dataclass(frozen=True)
class Settings:
    constant_weights: bool = True
    frozen_weights: bool = False
    passed_on: Mapping[str, Any] = field(default_factory=dict)

    @staticmethod
    def of(options: Mapping[str, Any]) -> "Settings":
        names = _OWN + _PASSED_ON
        if unknown := [name for name in options if name not in names]:
            raise InputError(
                f"there is no option {unknown[0]!r}; plait's options are {', '.join(names)}"
            )
        return Settings(
            **{name: options[name] for name in _OWN if name in options},
            passed_on={name: options[name] for name in _PASSED_ON if name in options},
        )

    def for_device(self, device: torch.device) -> dict[str, Any]:
        """The arguments of `plait.compile`."""
        like_pytorch = {"target": "cpu", "threads": torch.get_num_threads(), "precision": "f32"}
        if device.type == "cuda":
            like_pytorch["target"] = f"{'hip' if torch.version.hip else 'cuda'}@{device.index}"
            if torch.backends.cuda.matmul.fp32_precision == "tf32" and not torch.version.hip:
                like_pytorch["precision"] = "tf32"
        chosen = {name: self.passed_on.get(name) or usual for name, usual in like_pytorch.items()}
        return {"cache": False, **self.passed_on, **chosen}
