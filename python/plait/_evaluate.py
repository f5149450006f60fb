"""Running a model without compiling it."""

from collections.abc import Iterable, Mapping
from typing import Any

from plait import _native
from plait._compiler import ModelSource, _load, _values_for
from plait._labels import describe_labels, labeller
from plait._options import compiling


def evaluate(
    model: ModelSource,
    inputs: Mapping[str, object],
    *,
    seed: int = 0,
    extra_outputs: Iterable[str] = (),
) -> dict[str, Any]:
    """The reference evaluator's outputs, by name and in the model's order.

    It takes each operator's formula literally, with no rewrite and no generated code, so it starts
    at once and runs slowly. The options are those of `compile`.
    """
    loaded = _load(model)
    values = _values_for(loaded, inputs)
    with compiling(exact=True, seed=seed, extra_outputs=extra_outputs) as options:
        names = [tensor[0] for tensor in loaded.outputs()]
        names += [name for name in dict.fromkeys(options["extra_outputs"]) if name not in names]
        outputs = dict(zip(names, loaded.evaluate(values, options), strict=True))
        for name, labels in describe_labels(_native.labels_of_model(loaded, options)).items():
            outputs[name] = labeller(labels)(outputs[name])
        return outputs
