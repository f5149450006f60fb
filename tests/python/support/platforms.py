"""Running a test on each kind of device, real or not.

    @on("oclgrind", "emulated-cuda")
    def test_something(target): ...

Each platform has a process of its own, since OpenCL's drivers cannot share one and a vendor's
library is chosen once. The test runs there, so its other parameters must pickle. It also fails if
Oclgrind reports anything, or if plait breaks a rule of a vendor's library.

PLAIT_TEST_PLATFORMS lists the platforms to use. By default those are PoCL, Oclgrind, the two
emulated ones, and CUDA if NVIDIA's driver is installed.
"""

import atexit
import ctypes
import functools
import gc
import importlib
import multiprocessing
import os
import shutil
import signal
import tempfile
import traceback
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, field, replace
from pathlib import Path

import pytest

import plait

BUILD = Path(plait.__file__).parents[2]
MOCKS = BUILD / "tests/gpu/mocks"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "plait-dev"
MOST_SECONDS = 900  # For one call, so that a kernel that hangs fails its test.


@dataclass(frozen=True)
class Platform:
    target: str
    settings: dict[str, object] = field(default_factory=dict)
    is_emulated: bool = False
    must_be_silent: bool = False


def emulated(target):
    return Platform(target, {"PLAIT_LIBRARY_PATH": MOCKS / "all"}, is_emulated=True)


OCLGRIND = {
    "OCL_ICD_VENDORS": "/usr/lib/oclgrind/liboclgrind-rt-icd.so",
    "OCLGRIND_CHECK_API": 1,
    "OCLGRIND_DATA_RACES": 1,
    "PLAIT_SEPARATE_BUFFERS": 1,
}
PLATFORMS = {
    "pocl": Platform("opencl", {"OCL_ICD_VENDORS": "/etc/OpenCL/vendors/pocl.icd"}),
    # It has subgroups. `make test-newer-pocl` installs it.
    "newer-pocl": Platform(
        "opencl", {"OCL_ICD_VENDORS": CACHE / "pocl/etc/OpenCL/vendors/pocl.icd"}
    ),
    "oclgrind": Platform("opencl", OCLGRIND, must_be_silent=True),
    "emulated-cuda": emulated("cuda"),  # sm_90; "cuda@1" is sm_75.
    "emulated-hip": emulated("hip"),  # gfx90a, with subgroups of 64; "hip@1" is gfx1100, with 32.
    "cuda": Platform("cuda"),
    "hip": Platform("hip"),
}
POCL = ("pocl", "newer-pocl")
EMULATED = ("emulated-cuda", "emulated-hip")
REAL = ("cuda", "hip")


def chosen():
    if names := os.environ.get("PLAIT_TEST_PLATFORMS", "").replace(",", " ").split():
        assert set(names) <= PLATFORMS.keys(), f"the platforms are {', '.join(PLATFORMS)}"
        return names
    return ["pocl", "oclgrind", *EMULATED, *(["cuda"] if shutil.which("nvidia-smi") else [])]


class Mock:
    """The controls of an emulated vendor's library, within its platform's process."""

    def __init__(self, target):
        self.vendor = target.partition("@")[0].encode()
        self.library = ctypes.CDLL(str(MOCKS / "libplait_mocks.so"))
        self.library.plait_mock_counter.restype = ctypes.c_int64
        self.library.plait_mock_broken_rules.restype = ctypes.c_char_p

    def __getitem__(self, name):
        """The calls so far of a function, the live objects of a kind, or the "bytes" in use."""
        return self.library.plait_mock_counter(self.vendor, name.encode())

    def __setitem__(self, name, value):
        self.library.plait_mock_set(self.vendor, name.encode(), ctypes.c_int64(value))

    def set_capacity(self, size=16 << 30):
        self["capacity"] = size

    def inject(self, function, code, after=0):
        self.library.plait_mock_inject(self.vendor, function.encode(), after, code)

    def broken_rules(self):
        return self.library.plait_mock_broken_rules(self.vendor).decode()


def _start(settings, log):
    os.environ.update({name: str(value) for name, value in settings.items()})
    os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), 2)


def _serve(platform, module, name, args, kwargs):
    """The function's result, and what went wrong."""
    function = getattr(importlib.import_module(module), name)
    result, trouble = None, ""
    try:
        result = getattr(function, "__wrapped__", function)(platform.target, *args, **kwargs)
    except BaseException:  # pytest's own are not Exceptions, and do not pickle.
        trouble = traceback.format_exc()
    if platform.is_emulated:
        gc.collect(1)
        trouble += Mock(platform.target).broken_rules()
    return result, trouble


class Worker:
    def __init__(self, platform):
        self.platform = platform
        self.log = tempfile.NamedTemporaryFile("r", errors="replace")  # noqa: SIM115
        self.pool = None
        atexit.register(self.close)

    def call(self, function, *args, **kwargs):
        """Runs `function(target, ...)`, which must be at the top level of its module."""
        if self.pool is None:
            context = multiprocessing.get_context("forkserver")
            context.set_forkserver_preload(
                ["ml_dtypes", "onnx", "pytest"]
            )  # They are slow to import.
            self.pool = ProcessPoolExecutor(
                1, context, _start, (self.platform.settings, self.log.name)
            )
            self.process = self.pool.submit(os.getpid).result()
        call = (self.platform, function.__module__, function.__name__, args, kwargs)
        try:
            result, trouble = self.pool.submit(_serve, *call).result(MOST_SECONDS)
        except TimeoutError:
            os.kill(self.process, signal.SIGKILL)
            self.pool, result, trouble = None, None, f"It took over {MOST_SECONDS} seconds.\n"
        except BrokenProcessPool:
            self.pool, result, trouble = None, None, "The process died.\n"
        written = self.log.read()
        if trouble or (written and self.platform.must_be_silent):
            raise AssertionError(trouble + written[:8000])
        return result

    def close(self):
        if self.pool is not None:
            self.pool.shutdown(cancel_futures=True)
        self.log.close()


@functools.cache
def worker(name):
    return Worker(PLATFORMS[name])


def in_new_process(name, function, *args, **settings):
    """Calls `function(target, *args)` on a platform, with some of its environment changed."""
    platform = PLATFORMS[name]
    fresh = Worker(replace(platform, settings=platform.settings | settings))
    try:
        return fresh.call(function, *args)
    finally:
        fresh.close()


def on(*names):
    """Runs a test on those of the platforms that are in use. Its first parameter is the target."""

    def decorate(test):
        @pytest.mark.device
        @pytest.mark.parametrize("target", [name for name in names if name in chosen()])
        @functools.wraps(test)
        def remote(target, **parameters):
            worker(target).call(test, **parameters)

        return remote

    return decorate
