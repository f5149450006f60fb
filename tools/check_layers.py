#!/usr/bin/env python3
"""Checks that includes only run down the layers."""

import sys
from collections.abc import Iterator
from pathlib import Path

from includes import ROOT, cpp_files, direct_includes

PUBLIC = "include/plait"
C_INTERFACE = "include/plait/plait.h"
PROCESSOR = "src/runtime/processor.hpp"
ABI = "src/runtime/abi.h"

# What each layer stands on. It may include those, and whatever they may include.
BELOW: dict[str, list[str]] = {
    PUBLIC: [],
    "src/runtime": [C_INTERFACE],
    "src/base": [PUBLIC],
    "src/ir": ["src/base"],
    "src/interpret": ["src/ir"],
    "src/ops": ["src/ir"],
    "src/frontend": ["src/ops"],
    "src/target": ["src/base", PROCESSOR],
    "src/optimize": ["src/ops", "src/target", "src/interpret"],
    "src/fuse": ["src/ir", "src/target"],
    "src/schedule": ["src/fuse"],
    "src/lower": ["src/ir", "src/target", ABI],
    "src/codegen": ["src/ir", "src/target", ABI, "src/runtime/kernel_form.hpp"],
    "src/driver": [
        "src/frontend",
        "src/optimize",
        "src/schedule",
        "src/lower",
        "src/codegen",
        "src/runtime",
    ],
    "src/cli": [PUBLIC],
    "python": [PUBLIC],
}


def reachable(layer: str) -> set[str]:
    return {layer}.union(*(reachable(lower) for lower in BELOW.get(layer, [])))


def violations(root: Path) -> Iterator[str]:
    for file in (file for top in ("include", "src", "python") for file in cpp_files(root / top)):
        name = file.relative_to(root)
        layer = next((layer for layer in BELOW if name.is_relative_to(layer)), None)
        if layer is None:
            yield f"{name}: is in no layer; add its folder to tools/check_layers.py"
            continue
        allowed = sorted(reachable(layer))
        for line, header in direct_includes(file, root):
            if not any(header.is_relative_to(root / place) for place in allowed):
                yield (
                    f"{name}:{line}: includes {header.relative_to(root)}, "
                    f"but {layer} may include only {', '.join(allowed)}"
                )


def main() -> int:
    found = list(violations(ROOT))
    print("\n".join(found) or "Includes only run down the layers.")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
