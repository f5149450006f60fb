"""Runs the C++ tests of tests/gpu/on_device on each platform."""

import os
import subprocess

import pytest

from support.platforms import BUILD, PLATFORMS, REAL, chosen

TESTS = BUILD / "tests/plait_device_tests"
# PoCL takes seconds over each of these kernels, and checks less than Oclgrind does.
PLATFORMS_TO_RUN = [
    name for name in chosen() if name != "pocl" or "PLAIT_TEST_PLATFORMS" in os.environ
]


def run(name, selection, *flags):
    platform = PLATFORMS[name]
    settings = {key: str(value) for key, value in platform.settings.items()}
    return subprocess.run(
        [TESTS, "--gtest_brief=1", f"--gtest_filter={selection}", *flags],
        env=os.environ | settings | {"PLAIT_TEST_TARGET": platform.target},
        capture_output=True,
        text=True,
        check=False,
    )


# In parts, which pytest-xdist can run side by side where there is hardware.
PARTS = {name: 8 if name in REAL else 1 for name in PLATFORMS_TO_RUN}


@pytest.mark.device
@pytest.mark.parametrize(
    ("name", "part"), [(name, n) for name in PARTS for n in range(PARTS[name])]
)
def test_every_schedule(name, part, monkeypatch):
    monkeypatch.setenv("GTEST_TOTAL_SHARDS", str(PARTS[name]))
    monkeypatch.setenv("GTEST_SHARD_INDEX", str(part))
    # Without matrix instructions, rounded operands take the same schedules as any others.
    done = run(name, "-Rounded/*" if PLATFORMS[name].target == "opencl" else "*")
    assert done.returncode == 0, done.stdout[-8000:] + done.stderr[:4000]
    assert not (PLATFORMS[name].must_be_silent and done.stderr), done.stderr[:4000]


@pytest.mark.parametrize("case", ["Transpose", "ColumnSum", "IntegerProduct"])
@pytest.mark.parametrize(
    "name", [name for name in ("oclgrind", "emulated-cuda") if name in chosen()]
)
def test_a_missing_barrier_is_noticed(name, case):
    done = run(name, f"WithoutBarriers.*/{case}", "--gtest_also_run_disabled_tests")
    if name == "oclgrind":
        assert "data race" in done.stderr
    else:
        assert done.returncode == 1 and "output 0 of shape" in done.stdout
