#!/usr/bin/env python3
"""The `run.py` of the archive that pack_cuda.py makes. It passes on to `bench.speed.cuda`.

For another version of Python than the one it was packed with, it first compiles the binding, which
takes a C++ compiler and Python's headers.
"""

import os
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TOP = Path(__file__).resolve().parent
PACKAGES = TOP / "build/default/python"


def compile_binding(module: Path) -> None:
    compiler = os.environ.get("CXX", "c++")
    headers = [
        "include",
        "nanobind/include",
        "nanobind/ext/robin_map/include",
        sysconfig.get_path("include"),
    ]
    flags = [
        "-std=c++20",
        "-O1",
        "-DNDEBUG",
        "-fPIC",
        "-fvisibility=hidden",
        "-fno-strict-aliasing",
    ]

    def compile_one(source: Path) -> str:
        result = f"{source}.o"
        includes = [f"-I{TOP / folder}" for folder in headers]
        subprocess.run([compiler, *flags, *includes, "-c", source, "-o", result], check=True)
        return result

    print(f"compiling {module.name}", file=sys.stderr)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        objects = list(
            pool.map(compile_one, [TOP / "nanobind/src/nb_combined.cpp", *TOP.glob("python/*.cpp")])
        )
    subprocess.run(
        [compiler, "-shared", *objects, f"-L{TOP / 'lib'}", "-lplait", "-o", module], check=True
    )


def prepend(variable: str, *folders: Path) -> None:
    os.environ[variable] = ":".join(filter(None, [*map(str, folders), os.environ.get(variable)]))


def main() -> None:
    module = PACKAGES / f"plait/_native{sysconfig.get_config_var('EXT_SUFFIX')}"
    if not module.exists():
        compile_binding(module)
    prepend("LD_LIBRARY_PATH", TOP / "lib")
    prepend("PYTHONPATH", PACKAGES, TOP)
    os.execv(sys.executable, [sys.executable, "-u", "-m", "bench.speed.cuda", *sys.argv[1:]])


if __name__ == "__main__":
    main()
