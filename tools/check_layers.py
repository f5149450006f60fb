#!/usr/bin/env python3
"""Checks that includes only run down the layers, and that shared code serves any machine."""

import re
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
    "src/provider": [PUBLIC],
    "python": [PUBLIC],
}

MACHINES = {"cpu", "gpu", "trainium"}
STAGES = ("src/optimize", "src/fuse", "src/schedule")
# In the driver: the machines' rows and printers, the GPU vendors' rows, and Trainium's end.
TABLES = {"machines", "sources", "device", "trainium"}
ASKS_FOR_THE_TARGET = re.compile(
    r"\b(t|\w*target_?)(\.|->)((gpu|trainium)\b|name\(\)( [=!]=|\.starts_with))"
    r"|\bDialect::(Cuda|Hip|OpenCl)\b"
)


def reachable(layer: str) -> set[str]:
    return {layer}.union(*(reachable(lower) for lower in BELOW.get(layer, [])))


def machine_of(name: Path) -> str | None:
    """The machine whose folder in a stage holds that file."""
    is_in_a_stage = any(name.is_relative_to(stage) for stage in STAGES)
    return name.parts[2] if is_in_a_stage and name.parts[2] in MACHINES else None


def leaks_of_machines(root: Path, name: Path) -> Iterator[str]:
    own = machine_of(name)
    if any(name.is_relative_to(stage) for stage in STAGES):
        for line, header in direct_includes(root / name, root):
            if (machine := machine_of(header.relative_to(root))) not in (None, own):
                yield f"{name}:{line}: includes {header.relative_to(root)}, which is {machine}'s"
    is_a_table = name.is_relative_to("src/driver") and name.stem in TABLES
    if own or is_a_table or name.is_relative_to("src/target"):
        return
    for line, text in enumerate((root / name).read_text(encoding="utf-8").splitlines(), start=1):
        if asked := ASKS_FOR_THE_TARGET.search(text):
            yield (
                f"{name}:{line}: asks which target it is on ({asked[0]}); "
                "read the machine's row or its description instead"
            )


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
        yield from leaks_of_machines(root, name)


def main() -> int:
    found = list(violations(ROOT))
    print("\n".join(found) or "Includes only run down the layers, and machines keep to their own.")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
