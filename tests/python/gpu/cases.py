"""The suites' cases, as functions that a platform's process runs. See support/platforms.py."""

import numpy as np

import plait


def run_node_case(target, model, inputs):
    """The outputs for each list of inputs."""
    prepared = plait.backend.prepare(model, target=target)
    return [tuple(prepared.run(values)) for values in inputs]


def check_node_case(worker, case):
    # Importing it makes every case, which a platform's process should not wait for.
    from operators.node_suite import assert_similar, values

    results = worker.call(run_node_case, case.model, [values(x) for x, _ in case.data_sets])
    for found, (_, expected) in zip(results, case.data_sets, strict=True):
        assert_similar(case, found, values(expected))


def check_workload(target, name):
    """A real model against ONNX Runtime, at each of its inputs but the very large. The errors."""
    from bench.models import model_path
    from bench.models.workloads import WORKLOADS
    from bench.reference import compare, open_session

    workload = WORKLOADS[name]
    path = model_path(workload.model)
    peer, program = open_session(path, threads=1), plait.compile(path, target)
    errors = []
    for inputs in [workload.inputs, *workload.also_checked.values()]:
        feeds = inputs(np.random.default_rng(0))
        if any(ids.size > 512 for ids in feeds.values() if ids.dtype.kind == "i"):
            continue
        error, fault = compare(program.run(feeds), peer(feeds))
        assert fault is None, fault
        errors.append(error)
    return f"relative error {max(errors):.1e}"
