#!/usr/bin/env python3
"""Packs what `bench.speed.cuda` needs, for a machine that has a GPU but cannot build plait.

The archive has the repository's layout, with `run.py` at the top.
"""

import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import nanobind

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build/default"
NAME = "plait-cuda"
MOST_BYTES = 64 << 20
SOURCES = ["bench", "include", "python", "tests/python", "tests/pytorch", "tools", "examples"]
BINARIES = {"libplait.so": "lib", "tests/plait_device_tests": "build/default/tests"}
# Any system that runs CUDA has these, and its own must be used.
SYSTEM_LIBRARIES = ("libc.", "libm.", "libdl.", "libpthread.", "libgcc_s.", "libstdc++.", "libz")


def needed_libraries(library: Path) -> list[Path]:
    listing = subprocess.check_output(["ldd", library], text=True)
    paths = [Path(path) for path in re.findall(r"=> (/\S+)", listing)]
    return [path for path in paths if not path.name.startswith(SYSTEM_LIBRARIES)]


def assemble(top: Path) -> None:
    def copy_tree(source: Path, to: Path) -> None:
        shutil.copytree(source, to, ignore=shutil.ignore_patterns("__pycache__"))

    for folder in SOURCES:
        copy_tree(ROOT / folder, top / folder)
    copy_tree(BUILD / "python/plait", top / "build/default/python/plait")
    for folder in ("include", "src", "ext"):
        copy_tree(Path(nanobind.__file__).with_name(folder), top / "nanobind" / folder)
    shutil.copy(ROOT / "pyproject.toml", top)
    shutil.copy(ROOT / "tools/run_packed.py", top / "run.py")
    for name, to in BINARIES.items():
        (top / to).mkdir()
        subprocess.run(["strip", "-o", top / to / Path(name).name, BUILD / name], check=True)
    for library in needed_libraries(BUILD / "libplait.so"):
        shutil.copy(library, top / "lib")


def main() -> int:
    archive = ROOT / f"build/{NAME}.tar.gz"
    with tempfile.TemporaryDirectory() as scratch:
        assemble(Path(scratch) / NAME)
        with tarfile.open(archive, "w:gz", compresslevel=6) as file:
            file.add(Path(scratch) / NAME, NAME)
    size = archive.stat().st_size
    print(f"{archive.relative_to(ROOT)} has {size / 2**20:.1f} MiB. On the machine with the GPU:")
    print(f"  tar xf {archive.name} && python3 {NAME}/run.py")
    if size > MOST_BYTES:
        print(f"That is more than {MOST_BYTES >> 20} MiB.", file=sys.stderr)
    return int(size > MOST_BYTES)


if __name__ == "__main__":
    sys.exit(main())
