"""What is measured: a model, and the seeded inputs that it runs on."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from bench.models.feeds import Feeds, Run
from bench.models.kernel_inputs import KERNEL_INPUTS

Inputs = Callable[[np.random.Generator], Feeds]

TOLERANCE = 1e-4
AUDIO_TOLERANCE = 1e-3
NEW_TOKENS = 8


@dataclass(frozen=True)
class Workload:
    model: str
    inputs: Inputs
    # Further inputs, by description, that the same compiled program must get right.
    also_checked: dict[str, Inputs] = field(default_factory=dict)
    tolerance: float = TOLERANCE
    # The f32 model of one that rounds its activations, and so cannot match another run closely.
    original: str | None = None
    # If more than 1, it generates that many tokens, and its times are for one.
    steps: int = 1

    def perform(self, run: Run, feeds: Feeds) -> Feeds:
        outputs = run(feeds)
        for _ in range(self.steps - 1):
            feeds = {
                "input_ids": outputs.pop("logits")[:, -1:].argmax(-1),
                "attention_mask": np.ones(np.add(feeds["attention_mask"].shape, (0, 1)), np.int64),
                **{name.replace("present", "past_key_values"): x for name, x in outputs.items()},
            }
            outputs = run(feeds)
        return outputs


def _normal(name: str, shape: tuple[int, ...], rng: np.random.Generator) -> Feeds:
    return {name: rng.standard_normal(shape, np.float32)}


def _normals(shapes: dict[str, tuple[int, ...]], rng: np.random.Generator) -> Feeds:
    return {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}


def _utterance(_: np.random.Generator) -> Feeds:
    from bench.models import samples

    return samples.utterance()


def _picture(_: np.random.Generator) -> Feeds:
    from bench.models import samples

    return samples.picture(0)


def _sentences(batch: int, length: int, rng: np.random.Generator, padded: bool = False) -> Feeds:
    lengths = rng.integers(1, max(length, 2), batch) if padded else np.full(batch, length)
    mask = (np.arange(length) < lengths[:, None]).astype(np.int64)
    return {
        "input_ids": rng.integers(1000, 30000, mask.shape) * mask,
        "attention_mask": mask,
        "token_type_ids": rng.integers(0, 2, mask.shape) * mask,
    }


def _smollm2_step(length: int, past: int, rng: np.random.Generator, batch: int = 1) -> Feeds:
    layers, heads, head_size = 30, 3, 64
    feeds: Feeds = {
        "input_ids": rng.integers(1000, 30000, (batch, length)),
        "attention_mask": np.ones((batch, past + length), np.int64),
    }
    for layer in range(layers):
        for part in ("key", "value"):
            feeds |= _normal(
                f"past_key_values.{layer}.{part}", (batch, heads, past, head_size), rng
            )
    return feeds


_IMAGE = (1, 3, 224, 224)
_PADDED: dict[str, Inputs] = {
    f"batch {batch}, length {length}": partial(_sentences, batch, length, padded=True)
    for batch, length in [(1, 1), (1, 16), (4, 37), (2, 512)]
}


def _classifiers(*names: str) -> dict[str, Workload]:
    return {name: Workload(name, partial(_normal, "image", _IMAGE)) for name in names}


def _generation(model: str, past: int, batch: int = 1) -> Workload:
    return Workload(model, partial(_smollm2_step, 1, past, batch=batch), steps=NEW_TOKENS)


_BY_GROUP: dict[str, dict[str, Workload]] = {
    "models": {
        **_classifiers("resnet18", "resnet50", "mobilenetv2", "efficientnet-b0", "convnext-t"),
        "vit": Workload("vit", partial(_normal, "pixel_values", _IMAGE)),
        "minilm-16": Workload("minilm", partial(_sentences, 1, 16)),
        "minilm-128": Workload("minilm", partial(_sentences, 1, 128), _PADDED),
        "bert-128": Workload("bert", partial(_sentences, 1, 128)),
        "smollm2-prefill": Workload("smollm2", partial(_smollm2_step, 128, 0)),
        "smollm2-decode": _generation("smollm2", 128),
        "whisper-encoder": Workload(
            "whisper-encoder", partial(_normal, "input_features", (1, 80, 3000))
        ),
    },
    "kernels": {
        name: Workload(name, partial(_normals, shapes)) for name, shapes in KERNEL_INPUTS.items()
    },
    "batched": {
        "resnet50-batch8": Workload("resnet50-batch8", partial(_normal, "image", (8, *_IMAGE[1:]))),
        "minilm-16-batch8": Workload("minilm", partial(_sentences, 8, 16)),
        "minilm-batch8": Workload("minilm", partial(_sentences, 8, 128)),
        "bert-batch8": Workload("bert", partial(_sentences, 8, 128)),
        "smollm2-prefill-batch8": Workload("smollm2", partial(_smollm2_step, 128, 0, batch=8)),
        "smollm2-decode-batch8": _generation("smollm2", 128, batch=8),
    },
    "larger": {
        "smollm2-decode-2048": _generation("smollm2", 2048),
        "piper": Workload("piper", _utterance, tolerance=AUDIO_TOLERANCE),
    },
    # Each model is compiled without knowing which of these sizes it will get.
    "sizes": {
        **{
            f"wav2vec2-{seconds}s": Workload(
                "wav2vec2",
                partial(_normal, "input_values", (1, 16000 * seconds)),
                tolerance=AUDIO_TOLERANCE,
            )
            for seconds in (1, 5, 30)
        },
        **{
            f"segmenter-{side}": Workload(
                "segmenter", partial(_normal, "image", (1, 3, side, side))
            )
            for side in (128, 512, 1280)
        },
        **{
            f"bert-{batch}x{length}": Workload("bert", partial(_sentences, batch, length))
            for batch, length in [(1, 8), (1, 512), (32, 32), (32, 512)]
        },
    },
    "quantized": {
        **{
            f"minilm-int8-{length}": Workload(
                "minilm+dynamic", partial(_sentences, 1, length), original="minilm"
            )
            for length in (16, 128)
        },
        "resnet50-qdq": Workload("resnet50+qdq", _picture, original="resnet50"),
        "resnet50-qoperator": Workload("resnet50+qoperator", _picture, original="resnet50"),
        "smollm2-4bit-decode": _generation("smollm2+4bit", 128),
    },
    "others": _classifiers(
        *("regnety-800mf", "resnext50", "densenet121", "swin-t", "dla34", "mobilenetv4-m"),
        *("pvt-v2-b1", "resmlp-12", "xcit-tiny12", "efficientnetv2-b0", "res2net50"),
        "poolformer-s12",
    ),
    # Architectures that no schedule or cost was tuned on.
    "unseen": _classifiers("rexnet-100", "pit-s", "selecsls42b", "coat-lite-tiny", "vovnet19b"),
}
GROUPS = {group: list(members) for group, members in _BY_GROUP.items()}
WORKLOADS = {name: one for members in _BY_GROUP.values() for name, one in members.items()}
