"""From Dynamo's graph to a function.

AOTAutograd traces the graph into core ATen whose only mutations come last, and give inputs their
new values. `partition` hands all that it can to plait's programs.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import fx
from torch._functorch.aot_autograd import aot_module_simplified, make_boxed_func

from plait.torch._aliases import Aliases, OverlapError
from plait.torch._decompositions import decompositions
from plait.torch._fallback import warn
from plait.torch._partition import partition
from plait.torch._runner import Runner
from plait.torch._settings import Settings
from plait.torch._traced import is_mutation


def backend(
    module: fx.GraphModule,
    examples: Sequence[Any],
    *,
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Callable[..., Any]:
    """What `backend="plait"` names. The modes of `torch.compile` tune Inductor, and do nothing."""
    compiled = aot_module_simplified(
        module,
        examples,
        inference_compiler=partial(_for_inference, Settings.of(options or {})),
        fw_compiler=_for_training,
        bw_compiler=_as_it_is,
        decompositions=decompositions(),
        keep_inference_input_mutations=True,
    )

    def run(*arguments: Any) -> Any:
        try:
            return compiled(*arguments)
        except OverlapError as error:
            warn(f"plait leaves this call to PyTorch: {error}")
        return module(*arguments)

    return run


def _for_inference(settings: Settings, module: fx.GraphModule, _: Sequence[Any]) -> Any:
    weights = _weights_of(module.graph) if settings.constant_weights else set()
    aliases = Aliases(module.graph)
    # It has no hooks, so a module's own call would only add time.
    forward = partition(module, lambda region: Runner(region, weights, settings)).forward

    def run(arguments: list[Any]) -> Any:
        aliases.check(arguments)
        return forward(*arguments)

    run._boxed_call = True  # type: ignore[attr-defined]
    return run


def _for_training(module: fx.GraphModule, examples: Sequence[Any]) -> Any:
    warn(
        "plait compiles for inference, and leaves this call to PyTorch since its results require "
        "gradients; call the model under torch.no_grad() or torch.inference_mode()"
    )
    return _as_it_is(module, examples)


def _as_it_is(module: fx.GraphModule, _: Sequence[Any]) -> Any:
    return make_boxed_func(module)


def _weights_of(graph: fx.Graph) -> set[fx.Node]:
    """The graph's own constants, and the parameters and buffers that it does not change."""
    weights = {node for node in graph.nodes if node.op == "get_attr"}
    context = torch._guards.TracingContext.try_get()
    if context is None or context.fw_metadata is None:
        return weights
    inputs = graph.find_nodes(op="placeholder")
    described = context.fw_metadata.input_info
    # Subclasses and ordered effects add inputs, and so move the others.
    lines_up = len(described) == len(inputs)
    return weights | {
        inputs[position]
        for position in context.fw_metadata.static_input_indices
        if not (lines_up and described[position].mutates_data)
        and not any(map(is_mutation, inputs[position].users))
    }
