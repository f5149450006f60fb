"""Exports the PyTorch models, with the hub's weights where it has them, else with seeded ones."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import timm
import torch
import transformers
from huggingface_hub.errors import HfHubHTTPError
from torch import Tensor, nn
from torch.export import Dim

from bench.models.kernel_inputs import KERNEL_INPUTS
from bench.models.kernels import KERNELS

OPSET = 20  # The first with Gelu.
TRACED_OPSET = 17


@dataclass(frozen=True)
class Export:
    module: nn.Module
    example: tuple[Any, ...]
    inputs: list[str]
    outputs: list[str]
    symbolic_sizes: tuple[Any, ...] | None = None  # Nested like `example`.
    is_traced: bool = False  # By the TorchScript exporter, and not through torch.export.


def create(name: str) -> Export:
    torch.manual_seed(0)
    return EXPORTS[name]()


def write(name: str, path: Path) -> None:
    export = create(name)
    with torch.no_grad():
        (_trace if export.is_traced else _capture)(export, path)


def _capture(export: Export, path: Path) -> None:
    program = torch.onnx.export(
        export.module.eval(),
        export.example,
        input_names=export.inputs,
        output_names=export.outputs,
        dynamic_shapes=export.symbolic_sizes,
        opset_version=OPSET,
        verbose=False,
    )
    assert program is not None
    program.save(path, external_data=False)


def _trace(export: Export, path: Path) -> None:
    assert export.symbolic_sizes is not None
    sizes = [
        of_tensor
        for nested in export.symbolic_sizes
        for of_tensor in (nested if isinstance(nested, list) else [nested])
    ]
    torch.onnx.export(
        export.module.eval(),
        export.example,
        path,
        input_names=export.inputs,
        output_names=export.outputs,
        dynamic_axes={
            name: {axis: size.__name__ for axis, size in of_tensor.items()}
            for name, of_tensor in zip(export.inputs, sizes, strict=True)
        },
        opset_version=TRACED_OPSET,
        dynamo=False,
    )


def _pretrained_or_seeded(name: str, load: Callable[[], Any], create: Callable[[], Any]) -> Any:
    try:
        return load()
    except (OSError, HfHubHTTPError) as error:
        print(f"{name}: using seeded random weights ({type(error).__name__})", file=sys.stderr)
    module = create()
    # Fresh modules have zero biases, and scales of 0, 1 or nearly 0. An optimizer would drop the
    # operations that apply them, and a check would not notice if they were wrong.
    for parameter_name, parameter in module.named_parameters():
        if parameter_name.endswith("bias"):
            nn.init.normal_(parameter, std=0.1)
        elif parameter.ndim == 1:
            nn.init.uniform_(parameter, 0.5, 1.0)
        elif not parameter.any():
            nn.init.normal_(parameter, std=0.02)
    _calibrate_batch_norms(module)
    return module


def _calibrate_batch_norms(module: nn.Module) -> None:
    """Without real statistics, the activations of a deep network fade into denormals."""
    norms = [layer for layer in module.modules() if isinstance(layer, nn.BatchNorm2d)]
    if not norms:
        return
    module.eval()
    for norm in norms:
        norm.momentum = 1.0
        norm.train()
    with torch.no_grad():
        module(torch.randn(8, 3, 224, 224))


def _transformer(kind: Any, name: str, **config: Any) -> Any:
    """`config` says how the hub's model differs from the default of its kind."""
    return _pretrained_or_seeded(
        name,
        lambda: kind.from_pretrained(name, dtype=torch.float32),
        lambda: kind(kind.config_class(**config)),
    )


class _Selected(nn.Module):  # type: ignore[misc]
    """Passes tensors to a transformers model by name, and returns one field of its result."""

    def __init__(self, model: nn.Module, inputs: list[str], output: str) -> None:
        super().__init__()
        self.model, self.inputs, self.output = model, inputs, output

    def forward(self, tensors: list[Tensor]) -> Any:
        return self.model(**dict(zip(self.inputs, tensors, strict=True)))[self.output]


def _selected(
    model: nn.Module, example: dict[str, Tensor], output: str, sizes: dict[int, Dim] | None = None
) -> Export:
    inputs = list(example)
    return Export(
        _Selected(model, inputs, output),
        ([*example.values()],),
        inputs,
        [output],
        ([sizes] * len(inputs),) if sizes else None,
    )


def _cnn(name: str, batch: int = 1) -> Export:
    create = partial(timm.create_model, name, exportable=True)
    model = _pretrained_or_seeded(name, partial(create, pretrained=True), create)
    return Export(model, (torch.randn(batch, 3, 224, 224),), ["image"], ["logits"])


def _vit() -> Export:
    kind = transformers.ViTForImageClassification
    model = _transformer(kind, "google/vit-base-patch16-224", num_labels=1000)
    return _selected(model, {"pixel_values": torch.randn(1, 3, 224, 224)}, "logits")


def _bert(name: str, **config: Any) -> Export:
    model = _transformer(transformers.BertModel, name, **config)
    names = ["input_ids", "attention_mask", "token_type_ids"]
    example = {name: torch.ones(2, 16, dtype=torch.int64) for name in names}
    sizes = {0: Dim("batch"), 1: Dim("length", max=model.config.max_position_embeddings)}
    return _selected(model, example, "last_hidden_state", sizes)


def _whisper_encoder() -> Export:
    model = _transformer(transformers.WhisperModel, "openai/whisper-tiny")
    example = {"input_features": torch.randn(1, 80, 3000)}
    return _selected(model.encoder, example, "last_hidden_state")


def _wav2vec2() -> Export:
    model = _transformer(transformers.Wav2Vec2ForCTC, "facebook/wav2vec2-base-960h")
    example = {"input_values": torch.randn(2, 16000)}
    export = _selected(model, example, "logits", {0: Dim("batch"), 1: Dim("samples")})
    return replace(export, is_traced=True)


def _resnet18(**options: Any) -> Any:
    create = partial(timm.create_model, "resnet18.a1_in1k", **options)
    return _pretrained_or_seeded("resnet18", partial(create, pretrained=True), create)


class _Segmenter(nn.Module):  # type: ignore[misc]
    """A feature pyramid on ResNet-18, which gives a score for each class at each pixel."""

    def __init__(self, width: int = 64, classes: int = 8) -> None:
        super().__init__()
        self.encoder = _resnet18(features_only=True)
        channels = self.encoder.feature_info.channels()[1:]
        self.sides = nn.ModuleList(nn.Conv2d(count, width, 1) for count in channels)
        self.mixers = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1) for _ in channels[1:])
        self.head = nn.Conv2d(width, classes, 1)

    def forward(self, image: Tensor) -> Tensor:
        levels = [side(x) for side, x in zip(self.sides, self.encoder(image)[1:], strict=True)]
        x = levels.pop()
        for mixer in self.mixers:
            x = mixer(levels.pop() + nn.functional.interpolate(x, scale_factor=2.0)).relu()
        return nn.functional.interpolate(self.head(x), scale_factor=4.0, mode="bilinear")


def _segmenter() -> Export:
    sizes = {0: Dim("batch"), 2: Dim("height"), 3: Dim("width")}
    example = (torch.randn(2, 3, 128, 160),)
    return Export(_Segmenter(), example, ["image"], ["scores"], (sizes,), is_traced=True)


class _FaceFinder(nn.Module):  # type: ignore[misc]
    """ResNet-18 with untrained heads, and the outputs that insightface expects of a detector."""

    FIELDS = (("score", 1), ("box", 4), ("marks", 10))
    STRIDES = (8, 16, 32)
    ANCHORS = 2

    def __init__(self) -> None:
        super().__init__()
        self.encoder = _resnet18(features_only=True, out_indices=(2, 3, 4))
        width = self.ANCHORS * sum(size for _, size in self.FIELDS)
        channels = self.encoder.feature_info.channels()
        self.heads = nn.ModuleList(nn.Conv2d(count, width, 3, padding=1) for count in channels)

    def forward(self, image: Tensor) -> list[Tensor]:
        sizes = [size for _, size in self.FIELDS]
        levels = [
            head(x).permute(0, 2, 3, 1).reshape(-1, sum(sizes)).split(sizes, 1)
            for head, x in zip(self.heads, self.encoder(image), strict=True)
        ]
        scores, boxes, marks = zip(*levels, strict=True)
        # Few anchors pass, and their boxes have a positive size.
        return [
            *((x - 0.5).sigmoid() for x in scores),
            *(x.exp() for x in boxes),
            *(4 * x for x in marks),
        ]


def _face_finder() -> Export:
    outputs = [f"{name}_{n}" for name, _ in _FaceFinder.FIELDS for n in _FaceFinder.STRIDES]
    example, sizes = torch.randn(1, 3, 128, 160), {2: Dim("height"), 3: Dim("width")}
    return Export(_FaceFinder(), (example,), ["image"], outputs, (sizes,), is_traced=True)


def _face_embedder() -> Export:
    """With the input that insightface expects of a recognizer."""
    model, example = _resnet18(num_classes=0), torch.randn(2, 3, 112, 112)
    return Export(model, (example,), ["face"], ["embedding"], ({0: Dim("batch")},), is_traced=True)


class _WhisperDecoder(nn.Module):  # type: ignore[misc]
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.decoder, self.projection = model.model.decoder, model.proj_out

    def forward(self, ids: Tensor, audio: Tensor) -> Any:
        states = self.decoder(input_ids=ids, encoder_hidden_states=audio, use_cache=False)
        return self.projection(states.last_hidden_state[:, -1:])


def _whisper_decoder() -> Export:
    model = _transformer(transformers.WhisperForConditionalGeneration, "openai/whisper-tiny")
    batch, length = Dim("batch"), Dim("length", max=model.config.max_target_positions)
    return Export(
        _WhisperDecoder(model),
        (torch.ones(2, 5, dtype=torch.int64), torch.randn(2, 1500, model.config.d_model)),
        ["input_ids", "encoder_hidden_states"],
        ["logits"],
        ({0: batch, 1: length}, {0: batch}),
    )


class _CachedDecoder(nn.Module):  # type: ignore[misc]
    """Takes and returns the cache as plain tensors: each layer's keys, then its values."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: Tensor, mask: Tensor, past: list[Tensor]) -> list[Tensor]:
        cache: Any = transformers.DynamicCache()
        for layer, (keys, values) in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(keys, values, layer)
        logits = self.model(input_ids=ids, attention_mask=mask, past_key_values=cache).logits
        return [logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))]


def _smollm2() -> Export:
    model = _transformer(
        transformers.LlamaForCausalLM,
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        vocab_size=49152,
        hidden_size=576,
        intermediate_size=1536,
        num_hidden_layers=30,
        num_attention_heads=9,
        num_key_value_heads=3,
        tie_word_embeddings=True,
    )
    return _with_cache(model, model.config.num_key_value_heads, model.config.head_dim)


def _gpt2() -> Export:
    model = _transformer(transformers.GPT2LMHeadModel, "openai-community/gpt2")
    heads = model.config.n_head
    return replace(_with_cache(model, heads, model.config.n_embd // heads), is_traced=True)


def _with_cache(model: Any, heads: int, head_size: int) -> Export:
    config = model.config
    parts = [f"{n}.{part}" for n in range(config.num_hidden_layers) for part in ("key", "value")]
    cache = [torch.randn(2, heads, 7, head_size) for _ in parts]
    batch, length, past, total = (Dim(name) for name in ("batch", "length", "past", "total"))
    return Export(
        _CachedDecoder(model),
        (torch.ones(2, 5, dtype=torch.int64), torch.ones(2, 7 + 5, dtype=torch.int64), cache),
        ["input_ids", "attention_mask", *(f"past_key_values.{part}" for part in parts)],
        ["logits", *(f"present.{part}" for part in parts)],
        ({0: batch, 1: length}, {0: batch, 1: total}, [{0: batch, 2: past}] * len(parts)),
    )


def _kernel(name: str) -> Export:
    shapes = KERNEL_INPUTS[name]
    example = [torch.randn(shape) for shape in shapes.values()]
    return Export(KERNELS[name](), (example,), list(shapes), ["y"])


EXPORTS: dict[str, Callable[[], Export]] = {
    **{name: partial(_kernel, name) for name in KERNELS},
    "resnet18": partial(_cnn, "resnet18.a1_in1k"),
    "resnet50": partial(_cnn, "resnet50.a1_in1k"),
    "mobilenetv2": partial(_cnn, "mobilenetv2_100.ra_in1k"),
    "efficientnet-b0": partial(_cnn, "efficientnet_b0.ra_in1k"),
    "convnext-t": partial(_cnn, "convnext_tiny.fb_in1k"),
    "vit": _vit,
    "resnet50-batch8": partial(_cnn, "resnet50.a1_in1k", batch=8),
    "regnety-800mf": partial(_cnn, "regnety_008.pycls_in1k"),
    "densenet121": partial(_cnn, "densenet121.ra_in1k"),
    "swin-t": partial(_cnn, "swin_tiny_patch4_window7_224.ms_in1k"),
    "resnext50": partial(_cnn, "resnext50_32x4d.a1_in1k"),
    "dla34": partial(_cnn, "dla34.in1k"),
    "mobilenetv4-m": partial(_cnn, "mobilenetv4_conv_medium.e500_r224_in1k"),
    "pvt-v2-b1": partial(_cnn, "pvt_v2_b1.in1k"),
    "resmlp-12": partial(_cnn, "resmlp_12_224.fb_in1k"),
    "xcit-tiny12": partial(_cnn, "xcit_tiny_12_p16_224.fb_in1k"),
    "efficientnetv2-b0": partial(_cnn, "tf_efficientnetv2_b0.in1k"),
    "res2net50": partial(_cnn, "res2net50_26w_4s.in1k"),
    "poolformer-s12": partial(_cnn, "poolformer_s12.sail_in1k"),
    "rexnet-100": partial(_cnn, "rexnet_100.nav_in1k"),
    "pit-s": partial(_cnn, "pit_s_224.in1k"),
    "selecsls42b": partial(_cnn, "selecsls42b.in1k"),
    "coat-lite-tiny": partial(_cnn, "coat_lite_tiny.in1k"),
    "vovnet19b": partial(_cnn, "ese_vovnet19b_dw.ra_in1k"),
    "bert": partial(_bert, "google-bert/bert-base-uncased"),
    # Only torch.compile runs this one. The others take the published file.
    "minilm": partial(
        _bert,
        "sentence-transformers/all-MiniLM-L6-v2",
        hidden_size=384,
        intermediate_size=1536,
        num_hidden_layers=6,
    ),
    "smollm2": _smollm2,
    "gpt2": _gpt2,
    "wav2vec2": _wav2vec2,
    "segmenter": _segmenter,
    "face-finder": _face_finder,
    "face-embedder": _face_embedder,
    "whisper-encoder": _whisper_encoder,
    "whisper-decoder": _whisper_decoder,
}
