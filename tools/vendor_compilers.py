#!/usr/bin/env python3
"""Compiles what `plait compile --emit` wrote with its vendor's own compiler.

No GPU is needed. NVRTC comes from NVIDIA's wheel, and ocloc from Debian. hiprtc is that of the
ROCm installation at ROCM_PATH, or else Debian's, whose newest architecture is gfx90a.
"""

import argparse
import ctypes
import multiprocessing
import os
import re
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path


class CompileError(Exception):
    """The compiler's log."""


def _run_time_compile(library: Path | str, api: str, text: str, options: Sequence[str]) -> str:
    """NVRTC and hiprtc have the same functions, but for their prefix."""
    functions = ctypes.CDLL(str(library))
    program = ctypes.c_void_p()
    functions[f"{api}CreateProgram"](ctypes.byref(program), text.encode(), b"k.cu", 0, None, None)
    words = (ctypes.c_char_p * len(options))(*(option.encode() for option in options))
    status = functions[f"{api}CompileProgram"](program, len(options), words)
    size = ctypes.c_size_t()
    functions[f"{api}GetProgramLogSize"](program, ctypes.byref(size))
    buffer = ctypes.create_string_buffer(size.value + 1)
    functions[f"{api}GetProgramLog"](program, buffer)
    functions[f"{api}DestroyProgram"](ctypes.byref(program))
    log = buffer.value.decode(errors="replace")
    if status != 0:
        raise CompileError(f"{api} failed with status {status}:\n{log}")
    return log


def _nvrtc(architecture: str, text: str, options: Sequence[str]) -> str:
    folder = Path(sysconfig.get_path("platlib"), "nvidia/cu13/lib")
    # NVRTC opens this by its name alone.
    ctypes.CDLL(str(next(folder.glob("libnvrtc-builtins.so.*"))))
    options = [*options, f"-arch={architecture}", "--ptxas-options=-v"]
    return _run_time_compile(folder / "libnvrtc.so.13", "nvrtc", text, options)


def _hiprtc(architecture: str, text: str, options: Sequence[str]) -> str:
    if rocm := os.environ.get("ROCM_PATH"):
        library, flag = f"{rocm}/lib/libhiprtc.so", "--offload-arch"
    else:
        library, flag = "libamdhip64.so.5", "--gpu-architecture"
    options = [*options, f"{flag}={architecture}"]
    # Debian's hiprtc and PoCL share one LLVM, which aborts a process that loads both.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as apart:
        return apart.submit(_run_time_compile, library, "hiprtc", text, options).result()


def _ocloc(device: str, text: str, options: Sequence[str]) -> str:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "k.cl").write_text(text)
        command = ["ocloc", "compile", "-file", "k.cl", "-device", device]
        result = subprocess.run(
            [*command, "-options", " ".join(options)], cwd=folder, capture_output=True, text=True
        )
    if result.returncode != 0:
        raise CompileError(result.stdout + result.stderr)
    return result.stdout


def compile_kernels(target: str, text: str, *options: str) -> str:
    """For a target such as cuda:sm_80, with the options on the text's first line. Gives the log."""
    options += tuple(text.partition("\n")[0].partition("Compile with:")[2].split())
    dialect, architecture = target.split(":")
    return {"cuda": _nvrtc, "hip": _hiprtc, "opencl": _ocloc}[dialect](architecture, text, options)


def local_memory(log: str) -> dict[str, int]:
    """From NVRTC's log: the bytes of each kernel's spills and arrays that are not in registers."""
    found = re.findall(
        r"Function properties for (\w+)\s[^\d]*(\d+) bytes stack frame, (\d+) bytes spill stores",
        log,
    )
    return {name: max(int(frame), int(spills)) for name, frame, spills in found}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target")
    parser.add_argument("file", type=Path)
    parser.add_argument("options", nargs=argparse.REMAINDER, help="such as -DPLAIT_WIDE")
    arguments = parser.parse_args()
    try:
        print(compile_kernels(arguments.target, arguments.file.read_text(), *arguments.options))
    except CompileError as error:
        print(error, file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
