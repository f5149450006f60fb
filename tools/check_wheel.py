"""Checks the repaired wheels, then installs and uses them, and the checkout's HEAD by its git URL.

Each goes into a new environment outside the checkout, and is run with no programs on the PATH. The
wheel on the stable ABI goes into one for each of the newer Pythons.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import zipfile
from importlib import metadata
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
MOST_BYTES = 30e6
# What every manylinux system has.
SYSTEM_LIBRARIES = re.compile(r"(ld-linux-.*|lib(c|m|dl|rt|pthread|util|z|gcc_s|stdc\+\+))\.so.*")

USER = """
import sys

import numpy as np

import plait
import plait.ort

images = np.load("images.npy")
program: plait.Program = plait.compile("digits.onnx")
assert program.run({"images": images})["digits"].tolist() == [3, 1, 4, 1, 5, 9, 2, 6]
session = plait.ort.InferenceSession("digits.onnx")
assert session.run(["digits"], {"images": images[:2]})[0].tolist() == [3, 1]
assert plait.compile("digits.onnx").cache_hits == 1
assert plait.__file__.startswith(sys.prefix)
"""
PROVIDER = """
import numpy as np
import onnxruntime

import plait.ort

onnxruntime.register_execution_provider_library("plait", plait.ort.provider_library())
devices = [d for d in onnxruntime.get_ep_devices() if d.ep_name == "PlaitExecutionProvider"]
options = onnxruntime.SessionOptions()
options.add_provider_for_devices(devices, {})
options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
session = onnxruntime.InferenceSession("digits.onnx", options)
assert session.run(["digits"], {"images": np.load("images.npy")[:2]})[0].tolist() == [3, 1]
"""
# The libraries from outside the environment and Python itself, that using plait adds.
LIBRARIES = """
import sys
from pathlib import Path

def loaded():
    return {line.split()[-1] for line in open("/proc/self/maps") if ".so" in line}

import hashlib, numpy  # What these load is not the wheel's doing.
before = loaded()
exec(Path("user.py").read_text())
own = (sys.prefix, f"{sys.base_prefix}/lib/python")
print(*(Path(file).name for file in loaded() - before if not file.startswith(own)))
"""


def require(condition: object, complaint: str) -> None:
    if not condition:
        sys.exit(f"check_wheel: {complaint}")


def check_contents(wheel: Path) -> None:
    size = wheel.stat().st_size
    require(size < MOST_BYTES, f"{wheel.name} has {size / 1e6:.1f} MB")
    require("manylinux" in wheel.name, f"{wheel.name} has not been repaired by auditwheel")
    with zipfile.ZipFile(wheel) as archive:
        names = {Path(name).name for name in archive.namelist()}
    licences = re.findall(
        r"^install_licence\((\S+)", (ROOT / "python/wheel.cmake").read_text(), re.M
    )
    missing = {"py.typed", "_native.pyi", "LICENSE", *(f"{name}.txt" for name in licences)} - names
    require(not missing, f"{wheel.name} lacks {', '.join(sorted(missing))}")
    if "-abi3-" in wheel.name:
        require("_native.abi3.so" in names, f"the module in {wheel.name} is for one Python only")
    # auditwheel puts a hash in the name of each library that it brings in.
    for library in re.findall(r"^lib(\w+)-[0-9a-f]{8}\.so", "\n".join(names), re.M):
        require(library in licences, f"python/wheel.cmake has no licence for lib{library}")
    print(f"{wheel.name}: {size / 1e6:.1f} MB")


def check_installed(
    requirement: str, scratch: Path, base: str | Path = sys.executable
) -> list[str]:
    """Returns the system's libraries that it loads."""
    environment = Path(tempfile.mkdtemp(dir=scratch))
    python = environment / "bin/python"
    subprocess.run([base, "-m", "venv", "--without-pip", environment], check=True)
    # pip clones into TMPDIR. With paths made relative to that, the checkout's objects are reused.
    building = os.environ | {"TMPDIR": str(scratch), "CCACHE_BASEDIR": str(scratch)}
    building.pop("PYTHONPATH", None)
    install = [sys.executable, "-m", "pip", "--python", str(python), "install", "-q"]
    subprocess.run([*install, requirement], env=building, check=True)

    def run(*line: str | Path) -> str:
        cache = tempfile.mkdtemp(dir=scratch)
        bare = {"PATH": "", "PLAIT_CACHE_DIR": cache, "ORT_DISABLE_TELEMETRY": "1"}
        return subprocess.check_output(line, cwd=scratch, env=bare, text=True)

    run(environment / "bin/plait", "check", "digits.onnx", "--input", "images=images.npy")
    shown = run(environment / "bin/plait", "run", "digits.onnx", "--input", "images=images.npy")
    require("3 1 4 1 5 9 2 6" in shown, f"the command printed {shown}")
    libraries = run(python, "-I", "-c", LIBRARIES).split()
    mypy = [sys.executable, "-m", "mypy", "--strict", "--python-executable", str(python), "user.py"]
    subprocess.run([*mypy, "--no-error-summary"], cwd=scratch, check=True)

    onnxruntime = f"onnxruntime=={metadata.version('onnxruntime')}"
    subprocess.run([*install, onnxruntime], env=building, check=True)
    run(python, "-I", "-c", PROVIDER)
    comparing = ["compare", "digits.onnx", "--input=images=images.npy", "--tolerance=1e-4"]
    run(environment / "bin/plait", *comparing, "--rounds=1")
    version = run(python, "--version").strip()
    print(f"{requirement}, {version}: the command, the module and the provider run a model")
    return libraries


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheels", type=Path, nargs="+")
    parser.add_argument("--newer", type=Path, nargs="+", required=True, metavar="PYTHON")
    arguments = parser.parse_args()
    wheels = [wheel.resolve() for wheel in arguments.wheels]
    require(any("-abi3-" in wheel.name for wheel in wheels), "no wheel is on the stable ABI")
    for wheel in wheels:
        check_contents(wheel)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder).resolve()
        subprocess.check_output([sys.executable, ROOT / "examples/digits.py", scratch])
        (scratch / "user.py").write_text(USER)
        for wheel in wheels:
            for python in arguments.newer if "-abi3-" in wheel.name else [sys.executable]:
                for library in check_installed(str(wheel), scratch, python):
                    is_everywhere = SYSTEM_LIBRARIES.fullmatch(library)
                    require(is_everywhere, f"{wheel.name} needs the system's {library}")
        check_installed(f"git+{ROOT.as_uri()}", scratch)


if __name__ == "__main__":
    main()
