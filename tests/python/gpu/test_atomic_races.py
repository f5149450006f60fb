"""Oclgrind sees no race in any atomic update, the loops of compare-and-swap above all."""

import os
import subprocess

from support.platforms import BUILD, PLATFORMS


def test_oclgrind_is_silent():
    settings = {key: str(value) for key, value in PLATFORMS["oclgrind"].settings.items()}
    done = subprocess.run(
        [BUILD / "tests/plait_tests", "--gtest_filter=*InEachDialect*Atomic*/opencl"],
        env=os.environ | settings,
        capture_output=True,
        text=True,
        check=False,
    )
    assert "[  PASSED  ] 2 tests" in done.stdout, done.stdout
    assert done.stderr == ""
