"""The schedules that split a sum among a group's threads, and so end with a reduce-scatter."""

import pytest

import plait

KERNELS = {
    "columns": "(x: f16[200, 64]) -> (y) { y[j] = sum(k, x[k, j]) }",
    "product": "(a: f32[32, 64], b: f32[64, 32]) -> (y) { y[i, j] = sum(k, a[i, k] * b[k, j]) }",
}


@pytest.mark.parametrize("target", ["cuda:sm_90", "hip:gfx942", "opencl:pvc"])
@pytest.mark.parametrize("name", KERNELS)
def test_partial_sums_meet_in_shared_memory_in_f32(name, target):
    _, kernel = plait.lower(plait.parse(f"kernel k{KERNELS[name]}"), target).functions
    assert "let partial: f32* = allocate<shared>" in kernel.text
    assert "let share: f32* = allocate<stack>" in kernel.text
    assert not kernel.atomics
